#!/bin/bash
# SPDX-License-Identifier: MIT
# TNR_AUDIT=1 checks what the core takes on trust about libcuda's own buffers.
. "$(dirname "$0")/../lib.sh"

# Without hints there is no pushbuffer to audit.
audited() {
	TNR_HINTS=1 TNR_AUDIT=1 "$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- \
		"$TNR_BIN/tests/client-staging" "$1" 2>&1
}

passes() {
	local output

	output=$(audited "$1") && matches 'audit: ring entries named every' "$output" &&
		! grep 'audit: FAILED' <<<"$output"
}

sim_start || exit
check "copies as libcuda makes them pass" passes copy-large
