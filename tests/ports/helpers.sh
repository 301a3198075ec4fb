#!/bin/bash
# SPDX-License-Identifier: MIT
# Bulk work with helper threads and flows on both ends, which small machines do not start.
. "$(dirname "$0")/../lib.sh"

export TNR_HELPERS=2 TNR_FLOWS=3

attached() {
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$@"
	else
		"$@"
	fi
}

sim_start || exit
[[ $TNR_PORT == preload ]] || forwarder-ctl restart || exit

attached "$TNR_BIN/tests/client-progress" bulk || exit

# Both ports share the helpers' code, and a guest is slow.
if [[ $TNR_PORT == preload ]]; then
	attached "$TNR_BIN/tests/client-submit" copy-large &&
		attached "$TNR_BIN/tests/client-staging" copy &&
		attached "$TNR_BIN/tests/client-memory" kind-heap register-shared
fi
