#!/bin/bash
# SPDX-License-Identifier: MIT
# The life of an image: the packages go in by chroot, and it then boots, attaches,
# reboots, moves to another kernel, and is purged.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/install/machine.sh"

check "lintian reports nothing" lintian --allow-root --fail-on error,warning "$TNR_BIN"/tnr-*.deb

machine_serve && machine_create &&
	machine_copy "$TNR_BIN"/tnr-*.deb "$TNR_BIN/tnr-gpud-sim" "$TEST_TMP/client.key" &&
	machine_enter packages &&
	machine_enter second_kernel &&
	machine_boot 6.1 attach &&
	machine_boot 6.1 container &&
	machine_boot 6.12 purge
