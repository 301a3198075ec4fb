#!/bin/bash
# SPDX-License-Identifier: MIT
# Operating gpud: its configuration, limits, metrics, reload and drain.
. "$(dirname "$0")/gpud/lib.sh"

# check_config TEXT...
check_config() {
	configure "$@"
	"$TNR_BIN/tnr-gpud-sim" --check-config "$GPUD_CONFIG"
}

sample_prints_itself() {
	cp "$TEST_TOP/docs/examples/gpud.conf" sample.conf
	"$TNR_BIN/tnr-gpud-sim" --check-config sample.conf >printed.conf &&
		"$TNR_BIN/tnr-gpud-sim" --check-config printed.conf | cmp - printed.conf
}

sample_names_every_key() {
	same "$(sed -nE 's/^([a-z-]+) =.*/\1/p' printed.conf | sort)" \
		"$(sed -nE 's/^#?([a-z-]+) =.*/\1/p' sample.conf | sort)"
}

# worker_uids: one line for each user that a worker runs as.
worker_uids() {
	ps -o uid= --ppid "$SIM_PID" | sort -u | xargs -n 1
}

is_told() {
	wait_until 10 grep -q "gpud says: .*$2" "$1.log"
}

has_ended() {
	[[ $(ps -o stat= -p "$SIM_PID") != [^Z]* ]]
}

ends_cleanly() {
	wait_until 10 has_ended && exits_with 0 wait "$SIM_PID"
}

# A subshell, which takes its connections with it.
idle_scrapers_block_nobody() (
	for _ in {1..20}; do
		exec {fd}<>"/dev/tcp/127.0.0.1/$(metrics_port)"
		printf 'GET /met' >&"$fd"
	done
	prints '^HTTP/1.1 200 ' http_get /metrics
)

make_keys alice bob carol example
install -m 644 bob.key open.key

check "the sample is valid, and prints as itself" sample_prints_itself
check "the sample describes every setting" sample_names_every_key
check "effective settings are printed" prints '^max-gpu-memory = 2G$' \
	check_config "$(client alice 'Max-GPU-Memory = "2048 M"')"
check "a bad value names its line" fails_with 'gpud.conf:5: max-processes .* from 1 to 512' \
	check_config "$(client alice 'max-processes = many')"
check "a key that others can read is refused" fails_with 'open.key: .*chmod 600' \
	check_config "$(client open)"
check "two clients cannot share a key" fails_with 'have the same key' \
	check_config "$(client alice)" '[client twin]' 'key-file = alice.key'
check "nor a user" fails_with 'have the same user' \
	check_config "$(client alice 'user = 60710')" "$(client bob 'user = 60710')"
check "a worker cannot be root" fails_with 'must not be root' \
	check_config "$(client alice 'user = root')"

export TNR_SIM_GPUS=1,3
start_peer systemd systemd "$TEST_TMP/notify"
ALICE=$(client alice 'gpus = 3' 'max-processes = 1') BOB=$(client bob)
NOTIFY_SOCKET=$TEST_TMP/notify restart_with "$ALICE" "$BOB"
check "systemd is told of readiness" wait_until 10 grep -qx READY=1 systemd.out

check "a client has nodes for only its GPUs" \
	as alice sh -c 'test -e /dev/nvidia3 && test ! -e /dev/nvidia1'
runs alice 0
check "and /proc texts for only those" same 0000:41:00.0 \
	"$(as alice ls /proc/driver/nvidia/gpus)"
check "another client has them all" prints '^GPU 1: ' as bob nvidia-smi -L

runs alice 0
hold alice first
check "a process past the limit is refused" \
	fails_with "client 'alice' is at its limit, max-processes = 1" as alice nvidia-smi -L
check "other clients are unharmed" is_served bob
kill "$HOLDER"
runs alice 0
check "the place is free again afterwards" hold alice alice
hold bob bob

if logged 'clients cannot be separated'; then
	check "workers that cannot be separated share a user" same 1 "$(worker_uids | wc -l)"
else
	UIDS=$(worker_uids)
	check "each key has a user of its own" same 2 "$(grep -c '^6[01]...$' <<<"$UIDS")"
fi

as bob "$TNR_BIN/tests/client-calls" refused-class >/dev/null
check "metrics count processes" runs bob 1
check "metrics count bytes" has_metric 'received_bytes_total{client="bob"} [1-9][0-9]{3,}'
check "metrics count calls" has_metric 'calls_total{client="bob"} [1-9][0-9]+'
check "metrics count refused commands by number" has_metric \
	'refused_commands_total{client="bob",kind="class",number="0x[0-9a-f]{4,}"} [1-9][0-9]*'
check "metrics count refused processes" has_metric \
	'client_handshake_failures_total{client="alice",reason="limit"} [1-9][0-9]*'
check "other paths are not found" prints '^HTTP/1.1 404 ' http_get /
check "idle scrapers block nobody" idle_scrapers_block_nobody

reload_with "$ALICE" 'nonsense'
check "a bad file is not loaded" logged 'not reloaded: the old settings'
check "and the old keys still work" is_served bob

reload_with "$(client carol)" "$BOB" "$ALICE"
check "a new key works after a reload" is_served carol
check "running processes go on" runs alice 1
runs carol 0
[[ ! ${UIDS-} ]] || check "and keep their users" same "$UIDS" "$(worker_uids)"

reload_with "$(client carol)" "$BOB"
check "a revoked client is told so" is_told alice 'key has been revoked'
check "and cannot come back" fails_with 'wrong key' as alice true
check "other clients go on" runs bob 1

reload_with "$(client carol)" "$(client bob 'gpus = 1')"
check "a client that loses a GPU which it does not use goes on" runs bob 1

hold carol carol
runs carol 1
kill -STOP "$(pgrep -n -P "$SIM_PID")"
cp carol.key old.key && make_keys new
reload_with "$(printf '[client carol]\nkey-file = new.key')"
check "a worker that ignores its key's change is killed" runs carol 0
check "the old key is refused" fails_with 'wrong key' as old true
check "the new key is served" is_served new

reload_with
check "revoking the last key opens no door" fails_with 'a key is needed' as "" true

restart_with
hold "" keyless
reload_with "$BOB"
check "the first key ends clients that have none" is_told keyless 'only clients with a key'

hold bob draining
kill -TERM "$SIM_PID"
check "SIGTERM waits for a running process" wait_until 10 logged 'waiting up to 60 s for 1 process'
check "it accepts no new one" fails_with 'gpud is stopping' as bob true
check "the running one goes on" runs bob 1
kill "$HOLDER"
check "gpud ends with its last process" ends_cleanly

restart_with "$BOB"
hold bob twice
kill -TERM "$SIM_PID"
wait_until 10 logged 'waiting up to'
kill -TERM "$SIM_PID"
check "a second SIGTERM does not wait" ends_cleanly

restart_with 'drain-time = 1' "$BOB"
hold bob late
kill -TERM "$SIM_PID"
check "the wait ends after drain-time" ends_cleanly
check "the process then loses its GPU" wait_until 10 grep -q 'GPU is lost' late.log
