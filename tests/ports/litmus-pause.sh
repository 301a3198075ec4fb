#!/bin/bash
# SPDX-License-Identifier: MIT
# Pausing the GPU, for a batch and for a turn.
. "$(dirname "$0")/../lib.sh"

TNR_SIM_PREEMPT=1 TNR_SIM_GPUS=0,1 on_new_sim "$TNR_BIN/tests/client-pause" "$@"
