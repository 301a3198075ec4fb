#!/bin/bash
# SPDX-License-Identifier: MIT
# The benchmark reports every sample that it has checked, and no other, compares
# close subjects turn by turn, and measures under the conditions that it names.
. "$(dirname "$0")/../lib.sh"

# reports STATUS ROWS ANSWERS ANSWERS
reports() {
	local rows status=0

	rows=$(python3 -B "$TEST_TOP/tests/host/bench_contest.py" "$3" "$4" \
		2>"$TEST_TMP/log") || status=$?
	same "$1: $2" "$status: $rows" || {
		note "$(<"$TEST_TMP/log")"
		return 1
	}
}

check "a whole run has all samples but the warm-up's" \
	reports 0 '[1.0, 2.0, 3.0]; [1.0, 2.0, 3.0]' 0,1,2,3 0,1,2,3
check "a wrong answer fails its subject" \
	reports 0 '[1.0, 2.0, 3.0]; answered 9.0, but a 3.0' 0,1,2,3 0,1,2,9
check "a stopped run keeps its whole turns" \
	reports 3 '[1.0, 2.0]; [1.0, 2.0]' 0,1,2,3 0,1,2,stop
check "a stopped run drops a sample that nothing has checked" \
	reports 3 '[1.0]; [1.0]' 0,1,stop 0,1,9
check "a stopped run still fails a wrong answer" \
	reports 3 '[1.0, 2.0]; answered 9.0, but a 1.0' 0,1,2,3 0,9,2,stop
check "a run stopped in its first turn has no rows" reports 3 '' 0,1 0,stop
PROCESSES=2 check "processes warm up, and then take samples in rotation" \
	reports 0 '[1.0, 1.0, 2.0, 2.0, 3.0, 3.0]; answered 9.0, but a 3.0' 0,1,2,3 0,1,2,9

# helper_prints HELPER TEXT ARG...: it succeeds, and prints exactly TEXT.
helper_prints() {
	local found

	found=$(python3 -B "$TEST_TOP/tests/host/$1" "${@:3}") &&
		same "$2" "$found"
}

# compares DIFFERENCES ROW...
compares() {
	helper_prints bench_pairs.py "$@"
}

check "drift that hits both subjects cancels out" \
	compares 'over ours, by turns: +3.5 (95%: +1 to +6); (3.5, [1.0, 6.0])' \
	ours=10,90,30,70,50,20 tls=16,91,35,72,54,23
check "25 turns give the 8th and the 18th difference, as in the sign test's table" \
	compares 'over ours, by turns: +13 (95%: +8 to +18); (13.0, [8.0, 18.0])' \
	"ours=$(seq -s, 25)" "tls=$(seq -s, 2 2 50)"
check "five turns give no interval" \
	compares 'over preload, by turns: -1; (-1.0, None)' \
	preload=2,3,4,5,6 module=1,2,3,4,5
check "the baseline has the same delay" \
	compares 'over ours, by turns: +2; (2.0, None)' \
	native=1 ours+300=305 ours=5 tls=7
PROCESSES=3 check "each pair of processes counts once, so three give no interval" \
	compares 'over ours, by processes: +2; (2.0, None)' \
	ours=0,0,0,0,0,0,0,0,0 tls=1,2,9,1,2,9,8,8,9
PROCESSES=6 check "a run stopped in its first rotation compares what it has" \
	compares 'over ours, by processes: +2; (2.0, None)' ours=0,0,0 tls=1,2,9
check "no baseline, no difference" compares '' native=1 ours+300=305 tls=7
check "a failed baseline gives no difference" compares '' ours=1,fail tls=2,3
check "a failed subject gives no difference" compares '' ours=1,2 tls=2,fail

# counts COUNTS TRIAL SOURCE
counts() {
	helper_prints bench_counts.py "$@"
}

check "counts include start-up and the warm-up" \
	counts 'calls=100 faults=28 operations=40' Trial client
check "steady counts leave those out, and show a zero" \
	counts 'calls=0 faults=21 operations=30' Steady client
check "so they do through a forwarder that logs two sessions, one late" \
	counts 'calls=0 faults=21 operations=30' Steady forwarder
check "the counts of each fresh process are awaited" \
	counts 'calls=300 faults=21 operations=30' FreshProcess forwarder
check "missing counts fail the row, and never pass for zero" \
	counts "the forwarder's counts did not come" Steady nobody

# The benchmark's TCP programs need no GPU. This one first notes its CPUs.
cat >"$TEST_TMP/tnr-tcp-limit" <<EOF
#!/bin/sh
[ "\$1" = serve ] && role=server || role=client
sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status >"$TEST_TMP/cpus.\$role"
exec "$TNR_BIN/tnr-tcp-limit" "\$@"
EOF
chmod +x "$TEST_TMP/tnr-tcp-limit"
read -r first second < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2])')

# bench_on CPUS OPTION...
bench_on() {
	BUILD=$TEST_TMP TMPDIR=$TEST_TMP taskset --cpu-list "$1" python3 -B "$TEST_TOP/bench/run" \
		--delays 0 --repeats 1 "${@:2}"
}

parts_cpus() {
	prints 'client cores: 1' bench_on "$first,$second" tcp_round_trip --client-cpus 1 &&
		same "$first" "$(<"$TEST_TMP/cpus.client")" && same "$second" "$(<"$TEST_TMP/cpus.server")"
}

# refuses REGEX OPTION...
refuses() {
	complains 2 "$1" bench_on "$first" "${@:2}"
}

if [[ $second ]]; then
	check "a held client and its server share no CPU" parts_cpus
else
	ok "a held client and its server share no CPU # SKIP: needs two CPUs"
fi
check "a client cannot take every CPU" refuses 'leave each side' --client-cpus 1
check "a client needs a CPU" refuses 'leave each side' --client-cpus 0
check "a run needs a sample" refuses 'at least 1' --repeats 0
check "a run needs a process" refuses 'at least 1' --processes 0
check "a guest has its own option for CPUs" refuses 'guest-cpus' --in-guest --client-cpus 1
