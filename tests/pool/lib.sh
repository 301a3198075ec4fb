# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Simulated hosts that are known by their number, which is also part of their GPUs'
# UUIDs. The keys are the files alice and bob in $TEST_TMP, where this goes.
. "$TEST_TOP/tests/move/lib.sh"

declare -a HOST HOST_PID
CLI=$TNR_BIN/tnr-vgpu
export XDG_CACHE_HOME=$TEST_TMP/cache TMPDIR=$TEST_TMP TNR_CONFIG=/dev/null
cd "$TEST_TMP" && "$CLI" keygen alice && "$CLI" keygen bob || exit

# configure HOST [LINE...]: with those lines in alice's section.
configure() {
	printf '%s\n' '[gpud]' 'state-folder = state' 'metrics = 127.0.0.1:0' "hold-time = ${HOLD_TIME:-60}" \
		'[client bob]' 'key-file = bob' '[client alice]' 'key-file = alice' "${@:2}" >"$1.conf"
}

# start_host HOST: on the port that it had before, if any.
start_host() {
	local old=${HOST[$1]-}

	[[ -e $1.conf ]] || configure "$1"
	TNR_SIM_HOST=$1 GPUD_CONFIG=$1.conf gpud_start "$TNR_BIN/tnr-gpud-sim" "$1.gpud" "${old#*:}" || exit
	HOST[$1]=127.0.0.1:$GPUD_PORT HOST_PID[$1]=$GPUD_PID GPUD_PID=
}

# stop_host HOST [SIGNAL]
stop_host() {
	GPUD_PID=${HOST_PID[$1]} gpud_stop "${2:-INT}"
	unset 'HOST_PID[$1]'
}

end_with_hosts() {
	local status=$? number

	for number in "${!HOST_PID[@]}"; do
		stop_host "$number"
	done
	(exit "$status")
	end_test_script
}

# reload HOST [LINE...]
reload() {
	local before

	before=$(grep -c reloaded: "$1.gpud")
	configure "$@"
	kill -HUP "${HOST_PID[$1]}"
	wait_until 20 has_more_reloads "$1" "$before"
}

has_more_reloads() {
	(($(grep -c reloaded: "$1.gpud") > $2))
}

# uuid HOST MINOR
uuid() {
	printf 'GPU-51515151-5151-5151-5151-51515151%02x%02x' "$1" "$2"
}

# as KEY COMMAND [ARGUMENT...]: a command of tnr-vgpu, for the hosts of $SERVERS.
as() {
	"$CLI" "$2" --server "$SERVERS" --key-file "$1" "${@:3}"
}

# operate HOST ARGUMENT...
operate() {
	"$CLI" host --server "${HOST[$1]}" "${@:2}"
}

# gives EXPECTED EXPRESSION COMMAND...: in Python, with the command's JSON as "it".
gives() {
	same "$1" "$("${@:3}" --json | python3 -S -c "import json, sys; it = json.load(sys.stdin); print($2)")"
}

# soon COMMAND...
soon() {
	wait_until "${PATIENCE:-30}" "$@" >/dev/null || "$@"
}

# scrape HOST
scrape() {
	local port

	port=$(sed -n 's/.*metrics .*127.0.0.1:\([0-9]*\).*/\1/p' "$1.gpud")
	{ printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3; } 3<>"/dev/tcp/127.0.0.1/$port"
}

# metric HOST REGEX
metric() {
	matches "^tnr_gpud_$2\$" "$(scrape "$1")"
}

trap end_with_hosts EXIT
