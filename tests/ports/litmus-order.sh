#!/bin/bash
# SPDX-License-Identifier: MIT
# Invariant 1: nobody sees a write before the writes that happened before it.
# The GPU interrupts gpud at random, which shows races on few cores too.
. "$(dirname "$0")/../lib.sh"

TNR_SIM_PREEMPT=1 on_new_sim "$TNR_BIN/tests/client-order" "$@"
