#!/bin/bash
# SPDX-License-Identifier: MIT
# No file of the forwarder's core calls, however indirectly, one that calls it.
. "$(dirname "$0")/../lib.sh"

# Prints each pair of a caller and a callee.
calls() {
	(cd "$TEST_TOP" && find forwarder/core forwarder/libcuda -name '*.c') |
		sed "s|^|$TNR_BIN/obj/|; s/c\$/o/" | xargs nm -gA | awk '
		{ sub(/:.*/, "", $1) }
		$(NF - 1) == "U" { uses[$1, $NF] = 1; next }
		{ home[$NF] = $1 }
		END {
			for (use in uses) {
				split(use, part, SUBSEP)
				if (part[2] in home)
					print part[1], home[part[2]]
			}
		}'
}

calls >"$TEST_TMP/calls"
check "the calls are found" grep -q 'core/session.o .*core/call.o' "$TEST_TMP/calls"
check "the core has no circle" tsort "$TEST_TMP/calls"
