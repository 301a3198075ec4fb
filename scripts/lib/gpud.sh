# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Runs a gpud, real or simulated, in the background on a loopback port.

# gpud_expect_key CLIENT KEY CONFIG: writes CONFIG, and has gpud_start read it.
gpud_expect_key() {
	GPUD_CONFIG=$3
	printf '[client %s]\nkey-file = %s\n' "$1" "$(realpath "$2")" >"$GPUD_CONFIG"
}

# gpud_start PROGRAM LOG [PORT]: sets GPUD_PID and, once it listens, GPUD_PORT.
# It reads $GPUD_CONFIG if that is set, and never this host's configuration.
gpud_start() {
	local program=$1 log=$2 port=${3:-0} deadline=$((SECONDS + 30))
	local ready='listening on 127\.0\.0\.1:([0-9]+)'

	: >"$log"
	# A test may itself run under the preload port, which is not for gpud.
	LD_PRELOAD='' TNR_SERVER='' "$program" --config "${GPUD_CONFIG:-/dev/null}" \
		--listen "127.0.0.1:$port" </dev/null >>"$log" 2>&1 &
	GPUD_PID=$!

	until [[ $(<"$log") =~ $ready ]]; do
		if ! kill -0 "$GPUD_PID" 2>/dev/null || ((SECONDS > deadline)); then
			echo "${program##*/} did not start:" >&2
			cat "$log" >&2
			gpud_stop KILL
			return 1
		fi
		sleep 0.02
	done
	# shellcheck disable=SC2034 # For the caller.
	GPUD_PORT=${BASH_REMATCH[1]}
}

# gpud_stop [SIGNAL]
gpud_stop() {
	[[ ${GPUD_PID-} ]] || return 0
	kill "-${1:-TERM}" "$GPUD_PID" 2>/dev/null || true
	wait "$GPUD_PID" 2>/dev/null || true
	GPUD_PID=
}
