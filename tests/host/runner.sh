#!/bin/bash
# SPDX-License-Identifier: MIT
# No way of going wrong may look like a pass to the test runner.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/runner/judge.sh"

# judged_as VERDICTS SCRIPT
judged_as() {
	same "$1" "$(judge t bash -c "$2" 2>/dev/null | grep -v '^#' | paste -sd '|')"
}

check "passes on verdicts" judged_as 'ok t: a|not ok t: b' \
	'echo ok a; echo noise; printf "not ok b"; exit 1'
check "silence fails" judged_as 'not ok t: gave no verdict' true
check "a bad status fails" judged_as 'ok t: a|not ok t: exit status 3' \
	'echo ok a; exit 3'
check "a crash fails" judged_as 'ok t: a|not ok t: ended by signal 9' \
	'echo ok a; kill -KILL $$'
check "a failed case fails its script" exits_with 1 \
	bash -c ". '$TEST_TOP/tests/lib.sh'; (check a false) >/dev/null; true"

TEST_TIMEOUT=1
check "a time-out fails" judged_as 'not ok t: timed out after 1 s' 'sleep 100'
