# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What test scripts share. A script reads:
#
#	. "$(dirname "$0")/../lib.sh"
#	check "lists a GPU" prints 'GPU 0' nvidia-smi -L
#	check "refuses nonsense" exits_with 2 nvidia-smi --nonsense
#
# It fails by itself if a case did. $TEST_TMP is a folder that goes at its end.

TEST_TOP=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/..")
. "$TEST_TOP/scripts/lib/gpud.sh"

export TNR_BIN=${TNR_BIN:-$TEST_TOP/build}
TEST_TMP=$(mktemp -d -t tnr-test.XXXXXX)
SIM_LOG=$TEST_TMP/simulator.log
GPUD_PID=

ok() {
	echo "ok $*"
}

# The mark is a file, so that a verdict in a subshell counts too.
not_ok() {
	echo "not ok $*"
	: >"$TEST_TMP/.failed"
}

# check NAME COMMAND...: one case, which passes if COMMAND succeeds.
check() {
	local check_name=$1
	shift

	if "$@"; then
		ok "$check_name"
	else
		not_ok "$check_name"
	fi
}

# note TEXT: say something that is never taken for a verdict.
note() {
	printf '# %s\n' "${*//$'\n'/$'\n'# }"
}

# same EXPECTED ACTUAL
same() {
	[[ $1 != "$2" ]] || return 0
	note "expected: $1"
	note "got: $2"
	return 1
}

# matches REGEX TEXT: a line of TEXT matches.
matches() {
	! grep -qE -- "$1" <<<"$2" || return 0
	note "no match for '$1' in: $2"
	return 1
}

# prints REGEX COMMAND...: COMMAND succeeds, and a line of its output matches.
prints() {
	local pattern=$1 output
	shift

	if ! output=$("$@" 2>&1); then
		note "$1 failed: $output"
		return 1
	fi
	matches "$pattern" "$output"
}

# exits_with STATUS COMMAND...
exits_with() {
	local expected=$1 status=0
	shift

	"$@" || status=$?
	same "status $expected" "status $status"
}

# complains STATUS REGEX COMMAND...: a line of its standard error matches too.
complains() {
	exits_with "$1" "${@:3}" 2>"$TEST_TMP/said" && matches "$2" "$(<"$TEST_TMP/said")"
}

# wait_until SECONDS COMMAND...: try COMMAND until it succeeds.
wait_until() {
	local deadline=$((SECONDS + $1))
	shift

	until "$@"; do
		if ((SECONDS > deadline)); then
			note "gave up waiting for: $*"
			return 1
		fi
		sleep 0.05
	done
}

# sim_start [PORT]: start a simulator, by default on a free port, and point
# $TNR_SERVER at it. It sets SIM_PID and SIM_PORT, and logs to $SIM_LOG. In a
# guest, "forwarder-ctl restart" then attaches to it, so a test can kill gpud.
# shellcheck disable=SC2034,SC2120 # For the caller.
sim_start() {
	gpud_start "$TNR_BIN/tnr-gpud-sim" "$SIM_LOG" "${1:-0}" || return
	SIM_PID=$GPUD_PID SIM_PORT=$GPUD_PORT
	export TNR_SERVER=127.0.0.1:$SIM_PORT
}

# sim_stop [SIGNAL]
sim_stop() {
	gpud_stop "${1:-TERM}"
}

# on_new_sim COMMAND...: in tests/ports, runs it against a simulator of its own,
# which takes its settings from the environment.
on_new_sim() {
	sim_start || return
	if [[ $TNR_PORT == preload ]]; then
		"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$@"
	else
		forwarder-ctl restart && "$@"
	fi
}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# client_cases PROGRAM [CASE...]: in tests/host, runs them under "tnr-vgpu run".
client_cases() {
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- \
		"$TNR_BIN/tests/client-$1" "${@:2}" || not_ok "all cases of $1"
}

end_test_script() {
	local status=$?

	gpud_stop
	[[ ! -e $TEST_TMP/.failed ]] || status=1
	if ((status)) && [[ -s $SIM_LOG ]]; then
		note "$(tail -n 50 "$SIM_LOG")"
	fi
	rm -rf "$TEST_TMP"
	exit "$status"
}

trap end_test_script EXIT
trap 'exit 143' TERM
