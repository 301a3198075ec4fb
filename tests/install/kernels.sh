#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: kernels.sh [SUITE...]
#
# The sources that DKMS gets build without a warning for each of Debian's
# kernels, with that kernel's own compiler. It takes root, for chroot.
. "$(dirname "$0")/../lib.sh"

SOURCES=$TEST_TMP/src

# in_root ROOT COMMAND...: ROOT stays as it is, but for mount points.
in_root() {
	mkdir -p "$1"/{mnt,dev,proc}
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount sh -ec 'mount --bind "$0" "$1/mnt"; mount --rbind /dev "$1/dev"
		mount --rbind /proc "$1/proc"; exec chroot "$@"' "$SOURCES" "$@"
}

builds_cleanly() {
	local root=$1 headers=$2 output

	rm -rf "$SOURCES"
	cp -r "$TEST_TMP"/stage/src/tnr-vgpu-* "$SOURCES"
	if output=$(LC_ALL=C in_root "$root" make -C /mnt -j "$(nproc)" KDIR="$headers" 2>&1) &&
		[[ -s $SOURCES/tnr_vgpu.ko && ${output,,} != *warning* ]]; then
		return
	fi
	note "$output"
	return 1
}

unset MAKEFLAGS MAKELEVEL
make -s -C "$TEST_TOP" install-dkms DESTDIR="$TEST_TMP/stage" PREFIX= || exit
(($#)) || set -- bullseye bookworm trixie sid experimental

for suite; do
	root=$("$TEST_TOP/scripts/kernel-headers" "$suite") || exit
	for headers in "$root"/usr/src/linux-headers-*-amd64; do
		check "$suite: ${headers##*/linux-headers-}" builds_cleanly "$root" "${headers#"$root"}"
	done
done
