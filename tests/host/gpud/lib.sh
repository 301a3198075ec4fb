# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For tests of gpud's door. A key is known by its name, and "" is no key.
. "$(dirname "${BASH_SOURCE[0]}")/../../lib.sh"

PEER=$TEST_TOP/tests/host/gpud/peer.py
GPUD_CONFIG=$TEST_TMP/gpud.conf
export TNR_CONFIG=/dev/null
unset TNR_KEY_FILE
cd "$TEST_TMP" || exit

end_background_jobs() {
	local status=$? pid

	for pid in $(jobs -p); do
		[[ $pid == "$GPUD_PID" ]] || kill "$pid" 2>/dev/null
	done
	(exit "$status")
	end_test_script
}
trap end_background_jobs EXIT

make_keys() {
	local name

	for name; do
		"$TNR_BIN/tnr-vgpu" keygen "$name.key" || exit
	done
}

# client NAME [LINE...]: its section of the configuration.
client() {
	printf '%s\n' "[client $1]" "key-file = $1.key" "${@:2}"
}

# configure TEXT...
configure() {
	printf '%s\n' '[gpud]' 'metrics = 127.0.0.1:0' "$@" >"$GPUD_CONFIG"
}

# restart_with TEXT...
restart_with() {
	sim_stop INT
	configure "$@"
	sim_start || exit
}

logged() {
	grep -qE -- "$1" "$SIM_LOG"
}

reloads() {
	grep -c 'reloaded: ' "$SIM_LOG"
}

has_reloaded_since() {
	(($(reloads) > $1))
}

# reload_with TEXT...: returns once gpud has taken or rejected it.
reload_with() {
	local before

	before=$(reloads)
	configure "$@"
	kill -HUP "$SIM_PID"
	wait_until 10 has_reloaded_since "$before"
}

# as KEY COMMAND...
as() {
	"$TNR_BIN/tnr-vgpu" run ${1:+--key-file "$1.key"} -- "${@:2}"
}

is_served() {
	prints '^GPU 0: ' as "$1" nvidia-smi -L
}

# fails_with REGEX COMMAND...
fails_with() {
	local output

	if output=$("${@:2}" 2>&1); then
		note "$2 succeeded: $output"
		return 1
	fi
	matches "$1" "$output"
}

# hold KEY NAME: starts a process that keeps a GPU open, and logs to NAME.log.
# shellcheck disable=SC2034 # HOLDER is for the caller.
hold() {
	mkfifo "$2.fifo"
	# shellcheck disable=SC2016 # For the inner shell.
	"$TNR_BIN/tnr-vgpu" run ${1:+--key-file "$1.key"} -- bash -c \
		'exec 3</dev/nvidiactl && echo holding && read -r <>"$0"' \
		"$2.fifo" &>"$2.log" &
	HOLDER=$!
	wait_until 20 grep -qs holding "$2.log"
}

# start_peer NAME COMMAND...: a server of peer.py. Sets PEER_SERVER.
# shellcheck disable=SC2034 # For the caller.
start_peer() {
	"$PEER" "${@:2}" >"$1.out" &
	wait_until 20 test -s "$1.out" || exit
	PEER_SERVER=127.0.0.1:$(head -n 1 "$1.out")
}

metrics_port() {
	sed -nE 's#.*http://127\.0\.0\.1:([0-9]+)/metrics#\1#p' "$SIM_LOG"
}

# http_get PATH
http_get() {
	{
		printf 'GET %s HTTP/1.1\r\nHost: gpud\r\n\r\n' "$1" >&3
		cat <&3
	} 3<>"/dev/tcp/127.0.0.1/$(metrics_port)"
}

# has_metric REGEX: what follows "tnr_gpud_" on a whole line.
has_metric() {
	grep -qxE "tnr_gpud_${1/\{/\\\{}" <<<"$(http_get /metrics)"
}

# runs KEY COUNT: gpud has, or soon has, so many GPU workers for that key.
runs() {
	wait_until 10 has_metric "processes{client=\"$1\",service=\"gpu\"} $2"
}
