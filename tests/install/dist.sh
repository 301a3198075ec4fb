#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016,SC2317 # Other shells expand; check calls.
# Usage: dist.sh [oldest|bullseye|trixie|rpm|conda|source|images]...
#
# Installs each package of "make dist" where it has never been, and has a new user
# log in and run nvidia-smi through it. It takes root, for chroot.
. "$(dirname "$0")/../host/gpud/lib.sh"
. "$TEST_TOP/tests/install/root.sh"

PACKAGES=$TNR_BIN/packages
PORTABLE=$TNR_BIN/portable
VERSION=$("$PORTABLE/tnr-vgpu" version | cut -d' ' -f2)
NVIDIA=$("$TEST_TOP/scripts/nvidia-tools") || exit
TNR_SIM_VERSION=$(<"$NVIDIA/version")
export TNR_SIM_VERSION

# shows_gpu PROGRAM: to a user of $ROOT who has nothing yet.
shows_gpu() {
	rm -rf "$ROOT"/home/user/.{cache,config}
	quietly as_user "$1" login <invitation && prints '^GPU 0: ' as_user "$1" run nvidia-smi -L
}

# unpack NAME: that tarball, into the user's home.
unpack() {
	tar -C "$ROOT/home/user" -xf "$PACKAGES/$1-$VERSION-linux-x86_64.tar.gz" &&
		mv "$ROOT/home/user/$1"{"-$VERSION",}
}

# Both ends have this system's C library, whose calls gpud's sandbox must allow.
# The simulator borrows the libraries of gpud's tarball.
carries_work() {
	local host=/home/user/tnr-gpud program

	for program in submit memory processes; do
		quietly as_root LD_LIBRARY_PATH=$host/lib/tnr-gpud TNR_HINTS=1 \
			TNR_SIM_VERSION="$TNR_SIM_VERSION" sh -c '
			/tests/tnr-gpud-sim --listen 127.0.0.1:0 2>/tmp/log &
			until port=$(grep -o "127.0.0.1:[0-9]*" /tmp/log); do kill -0 $! || exit; sleep 1; done
			LD_LIBRARY_PATH= "$@" --server "$port" "$0"
			status=$?
			kill -INT $! && wait; cat /tmp/log && rm /tmp/log
			exit $status' "/tests/client-$program" $host/bin/tnr-vgpu run || return
	done
}

try_tarballs() {
	unpack tnr-vgpu && unpack tnr-gpud && install -d "$ROOT/usr/local/nvidia" &&
		cp -r "$NVIDIA"/* "$ROOT/usr/local/nvidia" || exit
	check "$1: the tarball shows the GPU" shows_gpu /home/user/tnr-vgpu/bin/tnr-vgpu
	check "$1: gpud's tarball invites" prints '^tnr-vgpu://' as_user /home/user/tnr-gpud/bin/tnr-vgpu \
		invite bob --config /home/user/gpud.conf --server 127.0.0.1
	check "$1: gpud and the client carry work" carries_work
}

has_manual() {
	test -s "$ROOT/usr/share/doc/$1/docs/install.md"
}

# try_installed LABEL: what the debs and the rpms have in common.
try_installed() {
	check "$1: show the GPU" shows_gpu tnr-vgpu
	check "$1: the forwarder starts" prints "$VERSION" as_root tnr-forwarder --version
	check "$1: gpud takes a client" prints '^tnr-vgpu://' as_root tnr-vgpu invite bob --server 127.0.0.1
	check "$1: DKMS has built the module" prints ': installed' as_root dkms status tnr-vgpu
	check "$1: the client has the manual" has_manual tnr-vgpu
	check "$1: and so has gpud" has_manual tnr-gpud
}

leaves_nothing() {
	same '' "$(find "$ROOT"/{usr,lib/,var/lib/dkms} -name '*tnr[-_]*')"
}

installs_wheel() {
	quietly as_user python3 -m venv /home/user/venv &&
		quietly as_user sh -c '$HOME/venv/bin/pip install --no-index /packages/*.whl'
}

newest_headers() {
	as_root apt-cache depends linux-headers-cloud-amd64 | sed -n 's/^ *Depends: //p'
}

try_debian() {
	debian_root "$1" || exit
	try_tarballs "$1"
	apt_install python3-venv "$(newest_headers)" || exit
	check "$1: pip installs the wheel" installs_wheel
	check "$1: the wheel shows the GPU" shows_gpu /home/user/venv/bin/tnr-vgpu
	check "$1: the debs install" apt_install "/packages/tnr-"{vgpu_"$VERSION"_amd64,gpud_"$VERSION"_amd64,vgpu-dkms_"$VERSION"_all}.deb
	try_installed "$1: the debs"
	check "$1: the debs purge" quietly as_root apt-get -y purge tnr-vgpu tnr-vgpu-dkms tnr-gpud
	check "$1: and leave nothing" leaves_nothing
}

try_bullseye() {
	try_debian bullseye
}

try_trixie() {
	try_debian trixie
}

try_oldest() {
	oldest_root || exit
	check "oldest: glibc is 2.28" prints 'version 2\.28' as_root /lib64/libc.so.6
	try_tarballs oldest
}

# rpm's database knows nothing of Debian's packages, so this is checked apart.
needs_only_what_rhel_has() {
	same '' "$(rpm -qp --requires "$PACKAGES"/*.rpm | grep -vE \
		'^(rpmlib\(|/bin/(ba)?sh$|dkms$|tnr-vgpu |libmicrohttpd\.so\.12\(|(ld-linux-x86-64|lib(c|dl|pthread|rt|util))\.so\.[0-9]\((GLIBC_2\.([0-9]|1[0-9]|2[0-8])(\.[0-9])?)?\))')"
}

try_rpm() {
	debian_root trixie && apt_install rpm dkms libmicrohttpd12t64 "$(newest_headers)" || exit
	check "rpm: only glibc 2.28, libmicrohttpd and DKMS are required" needs_only_what_rhel_has
	check "rpm: they install" quietly as_root sh -c 'rpm -i --nodeps /packages/*.rpm'
	check "rpm: and install again" quietly as_root sh -c 'rpm --reinstall --nodeps /packages/*.rpm'
	check "rpm: and verify" quietly as_root rpm -V --nodeps tnr-vgpu tnr-vgpu-dkms tnr-gpud
	try_installed rpm
	check "rpm: they are erased" quietly as_root rpm -e tnr-vgpu tnr-vgpu-dkms tnr-gpud
	check "rpm: and leave nothing" leaves_nothing
}

try_conda() {
	oldest_root || exit
	check "conda: micromamba installs the package" quietly micromamba create -y --offline \
		--always-copy --root-prefix "$TEST_TMP/mamba" -p "$ROOT/env" "$PACKAGES"/*.tar.bz2
	check "conda: it shows the GPU" shows_gpu /env/bin/tnr-vgpu
}

# From the last commit, with this machine's compiler.
try_source() {
	debian_root bookworm && apt_install libjansson4 libseccomp2 libssl3 liburing2 &&
		/usr/bin/python3 -m venv "$ROOT/venv" || exit
	check "source: pip compiles a git URL" quietly "$ROOT/venv/bin/pip" install --no-index \
		--no-cache-dir "git+file://$TEST_TOP"
	check "source: it shows the GPU" shows_gpu /venv/bin/tnr-vgpu
}

podman() {
	command podman --root "$TEST_TMP/images" --runroot "$TEST_TMP/running" \
		--tmpdir "$TEST_TMP/podman" --storage-driver vfs --cgroup-manager cgroupfs \
		--events-backend none "$@"
}

try_images() {
	local name archive

	for name in tnr-vgpu tnr-gpud; do
		archive=$PACKAGES/$name-$VERSION.oci.tar
		check "images: $name loads" quietly podman load --input "$archive"
		check "images: and starts its program" prints "^\[$name\]" \
			podman inspect --format '{{.Config.Entrypoint}}' "localhost/$name"
		mkdir "$name.oci" && tar -C "$name.oci" -xf "$archive" &&
			umoci unpack --image "$name.oci:$name" "$name" || return
	done
	BUILD=$TNR_BIN TNR_NVIDIA_TOOLS=$NVIDIA "$TEST_TOP/scripts/in-guest" --no-attach --timeout 900 -- \
		"$TEST_TOP/tests/install/containers.sh" "$PWD"
}

make_keys first
configure "$(client first)"
PATH=$NVIDIA/bin:$PATH LD_LIBRARY_PATH=$NVIDIA/lib sim_start || exit
"$TNR_BIN/tnr-vgpu" invite user --config "$GPUD_CONFIG" --server "$TNR_SERVER" >invitation 2>/dev/null || exit

check "the checksums are right" quietly env -C "$PACKAGES" sha256sum -c SHA256SUMS
(($#)) || set -- oldest bullseye trixie rpm conda source images
for part; do
	"try_$part" || not_ok "$part"
done
