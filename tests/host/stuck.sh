#!/bin/bash
# SPDX-License-Identifier: MIT
# A pause that times out is tried again, unless it has cost a process its drawing.
. "$(dirname "$0")/gpud/lib.sh"

: >"$GPUD_CONFIG"
TNR_SIM_STUCK=1 sim_start || exit
client_cases pause without-a-fence grid-untracked
check "a process that draws loses its GPU, and learns why" \
	fails_with 'gpud says: the driver has discarded .* drawing' \
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- \
	"$TNR_BIN/tests/client-pause" while-drawing
