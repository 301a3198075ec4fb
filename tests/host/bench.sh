#!/bin/bash
# SPDX-License-Identifier: MIT
# The benchmark reports every sample that it has checked, and no other.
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
