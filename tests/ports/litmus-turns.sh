#!/bin/bash
# SPDX-License-Identifier: MIT
# Invariant 7: the CPU's and the GPU's stores do not cross.
. "$(dirname "$0")/../lib.sh"

TNR_SIM_PREEMPT=1 on_new_sim "$TNR_BIN/tests/client-turns" "$@"
