# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A throwaway system in $ROOT, which a test enters by chroot. It shares this
# machine's network, so it reaches the simulator and apt's mirror.

ROOT=$TEST_TMP/root

quietly() {
	"$@" >"$TEST_TMP/output" 2>&1 && return
	note "$(tail -n 40 "$TEST_TMP/output")"
	return 1
}

# enter CHROOT-OPTION COMMAND...
enter() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount sh -ec 'mount --bind "$0" "$0"
		mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"
		mount --rbind /sys "$0/sys"; option=$1; shift; exec chroot "$option" "$0" "$@"' \
		"$ROOT" "$1" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${@:2}"
}

as_root() {
	enter --userspec=0:0 HOME=/root DEBIAN_FRONTEND=noninteractive "$@"
}

as_user() {
	enter --userspec=1000:1000 HOME=/home/user "$@"
}

# The packages are in /packages, and the portable test programs in /tests.
finish_root() {
	mkdir -p "$ROOT"/{dev,proc,sys,tests,packages} &&
		install -d -o 1000 "$ROOT/home/user" && install -d -m 1777 "$ROOT"/{,var/}tmp &&
		cp "$PACKAGES"/*.{deb,rpm,whl,gz} "$ROOT/packages" &&
		cp "$PORTABLE"/tnr-gpud-sim "$PORTABLE"/tests/client-* "$ROOT/tests"
}

# debian_root SUITE
debian_root() {
	local cached

	cached=$("$TEST_TOP/scripts/debian-root" "$1") &&
		rm -rf --one-file-system "$ROOT" && mkdir "$ROOT" &&
		tar -C "$ROOT" --exclude='./dev/*' -xf "$cached/root.tar" && finish_root || return
	cp /etc/{hosts,resolv.conf} "$ROOT/etc"
	apt-config dump --no-empty Acquire | grep -E '::(Check-|Proxy)' >"$ROOT/etc/apt/apt.conf.d/host"
	echo force-unsafe-io >"$ROOT/etc/dpkg/dpkg.cfg.d/fast"
	quietly as_root apt-get update
}

# Nothing but glibc 2.28, from the toolchain's sysroot, and a static busybox.
oldest_root() {
	local toolchain

	toolchain=$("$TEST_TOP/scripts/toolchain") &&
		rm -rf --one-file-system "$ROOT" && mkdir -p "$ROOT"/{bin,lib64} &&
		cp -a "$toolchain"/tools/*/sysroot/lib64/*.so* "$ROOT/lib64" &&
		cp /bin/busybox "$ROOT/bin" && chroot "$ROOT" /bin/busybox --install /bin && finish_root
}

apt_install() {
	quietly as_root apt-get -y --no-install-recommends install "$@"
}
