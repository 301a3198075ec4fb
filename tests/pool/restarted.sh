#!/bin/bash
# SPDX-License-Identifier: MIT
# A container with a standing lease is killed whole, and starts again.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

export JOB_PROGRAM=tenant

memory() {
	gives "$*" '*sorted(s["gpu_memory_bytes"] >> 20 for s in it["sessions"])' operate 1
}

HOLD_TIME=1h configure 1 'delegate = yes'
start_host 1
SERVERS=${HOST[1]}
as alice lease create pod --gpu 0 --out pod.key || exit

start_job stopped as pod.key run -- && does stopped use 0 2 && kill_job stopped STOP
start_job killed unshare --user --map-root-user --pid --fork --kill-child --mount-proc \
	"$CLI" run --server "$SERVERS" --key-file pod.key -- && does killed use 0 8
kill -KILL $!
check "its session stays at first" memory 2 8
wait_until 30 grep -q 'the link is lost' 1.gpud
start_job next as pod.key run -- && does next use 0 1
check "and goes once its successor has come" soon memory 1 2
kill_job stopped CONT
check "while a process that was only stopped goes on" does stopped use 0 1
kill_job stopped
kill_job next
