#!/bin/bash
# SPDX-License-Identifier: MIT
# Calls that gpud passes only after a check of their own.
. "$(dirname "$0")/../lib.sh"

sim_start || exit
"$TNR_BIN/tnr-vgpu" run -- "$TNR_BIN/tests/client-rows" "$@"
