#!/bin/bash
# SPDX-License-Identifier: MIT
# A job outlives gpud and its key, and only its own client can come back to it.
. "$(dirname "$0")/gpud/lib.sh"
. "$TEST_TOP/tests/move/lib.sh"

# replace SIGNAL: ends gpud so, and starts another on the same port.
replace() {
	sim_stop "$1"
	sim_start "$SIM_PORT" || exit
}

take_over_from_drain() {
	local old=$SIM_PID

	kill -TERM "$old"
	wait_until 10 logged 'waiting up to' && mv "$SIM_LOG" old.log &&
		sim_start "$SIM_PORT" && exits_with 0 wait "$old"
}

# keys KEY...: alice's section, with those keys.
keys() {
	echo '[client alice]'
	printf 'key-file = %s.key\n' "$@"
}

make_keys alice bob new newer
ALICE=$(client alice 'max-gpu-memory = 100M')
restart_with "$ALICE" "$(client bob)"
start_job first as alice && does first take 60 || exit

for signal in USR2 KILL; do
	replace $signal
	check "a job goes on after SIG$signal" does first work
	check "the next gpud counts it" runs alice 1
done
sim_stop USR2
python3 -c 'import socket, sys, time
held = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
time.sleep(0.3)' "$SIM_PORT" >held &
wait_until 20 test -s held
check "a gpud waits a moment for the last one's port" sim_start "$SIM_PORT"
check "the job's link was never down" test ! -s first.log
check "its calls are counted" has_metric 'calls_total{client="alice"} [1-9][0-9]+'
check "a new job starts" start_job second as alice
check "the old one's memory counts against the key" cannot second take 60

sim_stop KILL
check "a job works while there is no gpud" does first work
tell second take 10
sim_start "$SIM_PORT" || exit
check "an allocation waits for the next" hears second ok

check "a new gpud takes over from one that drains" take_over_from_drain
check "with its jobs" runs alice 2
kill_job first
check "a job that is killed is not waited for" runs alice 1
check "and its memory is free" does second take 60

check "a client has at most four keys" fails_with 'has 5 keys; the most is 4' \
	"$TNR_BIN/tnr-gpud-sim" --check-config <(keys "$PWD"/{alice,bob,new,newer,bob})
cp alice.key old.key
reload_with "$(keys old new)" "$(client bob)"
check "a client can have several keys" is_served new
check "and its old one goes on" start_job stale as old
start_job stopped as alice || exit
kill_job stopped STOP
cp new.key alice.key
reload_with "$(keys new)" "$(client bob)"
check "a job whose file has the new key outlives the old" does second work
check "one that has only the old key ends" says stale 'GPU is lost: .*key has been revoked'
check "and cannot come back" fails_with 'wrong key' as old true
sleep 9
kill_job stopped CONT
check "a stopped job takes the new key too" does stopped work
kill_job stopped

replace USR2
check "the next gpud knows the job's new key" does second work
cp bob.key alice.key
sim_stop USR2
configure "$(keys newer)" "$(client bob)"
sim_start "$SIM_PORT" || exit
check "another client's key is no way back" says second 'GPU is lost: .*key has been revoked'
check "and the worker ends" runs alice 0

TNR_SIM_GPUS=0,1 restart_with "$(client bob)"
start_job user as bob || exit
reload_with "$(client bob 'gpus = 0')"
check "a job outlives the loss of a GPU that it does not use" does user work
check "but cannot begin to use that" cannot user spread
reload_with "$(client bob 'gpus = 1')"
check "the loss of its own GPU ends it" says user 'gpud says: a GPU that the process uses'

restart_with
"$PEER" resume "$SIM_PORT" >resume.out
check "a resume needs the session's secret" grep -qx 'wrong secret: denied True' resume.out
check "and so does an end" grep -qx 'wrong end: True' resume.out
check "with it the session goes on" grep -qx 'right secret: resumed True' resume.out
check "the old connection is shut out" grep -qx 'old connection: False' resume.out
check "a recorded resume cannot be replayed" grep -qx 'replay: denied True' resume.out
check "a client of any version can end its session" grep -qx 'end by any version: noted' resume.out
check "which is then gone" grep -qx 'after the end: denied' resume.out

restart_with 'hold-time = 1'
start_peer tease tease "$SIM_PORT"
TNR_SERVER=$PEER_SERVER check "connections that bring nothing do not prolong the wait" \
	fails_with 'the GPU is lost' as "" "$TNR_BIN/tests/job"

sim_stop INT
mkfifo notify.go
"$PEER" supervise "$PWD/notify" "$TNR_BIN/tnr-gpud-sim" --config /dev/null \
	--listen "$TNR_SERVER" >pids 2>"$SIM_LOG" &
wait_until 20 test -s pids && kill -KILL "$(<pids)"
is_served "" &
early=$!
sleep 0.5
: >notify.go
check "under systemd, a client waits through a restart" wait "$early"
kill -INT "$(tail -n 1 pids)"
