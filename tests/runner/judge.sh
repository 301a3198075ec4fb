# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Turns one test program's run into verdicts, on the host or in a guest.

TEST_TIMEOUT=${TNR_TEST_TIMEOUT:-240}

# comment FILE: print its end so that nothing in it is taken for a verdict.
comment() {
	tail -n 400 "$1" | awk '{ print "#   " $0 }'
}

# Whatever the command leaves behind is in the process group that timeout made.
run_with_timeout() {
	local pid status=0

	timeout -k 5 "$TEST_TIMEOUT" "$@" </dev/null &
	pid=$!
	trap 'kill "$pid"; exit 143' TERM
	wait "$pid" || status=$?
	kill -KILL -- "-$pid" 2>/dev/null || true
	return "$status"
}

# judge LABEL COMMAND...: print COMMAND's verdicts under LABEL. Silence, a crash
# and a time-out each add a failure. After a failure comes all that it printed.
judge() {
	local label=$1 log line status=0 passed=0 failed=0 fault=''
	shift

	log=$(mktemp -t tnr-judge.XXXXXX)
	run_with_timeout "$@" >>"$log" 2>&1 || status=$?

	while IFS= read -r line || [[ $line ]]; do
		case $line in
		'ok '*) echo "ok $label: ${line#ok }" && passed=1 ;;
		'not ok '*) echo "not ok $label: ${line#not ok }" && failed=1 ;;
		esac
	done <"$log"

	if ((status == 124)); then
		fault="timed out after $TEST_TIMEOUT s"
	elif ((status > 128)); then
		fault="ended by signal $((status - 128))"
	elif ((status && !failed)); then
		fault="exit status $status"
	elif ((!passed && !failed)); then
		fault="gave no verdict"
	fi
	[[ ! $fault ]] || echo "not ok $label: $fault"
	if [[ $fault ]] || ((failed)); then
		comment "$log"
	fi
	rm -f "$log"
}
