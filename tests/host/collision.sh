#!/bin/bash
# SPDX-License-Identifier: MIT
# Managed memory where the worker has its own ends in a message, and not in a loop.

# So that the worker's addresses are known.
[[ ${WITHOUT_ASLR-} ]] || WITHOUT_ASLR=1 exec setarch -R "$0"
. "$(dirname "$0")/../lib.sh"

collide() {
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- \
		"$TNR_BIN/tests/client-addresses" collision 2>&1
}

sim_start || exit
check "the client is told why" prints 'managed memory at 0x2aaaaaa00000 collides' collide
check "gpud's log stays short" test "$(wc -l <"$SIM_LOG")" -le 5
