#!/bin/bash
# SPDX-License-Identifier: MIT
# The essentials of the other tests here, with a key and so over TLS.
. "$(dirname "$0")/../lib.sh"

KEY=$TEST_TMP/client.key

attached() {
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" --key-file "$KEY" -- "$@"
	else
		"$@"
	fi
}

"$TNR_BIN/tnr-vgpu" keygen "$KEY" || exit
gpud_expect_key test "$KEY" "$TEST_TMP/gpud.conf"
# So that bulk data goes through flows.
export TNR_HELPERS=1 TNR_FLOWS=2
sim_start || exit
[[ $TNR_PORT == preload ]] || forwarder-ctl restart --key-file "$KEY" || exit

check "nvidia-smi" prints '^GPU 0: Simulated GPU' attached nvidia-smi -L
attached "$TNR_BIN/tests/client-submit" copy-small event-wakes || exit

# Both ports share the link, and an emulated CPU is very slow at encryption.
if [[ $TNR_PORT == preload ]]; then
	attached "$TNR_BIN/tests/client-submit" copy-large threads &&
		attached "$TNR_BIN/tests/client-memory" kind-pinned kind-managed &&
		attached "$TNR_BIN/tests/client-processes" fork-child-uses-gpu \
			pass-file-kept-open
fi
