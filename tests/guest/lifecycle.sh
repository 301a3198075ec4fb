#!/bin/bash
# SPDX-License-Identifier: MIT
# The module, the forwarder and gpud come and go.
. "$(dirname "$0")/../lib.sh"

works() {
	prints '^ok launch' "$TNR_BIN/tests/client-submit" launch
}

has_nodes() {
	[[ -c /dev/nvidiactl && -e /proc/driver/nvidia/version ]]
}

has_no_nodes() {
	[[ ! $(compgen -G '/dev/nvidia*') && ! -e /proc/driver/nvidia ]]
}

open_fails_at_once() {
	mknod "$TEST_TMP/ctl" c 195 255 &&
		matches 'No such device or address' \
			"$(timeout 10 head -c 0 "$TEST_TMP/ctl" 2>&1)"
}

# A copy under another name meets the module where it would meet the real one.
refuses_a_taken_major() {
	LC_ALL=C sed 's/tnr_vgpu/tnr_twin/g' "$TNR_MODULE" >"$TEST_TMP/tnr_twin.ko"
	! insmod "$TEST_TMP/tnr_twin.ko" 2>/dev/null &&
		matches "tnr_twin: major 195 is taken: unload NVIDIA's" "$(dmesg)"
}

# refuses REASON [PREFIX...]: a forwarder does not start, and says why.
refuses() {
	local output

	! output=$(timeout 20 "${@:2}" "$TNR_BIN/tnr-forwarder" \
		--server "$TNR_SERVER" 2>&1) && matches "$1" "$output"
}

is_unused() {
	[[ $(</sys/module/tnr_vgpu/refcnt) == 0 ]]
}

unloads() {
	wait_until 20 is_unused && rmmod tnr_vgpu &&
		! grep -q nvidia /proc/devices && [[ ! -e /dev/tnr-vgpu ]]
}

ends_cleanly() {
	local pid

	"$TNR_BIN/tnr-forwarder" --server "$TNR_SERVER" 2>>"$TNR_FORWARDER_LOG" &
	pid=$!
	wait_until 30 has_nodes
	kill "$pid"
	exits_with 0 wait "$pid" && has_no_nodes
}

waits_for_its_server() {
	"$TNR_BIN/tnr-forwarder" --server "$TNR_SERVER" 2>"$TEST_TMP/log" &
	early_pid=$!
	wait_until 30 grep -q refused "$TEST_TMP/log" && has_no_nodes &&
		sim_start "$SIM_PORT" && wait_until 30 has_nodes && works
}

follows_other_gpus() {
	sim_stop KILL
	wait_until 30 has_no_nodes &&
		TNR_SIM_GPUS=3,5 sim_start "$SIM_PORT" && wait_until 30 has_nodes &&
		same "/dev/nvidia3 /dev/nvidia5" "$(echo /dev/nvidia[0-9]*)" && works
}

check "a second forwarder is refused" refuses 'another forwarder'
check "an unprivileged forwarder is refused" refuses 'takes root' \
	setpriv --bounding-set -sys_admin
check "a taken major is explained" refuses_a_taken_major

exec {held}</dev/nvidiactl
kill -KILL "$(forwarder-ctl pid)"
head -c 0 /dev/nvidia0 {held}<&- &
newcomer=$!
check "a session keeps the nodes without a forwarder" has_nodes
forwarder-ctl replace KILL {held}<&-
check "a new process waits for the next forwarder" wait "$newcomer"
kill -KILL "$(forwarder-ctl pid)"
check "but not for ever" exits_with 1 head -c 0 /dev/nvidia0 2>/dev/null
exec {held}<&-
check "the nodes go with the last session" wait_until 20 has_no_nodes
forwarder-ctl start

forwarder-ctl kill
check "no forwarder, no nodes" wait_until 20 has_no_nodes
check "no forwarder, no waiting" open_fails_at_once
check "the forwarder ends cleanly" ends_cleanly
check "the module unloads" unloads
check "a missing module is explained" refuses 'modprobe tnr_vgpu'
modprobe tnr_vgpu

# Only to find a free port.
sim_start && sim_stop
check "the forwarder waits for its server" waits_for_its_server
check "the forwarder follows a server with other GPUs" follows_other_gpus
check "and says of no GPU that it is lost" same "out of touch" \
	"$(grep -o 'out of touch\|GPU is lost' "$TEST_TMP/log" | sort -u)"
kill "$early_pid"
wait "$early_pid"
