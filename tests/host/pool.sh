#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The job's shell expands them.
# run --gpus: the choice of a host, the queue, a lease's life, and idle GPUs.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

export LD_LIBRARY_PATH=$TNR_BIN/tests/mock${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# leased COUNT...: on each host.
leased() {
	gives "$*" '*[sum(bool(g["holder"]) for g in h["gpus"]) for h in it["hosts"]]' as bob pool
}

# queued CLIENT...: on the first host.
queued() {
	gives "$*" '*[w["client"] for w in it["hosts"][0]["queue"]]' as bob pool
}

# behind NAME KEY OPTION...: a command that makes NAME.began, and ends with "finish NAME".
behind() {
	mkfifo "$1.end"
	"$CLI" run --server "$SERVERS" --key-file "$2" "${@:3}" -- \
		sh -c "echo \$TNR_SERVER >$1.began; read -r _ <$1.end" 2>"$1.log" &
	JOB_PID[$1]=$!
}

began() {
	wait_until 30 test -s "$1.began"
}

finish() {
	began "$1" && echo >"$1.end" && wait "${JOB_PID[$1]}"
}

chooses() {
	local all=${HOST[1]},${HOST[2]},${HOST[3]}

	SERVERS=$all JOB_PROGRAM=tenant start_job two as alice run --gpus 2 --type h100 --
	check "a job gets GPUs of its type, numbered from 0" says two '^sees 0201@0 0202@1$'
	check "a host without them is passed over" says two "${HOST[1]} is passed over: .*too few GPUs of type 'h100'"
	SERVERS=$all check "the pool shows the lease" leased 0 2 0
	check "with whose it is" prints "GPU 2: .*leased to alice/run-.*@.*, pid [0-9]+, tenant" \
		"$CLI" pool --server "$all" --key-file alice
	SERVERS=$all check "--no-wait fails at once" complains 125 'no host has 2 GPUs of type H100 free' \
		as bob run --gpus 2 --type H100 --no-wait true
	check "after saying who has them" matches "${HOST[2]}: 2 of 3 leased" "$(<said)"
	check "and that a host has another driver" matches "${HOST[3]} is passed over: its driver is 570" "$(<said)"
	SERVERS=$all check "a type is whole words" complains 125 'no host can give' as bob run --gpus 1 --type H10 true
	kill_job two
	SERVERS=$all check "the lease ends with a job that is killed" soon leased 0 0 0
	stop_host 3
	operate 1 cordon
	SERVERS=${HOST[3]},$all check "hosts that are down or cordoned are passed over" \
		prints "^${HOST[2]}\$" as bob run --gpus 1 printenv TNR_SERVER
	SERVERS=${HOST[3]},$all check "also without a lease" prints "^${HOST[2]}\$" as bob run printenv TNR_SERVER
	operate 1 uncordon
	check "the status is the program's" exits_with 7 as bob run --gpus 1 sh -c 'exit 7'
	check "a nested run keeps the lease" prints '^/dev/nvidia0$' as bob run --gpus 1 "$CLI" run sh -c 'echo /dev/nvidia[0-9]*'
	check "unless it names a server" prints "^${HOST[2]} bob\$" as bob run --gpus 1 \
		"$CLI" run --server "${HOST[2]}" --key-file bob sh -c 'echo $TNR_SERVER ${TNR_KEY_FILE##*/}'
	check "--type needs --gpus" complains 125 'give --gpus too' as bob run --type H100 true
}

queues() {
	behind first alice --gpus 1 && began first
	behind large bob --gpus 2
	check "a job says what it waits for" says large 'waiting for 2 GPUs'
	behind small alice --gpus 1
	check "a later one does not overtake it" says small '1 of 2 leased, 0 shared, 1 ahead'
	behind quitter alice --gpus 1
	check "the pool shows the queue" soon queued bob alice alice
	kill_job quitter
	check "which a job leaves when it is killed" soon queued bob alice
	stop_host 1 KILL && start_host 1
	check "the queue and the leases outlive gpud" soon queued bob alice
	finish first
	check "the first in the queue comes first" began large
	check "a job without a lease is told that all are leased" complains 125 'is leased; --gpus waits' as bob run true
	check "and the next after it" test ! -e small.began
	finish large && finish small
	check "nothing stays leased" soon leased 0
}

covers_children() {
	mkfifo orphan.end
	as alice run --gpus 2 -- python3 -S -c 'import subprocess, sys
subprocess.Popen(["sh", "-c", "read _ <orphan.end; exec \"$0\" </dev/null", sys.argv[1]], env={}, start_new_session=True,
	stdout=subprocess.DEVNULL, stderr=open("orphan.log", "w"))' "$TNR_BIN/tests/tenant"
	check "a child that outlives the command keeps the lease" complains 125 '2 of 2 leased' \
		as bob run --gpus 1 --no-wait true
	echo >orphan.end
	check "and has its GPUs" says orphan '^sees 0100@0 0101@1$'
	check "until it ends too" soon leased 0
	check "no key is left behind" soon has_no_folders
}

has_no_folders() {
	! compgen -G 'tnr-vgpu.*' >/dev/null
}

gives_way() {
	SERVERS=${HOST[4]},${HOST[5]}
	mkdir old && cp "$CLI" "$TNR_BIN/libtnr-preload.so" old/
	CLI=old/tnr-vgpu start_job idle as alice run --gpus 1 --idle-release 1 -- && does idle work
	# An upgrade must not keep it from being parked and woken.
	cp --remove-destination "$CLI" old/
	SERVERS=${HOST[4]} behind second bob --gpus 1
	check "an idle job gives way" began second
	check "and says so" says idle 'is parked'
	check "its next call goes on, on another host" does idle work
	SERVERS=${HOST[5]} behind third bob --gpus 1
	began third && tell idle work
	check "or waits for a GPU" says idle 'waiting for 1 GPU'
	finish second
	check "and goes on with all its state" hears idle ok
	finish third
	kill_job idle

	reload 4 'idle-release = 1'
	start_job managed as alice run --gpus 1 -- && does managed managed
	check "a host can ask for it, and a job that cannot be parked says why" says managed 'has managed memory'
	check "and keeps its GPU" leased 1 0
	kill_job managed
}

copes() {
	local job jobs=() failures=0

	reload 2 'max-host-connections = 2'
	for job in 1 2 3 4 5 6; do
		SERVERS=${HOST[2]} as alice run --gpus 1 true 2>/dev/null &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do
		wait "$job" || ((++failures))
	done
	check "jobs wait out a limit on connections" same 0 "$failures"
	printf '%s\n' '[gpud]' 'state-folder = state' >3.conf && start_host 3
	SERVERS=${HOST[3]} check "a gpud without keys gives leases too" prints '^/dev/nvidia0$' \
		as '' run --gpus 1 sh -c 'echo /dev/nvidia[0-9]*'
	stop_host 3 && printf '%s\n' '[gpud]' 'state-folder = alice/state' >3.conf && start_host 3
	SERVERS=${HOST[3]} check "but none that it cannot write down" complains 125 'cannot write .*state-folder' \
		as '' run --gpus 1 true
}

# One job's file gets the new key, and the other's does not.
replaces_key() {
	cp -p alice renewed
	SERVERS=${HOST[2]} JOB_PROGRAM=tenant start_job revoked as alice run --gpus 1 --
	SERVERS=${HOST[2]} JOB_PROGRAM=tenant start_job renewed as renewed run --gpus 1 --
	"$CLI" keygen other && cp other renewed && sed -i 's/key-file = alice/key-file = other/' 2.conf &&
		kill -HUP "${HOST_PID[2]}"
}

TNR_SIM_GPUS=0,1 start_host 1
TNR_SIM_GPUS=0,1,2 TNR_SIM_MODEL='NVIDIA H100 NVL' start_host 2
TNR_SIM_GPUS=0,1 TNR_SIM_MODEL='NVIDIA H100 NVL' TNR_SIM_VERSION=570.133.20 start_host 3
TNR_SIM_GPUS=2 start_host 4
TNR_SIM_GPUS=4 start_host 5
export TNR_SIM_GPUS=0,1
SERVERS=${HOST[1]}
chooses
queues
covers_children
copes
reload 2
# That takes some seconds, which pass meanwhile.
replaces_key
gives_way
check "a lease ends with its client's key" says revoked 'revoked'
check "and outlasts a change of it" does renewed use 0 1
kill_job revoked
kill_job renewed
