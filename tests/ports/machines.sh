#!/bin/bash
# SPDX-License-Identifier: MIT
# Other GPU hosts than the usual one: several GPUs, other chips and drivers.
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

# passes PROGRAM CASE...
passes() {
	prints '^ok' attached "$TNR_BIN/tests/client-$1" "${@:2}"
}

TNR_SIM_GPUS=1,3 switch_simulator
check "two GPUs are listed" prints '^GPU 1: .*515103\)$' attached nvidia-smi -L
check "each has its minor" prints 'Minor Number +: 3$' attached nvidia-smi -q -i 1
check "there is no node for a missing minor" exits_with 1 attached test -e /dev/nvidia0
check "each does work" passes submit copy-on-every-gpu

TNR_SIM_VERSION=580.178.04 switch_simulator
check "580 shows in /proc" prints ' 580\.178\.04 ' attached cat /proc/driver/nvidia/version
check "580 does work" passes submit copy-small event-wakes
check "580 shares memory" passes processes pass-file-kept-open share

TNR_SIM_GPUS=0,2 TNR_SIM_MIG=2 switch_simulator
check "NVML finds the MIG instances" prints 'MIG .* Device +1: .*0202\)$' attached nvidia-smi -L
check "a MIG instance does work" passes submit copy-small

# In the rest the port plays no part, and a guest takes long.
[[ $TNR_PORT == preload ]] || exit 0

check "gpud shows the right to each instance, and no other" passes machines mig

TNR_SIM_GPUS=0,1,2,3,4,5,6,7 switch_simulator
check "eight GPUs are listed" prints '^GPU 7: .*515107\)$' attached nvidia-smi -L
check "each of the eight does work" passes submit copy-on-every-gpu
check "eight GPUs wait for each other" passes machines eight-gpus

TNR_SIM_VERSION=535.54.03 switch_simulator
check "an early 535 does work" passes submit copy-small

TNR_SIM_VERSION=610.57.04 TNR_SIM_CHIP=blackwell switch_simulator
check "610 does work, on Blackwell" passes submit copy-small event-wakes ring-full
check "610 keeps the GPU off the worker's memory" passes calls no-pageable-access
check "Blackwell is not asked for GPGet" passes machines quiet-after-launches

TNR_SIM_GPUS=0,1 TNR_SIM_FIRMWARE=2 switch_simulator
check "the closed driver's firmware gets legacy controls" passes machines legacy-passes

TNR_SIM_GPUS=0,1 TNR_SIM_FIRMWARE=1 switch_simulator
check "a GPU without firmware gets none" passes machines legacy-refused
check "the log says why" grep -q 'refused control 0x2080bf01 .* GSP firmware' "$SIM_LOG"
