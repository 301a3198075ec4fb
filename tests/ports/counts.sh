#!/bin/bash
# SPDX-License-Identifier: MIT
# Guards speed by counts, since no time holds on a shared machine. Each loop runs
# twice, for different lengths, so that start-up cancels out of the difference.
. "$(dirname "$0")/../lib.sh"

# What one run teaches would change the counts of the next.
export TNR_STATS=1 TNR_LEARN=0

PAGE=4096
# Of one step, as in loops.c.
COPY_SIZE=$((64 * PAGE))
LAUNCHES=300
[[ $TNR_PORT == preload ]] || LAUNCHES=100
# A page takes up to five faults to earn a long lease, and a loop uses three.
# What is at stake is one or more for each launch.
FEW=30
# A stalled machine lets leases run out, which only ever adds to a count.
TRIES=3

declare -A counts

# Starts no process, which is slow in a guest.
print_logged_counts() {
	local line

	while read -r -u "$forwarder_log" line; do
		[[ $line != *'stats: '* ]] || { echo "$line" && return; }
	done
	return 1
}

# run_loop CASE STEPS: prints the counts of the program, and of its session.
run_loop() {
	local status=0

	TNR_TEST_SCALE=$2 "$TNR_BIN/tests/client-${PROGRAM:-loops}" "$1" 2>&1 || status=$?
	[[ $TNR_PORT == preload ]] || wait_until 60 print_logged_counts || return
	return "$status"
}

# add_counts SIGN CASE STEPS
add_counts() {
	local output pair

	if ! output=$(run_loop "$2" "$3") || [[ $output != *round_trips=* ]]; then
		note "$output"
		return 1
	fi
	for pair in $output; do
		[[ $pair != *=* ]] || ((counts[${pair%=*}] += $1 * ${pair#*=}, 1))
	done
}

# all_steps CASE STEPS
all_steps() {
	counts=()
	add_counts 1 "$1" "$2"
}

# more_steps CASE FIRST MORE: what so many steps cost, after the first ones.
more_steps() {
	all_steps "$1" $(($2 + $3)) && add_counts -1 "$1" "$2"
}

# within NAME LEAST MOST
within() {
	local count=${counts[$1]-}

	[[ $count ]] && ((count >= $2 && count <= $3)) && return
	note "$1 is ${count:-missing}, and should be from $2 to $3"
	return 1
}

# A difference may be below zero.
at_most() {
	within "$1" $((-1 << 62)) "$2"
}

in_some_try() {
	local try

	for ((try = 0; try < TRIES; try++)); do
		! "$@" || return 0
	done
	return 1
}

# The test client makes 65 calls. Rules foresee at least 9, and preopened
# files spare up to 7.
start_up() {
	local calls=$((TNR_HINTS ? 50 : 65))

	all_steps stream 1 && within calls 1 "$calls" && within round_trips 1 $((calls + 10))
}

# With 8 channels it makes about 165 calls, of which rules leave 95 to wait for, and a
# script 53. Some layouts of its address space spoil up to 13 more guesses.
learned_start_up() {
	local -x PROGRAM=ahead TNR_LEARN=1

	all_steps start-up 1 && all_steps start-up 1 && within round_trips 1 $((TNR_HINTS ? 72 : 190))
}

# As cudaMalloc() and cudaFree() do, it makes 4 calls and then 3.
allocations() {
	local each=$((TNR_HINTS ? 4 : 7))

	PROGRAM=ahead more_steps allocate-and-free 1 20 && within round_trips 20 $((20 * each + 2))
}

# Its launch is 124 bytes of commands and ring. The session is never idle for
# long enough to trap the doorbell, unless the application is preempted.
launches() {
	local many=$((10 * LAUNCHES))

	more_steps stream 20 "$many" &&
		at_most calls 0 && at_most round_trips "$FEW" &&
		at_most faults $((many / 10)) &&
		within bytes_sent $((100 * many)) $((230 * many))
}

# Without that fault, a launch would wait until the session woke by itself.
doorbell_wakes() {
	more_steps pause 1 10 && within faults 5 40
}

# A session on a small machine stops spinning in such gaps, but does not rest.
short_pauses() {
	more_steps dawdle 20 "$LAUNCHES" && at_most faults $((LAUNCHES / 2))
}

# A session that only yielded would sit out a time slice, and rest, at each launch.
shared_cpu() (
	local cpus

	cpus=$(taskset --cpu-list --pid "$BASHPID")
	cpus=${cpus##* }
	taskset --cpu-list --pid "${cpus%%[,-]*}" "$BASHPID" >/dev/null &&
		more_steps spin 20 "$LAUNCHES" && at_most rests $((LAUNCHES / 2))
)

# steady CASE BYTES: with that much coming back for each launch.
#
# Through the module, every netlink message belongs to a call or a fault. Each
# rest of the session may cost faults at the doorbell's page, for a read and for a
# write; nothing else may.
steady() {
	local rests fetches hides=$FEW bytes=230

	# Commands go as a patch, and the counters are the application's memory.
	((TNR_HINTS)) || hides=$((2 * LAUNCHES + FEW)) bytes=400
	more_steps "$1" 20 "$LAUNCHES" || return
	rests=$((counts[rests] > 0 ? counts[rests] : 0))
	fetches=$((counts[fetch_waits] > 0 ? counts[fetch_waits] : 0))
	at_most calls 0 && at_most round_trips "$FEW" &&
		at_most hides "$hides" && at_most other_page_faults "$hides" &&
		at_most faults $((hides + 2 * rests)) &&
		within bytes_sent $((100 * LAUNCHES)) $((bytes * LAUNCHES)) &&
		at_most bytes_received $(($2 * LAUNCHES + fetches * PAGE))
}

# To ask gpud for each turn would take one for each launch.
idle_turns() {
	more_steps idle-turns 20 "$LAUNCHES" && at_most round_trips $((LAUNCHES / 2))
}

# copy CASE THERE BACK: the names of the counts for each direction.
copy() {
	local steps=16 size

	[[ $TNR_PORT == preload ]] || steps=4
	size=$((steps * COPY_SIZE))
	more_steps "$1" 1 "$steps" &&
		within "$2" $((size * 9 / 10)) $((size * 11 / 10)) &&
		at_most "$3" $((size / 20)) &&
		at_most round_trips $((size / PAGE / 2))
}

# walk CASE: of its 1,024 pages, few take a round trip of their own.
walk() {
	all_steps "$1" 16 && at_most fetch_waits 50
}

# Once filled, a buffer of 16 MiB takes a fault for each window, and no other.
refill() {
	local size=$((2 * 16 << 20))

	more_steps load 2 2 && within bytes_sent "$size" $((size * 11 / 10)) && at_most faults 44
}

refetch() {
	local rounds=4

	more_steps refetch 1 "$rounds" &&
		within fetch_waits "$rounds" $((rounds * COPY_SIZE / PAGE)) &&
		at_most bytes_sent $((rounds * COPY_SIZE / 20)) &&
		at_most bytes_received $((rounds * COPY_SIZE / 20))
}

if [[ $TNR_PORT == module ]]; then
	forwarder-ctl restart || exit
	exec {forwarder_log}<"$TNR_FORWARDER_LOG"
	cat <&"$forwarder_log" >/dev/null
fi

check "round trips up to a first launch" in_some_try start_up
[[ $TNR_PORT == module ]] ||
	check "round trips of a start that is known" in_some_try learned_start_up
check "an allocation and its free take two round trips each" in_some_try allocations
check "launches wait for nothing" in_some_try launches
check "a launch wakes a sleeping session" in_some_try doorbell_wakes
check "short pauses between launches take no fault" in_some_try short_pauses
# The module's session is another process, whose yields often keep the CPU.
[[ $TNR_PORT == module ]] ||
	check "a session keeps up on a CPU where the application spins" in_some_try shared_cpu
check "launch and sync takes no fetch and no fault" in_some_try steady sync 200
check "launch and read back takes no fetch and no fault" in_some_try steady read-back 320
check "a write after a sync takes no round trip" in_some_try idle_turns
check "an upload travels once" in_some_try copy upload bytes_sent bytes_received
check "a download travels once" in_some_try copy download bytes_received bytes_sent
for name in read-{down,short-stride,long-stride,uneven-stride} write-{down,falling-stride}; do
	check "faults are foreseen in $name" in_some_try walk "$name"
done
[[ $TNR_PORT == module ]] || check "a buffer is filled again in the longest windows" in_some_try refill
check "unchanged pages do not travel again" in_some_try refetch

# Leases that ran out during a round trip would leave windows of single pages.
if [[ $TNR_PORT == preload ]]; then
	"$TNR_BIN/tnr-relay" "${TNR_SERVER##*:}" 20000 >"$TEST_TMP/relay" 2>&1 &
	relay=$!
	wait_until 30 grep -qE '[0-9]+$' "$TEST_TMP/relay" || exit
	TNR_SERVER=127.0.0.1:$(grep -oE '[0-9]+$' "$TEST_TMP/relay")
	check "a long link is read in windows" walk read-up
	check "a long link is written in windows" walk write-up
	kill "$relay"
fi
