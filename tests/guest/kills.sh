#!/bin/bash
# SPDX-License-Identifier: MIT
# SIGKILL for the application, its session, the forwarder or gpud while it waits.
# Nothing may be stuck afterwards, and the next process has to work.
. "$(dirname "$0")/../lib.sh"

# family_of PID: it, and all below it.
family_of() {
	local child

	echo "$1"
	# shellcheck disable=SC2013 # Several ids on a line.
	for child in $(cat "/proc/$1"/task/*/children 2>/dev/null); do
		family_of "$child"
	done
}

is_stopped() {
	grep -q '^State:.T' "/proc/$1/status"
}

has_ended() {
	[[ ! -e /proc/$1 ]]
}

# A spin is not seen from here.
is_waiting() {
	[[ $1 == spin ]] || grep -q '\[tnr_vgpu\]' "/proc/$victim/stack"
}

# start_victim WAIT: sets victim, which is stopped, and judge, its parent.
start_victim() {
	: >"$TEST_TMP/victim"
	"$TNR_BIN/tests/victim" "$1" >>"$TEST_TMP/victim" 2>&1 &
	judge=$!
	wait_until 60 grep -q '^# pid' "$TEST_TMP/victim" &&
		read -r _ _ victim <"$TEST_TMP/victim" &&
		wait_until 20 is_stopped "$victim"
}

serves_nobody() {
	[[ $(family_of "$(forwarder-ctl pid)") != *$'\n'* ]]
}

next_process_works() {
	"$TNR_BIN/tests/client-submit" launch >/dev/null 2>&1
}

kill_application() {
	kill -KILL "$victim"
}

kill_forwarder() {
	forwarder-ctl kill
}

kill_session() {
	kill -KILL "$(pgrep -n -P "$(forwarder-ctl pid)")"
}

# The next gpud tells the session that its worker is gone.
kill_gpud() {
	kill -KILL "${frozen[@]}"
	sim_stop KILL
	sim_start "$SIM_PORT"
}

restart_the_dead() {
	forwarder-ctl pid >/dev/null || forwarder-ctl start
}

# survives WAIT FROZEN KILLED: the victim waits because FROZEN is stopped.
survives() {
	local status=0 verdict="^ok $1" frozen

	start_victim "$1" || return
	if [[ $2 == gpud ]]; then
		mapfile -t frozen < <(family_of "$SIM_PID")
	else
		mapfile -t frozen < <(family_of "$(forwarder-ctl pid)")
	fi
	kill -STOP "${frozen[@]}" && wait_until 20 is_stopped "${frozen[-1]}" &&
		kill -CONT "$victim" && wait_until 20 is_waiting "$1" &&
		"kill_$3" && wait_until 10 has_ended "$victim" || status=1
	kill -CONT "${frozen[@]}" 2>/dev/null
	wait "$judge"
	restart_the_dead || return

	[[ $3 != application ]] || verdict=Killed
	((status == 0)) && matches "$verdict" "$(<"$TEST_TMP/victim")" &&
		wait_until 30 next_process_works && wait_until 20 serves_nobody
}

sim_start && forwarder-ctl restart || exit

for wait in call fault; do
	check "application killed in a $wait" survives $wait gpud application
	check "application killed in a $wait, forwarder hung" \
		survives $wait forwarder application
done
for wait in call fault spin; do
	check "forwarder killed in a $wait" survives $wait gpud forwarder
	check "gpud killed in a $wait" survives $wait gpud gpud
done
check "session killed in a spin" survives spin gpud session
