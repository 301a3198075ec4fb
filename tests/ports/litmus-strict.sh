#!/bin/bash
# SPDX-License-Identifier: MIT
# Invariant 1 with TNR_STRICT_ORDER=1, while the GPU interrupts gpud at random.
. "$(dirname "$0")/../lib.sh"

export TNR_STRICT_ORDER=${TNR_STRICT_ORDER:-1}

TNR_SIM_PREEMPT=1 TNR_SIM_GPUS=0,1 sim_start || exit
if [[ $TNR_PORT == preload ]]; then
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$TNR_BIN/tests/client-strict"
else
	# Both ports share this code, and a guest is slow.
	forwarder-ctl restart && "$TNR_BIN/tests/client-strict" flag-amid-data
fi
