#!/bin/bash
# SPDX-License-Identifier: MIT
# Other GPU hosts than the usual one: several GPUs, and another driver branch.
. "$(dirname "$0")/../lib.sh"

# The simulator's settings come from the environment.
switch_simulator() {
	[[ ! $GPUD_PID ]] || sim_stop TERM
	sim_start || exit
	[[ $TNR_PORT == preload ]] || forwarder-ctl restart || exit
}

attached() {
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$@"
	else
		"$@"
	fi
}

TNR_SIM_GPUS=1,3 switch_simulator
check "two GPUs are listed" prints '^GPU 1: .*515103\)$' attached nvidia-smi -L
check "each has its minor" prints 'Minor Number +: 3$' attached nvidia-smi -q -i 1
check "there is no node for a missing minor" exits_with 1 attached test -e /dev/nvidia0
check "each does work" prints '^ok' attached "$TNR_BIN/tests/client-submit" copy-on-every-gpu

TNR_SIM_VERSION=580.178.04 switch_simulator
check "580 shows in /proc" prints ' 580\.178\.04 ' attached cat /proc/driver/nvidia/version
check "580 does work" prints '^ok' attached "$TNR_BIN/tests/client-submit" copy-small event-wakes
check "580 shares memory" prints '^ok' attached "$TNR_BIN/tests/client-processes" pass-file-kept-open share
