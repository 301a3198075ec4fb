#!/bin/bash
# SPDX-License-Identifier: MIT
# park, unpark and move, with a mock in place of libcuda.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/move/lib.sh"

export LD_LIBRARY_PATH=$TNR_BIN/tests/mock${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
declare -A HOST HOST_PID
cd "$TEST_TMP" || exit

# start_host NAME [LINE...]: with those lines in the key's section.
start_host() {
	printf '%s\n' '[client test]' 'key-file = key' "${@:2}" >"$1.conf"
	GPUD_CONFIG=$1.conf gpud_start "$TNR_BIN/tnr-gpud-sim" "$1.gpud" || exit
	HOST[$1]=127.0.0.1:$GPUD_PORT HOST_PID[$1]=$GPUD_PID GPUD_PID=
}

attached() {
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "${HOST[old]}" --key-file key -- "$@"
	else
		"$@"
	fi
}

# command_on COMMAND JOB [ARGUMENT...]
command_on() {
	"$TNR_BIN/tnr-vgpu" "$1" "${JOB_PID[$2]}" "${@:3}"
}

count_workers() {
	[[ $(grep -c "@tnr-gpud/${HOST[$1]}/worker" /proc/net/unix) == "$2" ]]
}

# has_workers HOST COUNT
has_workers() {
	wait_until 20 count_workers "$@"
}

# refuses REGEX COMMAND JOB [ARGUMENT...]: and the job goes on.
refuses() {
	complains 1 "$1" command_on "${@:2}" && does "$3" work
}

parks() {
	check "a job is parked" prints 'is parked' command_on park job
	check "it then has no worker" has_workers old 0
	check "it can use its pinned memory meanwhile" does job touch
	# Only now can every user of run pin it for I/O. That must outlast each restore.
	[[ $TNR_PORT == module ]] || does job ring
	check "which does not wake it" has_workers old 0
	check "its next call brings it back" does job work
}

unparks() {
	local unpark

	start_job hog attached && does hog take 60 && does job grow && command_on park job >/dev/null || return
	command_on unpark job &>unpark.log &
	unpark=$!
	check "a restore waits for memory" says unpark 'waits for memory to become free'
	kill_job hog
	check "unpark brings a job back" wait "$unpark"
	check "with a worker" has_workers old 1
}

refuses_hosts() {
	TNR_SIM_GPUS=1 start_host unlike
	TNR_SIM_VERSION=570.133.20 start_host older
	start_host small 'max-gpu-memory = 3M'
	check "another driver is refused" refuses 'has driver 570.133.20' move job --to "${HOST[older]}"
	check "and another model" refuses "too few GPUs of the model 'Mock 0'" move job --to "${HOST[unlike]}"
	check "and a host without room" refuses 'no GPU with room' move job --to "${HOST[small]}"
	kill -INT "${HOST_PID[unlike]}" "${HOST_PID[older]}" "${HOST_PID[small]}"
	does job spoil
	check "a restore that CUDA refuses leaves it where it was" refuses "goes on at ${HOST[old]}" \
		move job --to "${HOST[new]}"
	check "and nothing on the other host" has_workers new 0
}

refuses_jobs() {
	start_job managed attached && does managed managed
	check "managed memory is refused" refuses 'has managed memory' park managed
	start_job sharing attached && does sharing share
	check "shared memory is refused" refuses 'shares GPU memory' park sharing
	check "a process without a GPU is refused" complains 1 'uses no GPU' \
		"$TNR_BIN/tnr-vgpu" park "${HOST_PID[new]}"
	kill_job managed
	kill_job sharing
}

outlives_host_while_parked() {
	command_on park job >/dev/null
	kill -INT "${HOST_PID[new]}"
	wait "${HOST_PID[new]}"
	check "a parked job outlives its host" complains 1 'cannot connect' command_on unpark job
	start_host new
	check "and moves to another" prints 'is running' command_on move job --to "${HOST[new]}"
	check "with all its state" does job work
}

reports_a_broken_restore() {
	local unpark

	does job stall && command_on park job >/dev/null || return
	command_on unpark job &>broken.log &
	unpark=$!
	says broken restoring && kill -KILL "$(pgrep -n -P "${HOST_PID[new]}")"
	check "a worker's death in a restore is an error" exits_with 1 wait "$unpark"
	check "which ends the job" says broken 'gets SIGBUS'
}

"$TNR_BIN/tnr-vgpu" keygen key || exit
TNR_SIM_GPUS=0,2 start_host old 'max-gpu-memory = 100M'
TNR_SIM_GPUS=2 start_host new
[[ $TNR_PORT == preload ]] || TNR_SERVER=${HOST[old]} forwarder-ctl restart --key-file "$PWD/key" || exit
start_job job attached && does job work || exit

parks
# These are the command's own work, and slow in a guest.
[[ $TNR_PORT == module ]] || { unparks && refuses_hosts && refuses_jobs; } || exit
check "a job moves" prints "is running on ${HOST[new]}" command_on move job --to "${HOST[new]}"
check "and leaves nothing behind" has_workers old 0
kill -INT "${HOST_PID[old]}"
check "it outlives its first host" does job work
if [[ $TNR_PORT == module ]]; then
	command_on park job >/dev/null
	check "SIGINT to the forwarder ends a parked session" forwarder-ctl stop
else
	outlives_host_while_parked && reports_a_broken_restore || exit
fi
kill_job job 2>/dev/null
kill -INT "${HOST_PID[new]}"
