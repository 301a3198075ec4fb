#!/bin/bash
# SPDX-License-Identifier: MIT
# Only a key with "profiling = yes" may profile and debug.
. "$(dirname "$0")/../lib.sh"

CAP_PERFMON=$((1 << 38))
cd "$TEST_TMP" || exit
"$TNR_BIN/tnr-vgpu" keygen >plain.key
"$TNR_BIN/tnr-vgpu" keygen >trusted.key
printf '%s\n' '[client plain]' 'key-file = plain.key' '[client trusted]' 'key-file = trusted.key' \
	'max-pinned-memory = 64M' 'profiling = yes' >gpud.conf
GPUD_CONFIG=gpud.conf sim_start || exit

# with KEY COMMAND...
with() {
	TNR_KEY_FILE=$1.key "$TNR_BIN/tnr-vgpu" run -- "${@:2}"
}

capabilities_in() {
	echo $((16#$(sed -n 's/^CapEff:.//p' "$@")))
}

worker_capabilities() {
	# shellcheck disable=SC2016 # For the inner shell.
	with "$1" bash -c 'exec 3<>/dev/nvidiactl && unset LD_PRELOAD &&
		echo "$(<"/proc/$(pgrep -nP "$0")/status")"' "$SIM_PID" | capabilities_in
}

with trusted "$TNR_BIN/tests/client-profiling" allowed || not_ok "the cases above"
with plain "$TNR_BIN/tests/client-profiling" refused 2>said || not_ok "the case above"
check "the user is told once what to ask for" same 1 "$(grep -c "operator for 'profiling = yes'" said)"
check "and the operator, of each call" same 4 "$(grep -c "refused .* needs 'profiling = yes'" "$SIM_LOG")"
check "a profiler's worker keeps CAP_PERFMON alone" same \
	$(($(capabilities_in "/proc/$SIM_PID/status") & CAP_PERFMON)) "$(worker_capabilities trusted)"
check "another's has none" same 0 "$(worker_capabilities plain)"
check "a running process loses the right with its key" complains 0 'profiling has been turned off' \
	with trusted bash -c "exec 3<>/dev/nvidiactl && sed -i /^profiling/d gpud.conf && kill -HUP $SIM_PID &&
		until grep -q 'turned off' '$SIM_LOG'; do sleep 0.05; done; cat '$SIM_LOG' >&2"
