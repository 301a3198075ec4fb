#!/bin/bash
# SPDX-License-Identifier: MIT
# A key sees and uses the MIG instances of its own GPUs only.
. "$(dirname "$0")/../lib.sh"

cd "$TEST_TMP" || exit
"$TNR_BIN/tnr-vgpu" keygen >narrow.key
printf '%s\n' '[client narrow]' 'key-file = narrow.key' 'gpus = 0' >gpud.conf
GPUD_CONFIG=gpud.conf TNR_SIM_GPUS=0,3 TNR_SIM_MIG=1 sim_start || exit

narrow() {
	TNR_KEY_FILE=narrow.key "$TNR_BIN/tnr-vgpu" run -- "$@"
}

check "only its GPU has instances in /proc" same gpu0 "$(narrow ls /proc/driver/nvidia/capabilities)"
check "only those have nodes" same 'nvidia-cap12 nvidia-cap13' "$(narrow ls /dev/nvidia-caps | xargs)"
check "it works in one" prints '^ok' narrow "$TNR_BIN/tests/client-submit" copy-small
