#!/bin/bash
# SPDX-License-Identifier: MIT
# Jobs compete for three hosts' GPUs, while some are killed, links break at random
# bytes, and a gpud is killed. "make test-pool" has 100 jobs and 8 GPUs a host.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

JOBS=${TNR_TEST_JOBS:-12} GPUS=${TNR_TEST_GPUS:-2}
RANDOM=${TNR_TEST_SEED:-1}
declare -a PIDS RELAYS DOOMED

# While a job lives it has a lock for each GPU that it sees, and does work on them.
cat >job <<'END'
set -e
uuids=$(sed -n 's/^GPU UUID:\s*//p' /proc/driver/nvidia/gpus/*/information)
[[ $(wc -w <<<"$uuids") == "$2" ]]
for uuid in $uuids; do
	exec {lock}>"$uuid"
	flock -n "$lock" || echo "$uuid" >>twice
done
echo $$ >"$1.began"
printf 'work\nwork\n' | "$TNR_BIN/tests/job" | grep -c '^ok' | grep -qx 4
sleep "$3"
printf 'work\n' | "$TNR_BIN/tests/job" | grep -c '^ok' | grep -qx 3
END

start_relay() {
	"$TNR_BIN/tests/chaos-relay" "${HOST[$1]#*:}" "$RANDOM" 400000 tally 2>"$1.relay" &
	RELAYS+=($!)
	wait_until 30 grep -qs 'listening on' "$1.relay" || exit
	THROUGH+=${THROUGH:+,}$(sed -n 's/.*listening on //p' "$1.relay")
}

start_one() {
	local keys=(alice bob) gpus=$((RANDOM % 4 ? 1 : 1 + RANDOM % GPUS))

	setsid "$CLI" run --server "$THROUGH" --key-file "${keys[$1 % 2]}" --gpus "$gpus" -- \
		bash job "$1" "$gpus" "0.$((RANDOM % 10))" 2>"$1.log" &
	PIDS[$1]=$!
}

# Half of them while they have their GPUs, and the others wherever they are.
kill_one() {
	(($1 % 2)) || wait_until 600 test -e "$1.began"
	sleep "0.$((RANDOM % 4))"
	kill -KILL -- "-${PIDS[$1]}"
}

a_third_began() {
	(($(compgen -G '*.began' | wc -l) >= JOBS / 3))
}

all_finish() {
	local job failures=0

	for job in "${!PIDS[@]}"; do
		wait "${PIDS[job]}" 2>/dev/null || [[ ${DOOMED[job]-} ]] ||
			{ note "job $job: $(tail -n 8 "$job.log")" && ((++failures)); }
	done
	((!failures))
}

is_empty() {
	gives 0 'sum(len(h["queue"]) + sum(bool(g["holder"] or g["shared"]) for g in h["gpus"]) + (h["state"] != "up") for h in it["hosts"])' \
		as bob pool
}

TNR_SIM_GPUS=$(seq -s , 0 $((GPUS - 1)))
export TNR_SIM_GPUS
THROUGH=
for host in 1 2 3; do
	# Longer than the test waits, so that no lease ends by a timeout.
	HOLD_TIME=1h start_host "$host"
	start_relay "$host"
done
SERVERS=${HOST[1]},${HOST[2]},${HOST[3]}

for ((job = 0; job < JOBS; job++)); do
	start_one "$job"
	((job % 5 == 3)) || continue
	DOOMED[job]=1
	kill_one "$job" 2>/dev/null &
done
wait_until 600 a_third_began
stop_host 2 KILL
start_host 2

check "all $JOBS jobs finish, but those that are killed" all_finish
check "no GPU is held twice" test ! -e twice
check "every host has served" same 3 "$(printf '%s\n' GPU-* | cut -c 37-38 | sort -u | wc -l)"
check "links have broken" test "$(wc -c <tally)" -ge "$JOBS"
check "nothing stays leased" soon is_empty
note "$(wc -c <tally) faults of links; $(grep -l 'waiting for' ./*.log | wc -l) jobs have waited"
kill "${RELAYS[@]}"
