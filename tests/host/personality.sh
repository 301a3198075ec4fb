#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls.
# gpud where personality() is refused, as by Docker's default seccomp profile.
. "$(dirname "$0")/gpud/lib.sh"

start_confined() {
	gpud_stop INT
	GPUD_CONFIG='' gpud_start "$TEST_TOP/tests/host/without_personality.py" "$SIM_LOG" || exit
	export TNR_SERVER=127.0.0.1:$GPUD_PORT
}

# A client's mappings start with 7, and then have 11 more digits.
worker_maps_low() {
	hold '' holder &&
		matches '^[12][0-9a-f]{11}-.*/libc\.so' "$(<"/proc/$(pgrep -n -P "$GPUD_PID")/maps")"
}

start_confined
# Only root may see the mappings of a worker.
((EUID)) || check "a worker still keeps clear of its client's addresses" worker_maps_low
check "memory of each kind works" prints '^ok' as '' "$TNR_BIN/tests/client-memory"

ulimit -s 8192
start_confined
check "with a hard limit on the stack too, it serves" is_served ''
check "and names the risk" logged 'personality.. is refused'
