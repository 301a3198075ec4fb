#!/bin/bash
# SPDX-License-Identifier: MIT
# Large copies under "run", with a mock in place of libcuda; with flows and without.
. "$(dirname "$0")/../lib.sh"

export LD_LIBRARY_PATH=$TNR_BIN/tests/copy

copier() {
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$TNR_BIN/tests/copier" "$@"
}

without_flows() {
	TNR_FLOWS=0 copier longer >/dev/null
}

sim_start || exit
TNR_FLOWS=3 TNR_HELPERS=2 copier "$@" && check "a link without flows carries them too" without_flows
