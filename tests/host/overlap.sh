#!/bin/bash
# SPDX-License-Identifier: MIT
# With TNR_OVERLAP=1 pinned memory has no turns, and still keeps order and bytes.
. "$(dirname "$0")/../lib.sh"

export TNR_OVERLAP=1

TNR_SIM_PREEMPT=1 sim_start || exit
client_cases order cpu-wide put-pinned first-touch
client_cases merge alternate-pinned crossing-pinned
client_cases model
client_cases pause never-for-one-store never-while-idle-pinned
client_cases turns cross-managed write-into-a-fill
