#!/bin/bash
# SPDX-License-Identifier: MIT
# The faults of docs/failures.md, and the recovery from each.
. "$(dirname "$0")/../lib.sh"

export TNR_RELAY_FOLDER=$TEST_TMP/orders TNR_GPUD_PID TNR_FORWARDER_PID
export TNR_TEST_CASE_TIMEOUT=200

start_relay() {
	local log=$TEST_TMP/relay.log

	mkdir "$TNR_RELAY_FOLDER"
	"$TNR_BIN/tests/fault-relay" "$SIM_PORT" "$TNR_RELAY_FOLDER" 2>"$log" &
	relay=$!
	wait_until 30 grep -qs 'listening on' "$log" &&
		TNR_SERVER=$(sed -n 's/.*listening on //p' "$log")
}

attach() {
	[[ $TNR_PORT == preload ]] ||
		{ forwarder-ctl restart && TNR_FORWARDER_PID=$(forwarder-ctl pid); }
}

inflict() {
	"$TNR_BIN/tests/faults" "$1" || not_ok "all faults of $1"
}

works() {
	"$TNR_BIN/tests/client-submit" launch >/dev/null 2>&1
}

recovers_with_other_gpus() {
	local relayed=$TNR_SERVER

	sim_stop KILL
	TNR_SIM_GPUS=2,5 sim_start "$SIM_PORT" || return
	TNR_SERVER=$relayed
	# Not the builtin: this shell keeps the first machine that it saw.
	wait_until 30 env test -c /dev/nvidia5 && works && env test ! -e /dev/nvidia0
}

is_unused() {
	[[ $(</sys/module/tnr_vgpu/refcnt) == 0 ]]
}

unloads() {
	forwarder-ctl stop && wait_until 20 is_unused && rmmod tnr_vgpu
}

GPUD_CONFIG=$TEST_TMP/gpud.conf
printf '[gpud]\nhold-time = 2\n' >"$GPUD_CONFIG"
sim_start && start_relay && attach || exit
TNR_GPUD_PID=$SIM_PID

inflict single
if [[ $TNR_PORT == module ]]; then
	inflict forwarder
	attach
	check "a new forwarder works" works
fi
inflict gpud
if [[ $TNR_PORT == module ]]; then
	check "the forwarder finds the new gpud" recovers_with_other_gpus
	check "the module unloads" unloads
else
	check "a new process finds the new gpud" recovers_with_other_gpus
fi
kill "$relay"
