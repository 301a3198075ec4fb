#!/bin/bash
# SPDX-License-Identifier: MIT
# The life of a machine: it installs the packages and attaches, reboots, gets
# another kernel by chroot as an image does, moves to that, and is purged.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/install/machine.sh"

check "lintian reports nothing" lintian --allow-root --fail-on error,warning "$TNR_BIN"/packages/*.deb

machine_serve && machine_create &&
	machine_copy "$TNR_BIN"/packages/*.deb "$TNR_BIN/portable/tnr-gpud-sim" "$TEST_TMP/client.key" &&
	machine_enter download &&
	machine_boot 6.1 install &&
	machine_boot 6.1 container &&
	machine_enter second_kernel &&
	machine_boot 6.12 purge
