#!/bin/bash
# SPDX-License-Identifier: MIT
# "make install" from a clone of the last commit, which is gone before the boot.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/install/machine.sh"

git clone -q --bare --no-local "$TEST_TOP" "$TEST_TMP/repository" &&
	machine_serve && machine_create &&
	machine_copy "$TEST_TMP/repository" "$TEST_TMP/client.key" &&
	machine_enter source &&
	machine_boot 6.1 attach &&
	machine_boot 6.1 uninstall
