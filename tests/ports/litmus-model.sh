#!/bin/bash
# SPDX-License-Identifier: MIT
# Random mailboxes, and random writes by both sides against a model.
. "$(dirname "$0")/../lib.sh"

TNR_SIM_PREEMPT=1 on_new_sim "$TNR_BIN/tests/client-model" "$@"
