#!/bin/bash
# SPDX-License-Identifier: MIT
# The litmus tests, with TLS, over a link that breaks at random bytes, while both
# daemons are killed and restarted. It goes on until TNR_TEST_FAULTS have struck.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/move/lib.sh"

FAULTS=${TNR_TEST_FAULTS:-40}
SEED=${TNR_TEST_SEED:-1}
# In kB. A link keeps at most 64 MiB, and a leak would grow with the faults.
MOST_GROWTH=65536
cd "$TEST_TMP" || exit

attached() {
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "$RELAY" --key-file key -- "$@"
	else
		"$@"
	fi
}

# start_relay MEAN-BYTES
start_relay() {
	"$TNR_BIN/tests/chaos-relay" "$SIM_PORT" "$SEED" "$1" tally 2>relay.log &
	relay=$!
	wait_until 30 grep -qs 'listening on' relay.log || return
	RELAY=$(sed -n 's/.*listening on //p' relay.log)
	[[ $TNR_PORT == preload ]] || TNR_SERVER=$RELAY forwarder-ctl restart
}

restart_daemons() {
	local signals=(KILL USR2 KILL TERM) which=$((++restarts % 2))

	sim_stop "${signals[which]}"
	sim_start "$SIM_PORT" || return
	[[ $TNR_PORT == preload ]] || TNR_SERVER=$RELAY forwarder-ctl replace "${signals[2 + which]}"
}

# litmus PROGRAM CASE...
litmus() {
	local test

	TNR_TEST_SEED=$((SEED + restarts)) attached "$TNR_BIN/tests/client-$1" "${@:2}" >>litmus.log 2>&1 &
	test=$!
	sleep "0.$((RANDOM % 5))"
	restart_daemons && wait "$test" && does steady work && return
	note "$(grep -v 'pauses for\|goes on$' litmus.log | tail -n 20)"
	return 1
}

list_cases() {
	local program

	for program in order merge model pause; do
		"$TNR_BIN/tests/client-$program" --list | sed "s/^/$program /"
	done
}

withstands_faults() {
	local cases

	mapfile -t cases < <(list_cases)
	while (($(wc -c <tally) < FAULTS || restarts < 2)); do
		# shellcheck disable=SC2086 # Two words.
		litmus ${cases[RANDOM % ${#cases[@]}]} || return
	done
	note "$(wc -c <tally) faults and $restarts restarts"
}

count_calls() {
	local port

	port=$(sed -nE 's#.*http://127\.0\.0\.1:([0-9]+)/metrics#\1#p' "$SIM_LOG")
	{ printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3; } 3<>"/dev/tcp/127.0.0.1/$port" |
		sed -n 's/^tnr_gpud_calls_total{.*} //p'
}

# Each order makes one ioctl.
calls_run_once() {
	local before faults calls=0

	before=$(count_calls) faults=$(wc -c <tally)
	while (($(wc -c <tally) < faults + FAULTS / 10)); do
		for _ in {1..100}; do tell steady take 0; done
		for _ in {1..100}; do hears steady no || return; done
		((calls += 100))
	done
	same $calls $(($(count_calls) - before))
}

# Of the steady job and its worker.
memory() {
	awk '$1 == "RssAnon:" { sum += $2 } END { print sum }' "/proc/$session/status" "/proc/$worker/status"
}

"$TNR_BIN/tnr-vgpu" keygen key || exit
gpud_expect_key test key "$PWD/gpud.conf"
printf '[gpud]\nmetrics = 127.0.0.1:0\n' >>"$GPUD_CONFIG"
export TNR_KEY_FILE=$PWD/key TNR_SIM_PREEMPT=1 TNR_SIM_GPUS=0,1
((FAULTS < 1000)) || export BLACK_HOLES=1
RANDOM=$SEED restarts=0
sim_start && start_relay 100000 && start_job steady attached && does steady work || exit
worker=$(pgrep -n -P "$SIM_PID") session=${JOB_PID[steady]}
[[ $TNR_PORT == preload ]] || session=$(pgrep -n -P "$(forwarder-ctl pid)")
before=$(memory)

check "nothing is wrong" withstands_faults
check "every kind of fault has struck" same chrs "$(fold -w 1 tally | sort -u | tr -d '\n')"
check "no ioctl runs twice" calls_run_once
note "memory went from $before to $(memory) kB"
check "memory stays bounded" test "$(memory)" -lt $((before + MOST_GROWTH))
kill_job steady
kill "$relay"
sim_stop INT
