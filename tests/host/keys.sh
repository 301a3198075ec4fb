#!/bin/bash
# SPDX-License-Identifier: MIT
# Who gets in at gpud's door, and what can be seen or changed on the wire.
. "$(dirname "$0")/gpud/lib.sh"

redirected_key_is_private() {
	(umask 022 && "$TNR_BIN/tnr-vgpu" keygen >redirected.key) &&
		same 600 "$(stat -c %a redirected.key)"
}

# refused KEY REGEX: the client and gpud's log both say why.
refused() {
	fails_with "gpud says: $2" as "$1" true && logged "turned away: $2"
}

# through PEER-ARGUMENT... -- COMMAND...: COMMAND has that peer for its server.
through() {
	local arguments=()

	while [[ $1 != -- ]]; do
		arguments+=("$1")
		shift
	done
	start_peer "peer$((++peers))" "${arguments[@]}"
	TNR_SERVER=$PEER_SERVER "${@:2}"
}

# wire_shows KEY COUNT: a relay sees the GPU's name (1) or not (0), and no key.
wire_shows() {
	local hex

	through relay "$SIM_PORT" wire -- is_served "$1" || return
	hex=$(od -An -v -tx1 wire | tr -d ' \n')
	[[ $hex != *"$(<alice.key)"* ]] && ! grep -aqf alice.key wire || return
	same "$2" "$(grep -aom 1 'Simulated GPU' wire | sort -u | wc -l)"
}

open_files() {
	find "/proc/$SIM_PID/fd" -mindepth 1 | wc -l
}

heap_kilobytes() {
	awk '$1 == "RssAnon:" { print $2 }' "/proc/$SIM_PID/status"
}

has_no_worker() {
	! pgrep -P "$SIM_PID" >/dev/null
}

storm_leaves_nothing() {
	local files=0 heap storm

	wait_until 10 has_no_worker || return
	# Only root can look into a process that guards keys.
	((EUID)) || files=$(open_files)
	heap=$(heap_kilobytes)

	"$PEER" storm "$SIM_PORT" &
	storm=$!
	is_served alice && wait "$storm" && wait_until 10 has_no_worker || return
	((EUID)) || same "$files" "$(open_files)" || return
	note "the heap went from $heap to $(heap_kilobytes) kB"
	(($(heap_kilobytes) < heap + 512))
}

preload_hides_openssl() {
	local library=$TNR_BIN/libtnr-preload.so

	! readelf --wide --dynamic --dyn-syms "$library" |
		grep -E 'libssl|libcrypto|SSL_|EVP_|CRYPTO_|BIO_'
}

make_keys alice stranger
check "keygen writes 64 hex digits" prints '^[0-9a-f]{64}$' cat alice.key
check "keygen makes a private file" same 600 "$(stat -c %a alice.key)"
check "keygen makes a redirection private" redirected_key_is_private
check "keygen never repeats itself" exits_with 1 cmp -s alice.key stranger.key
check "keygen overwrites nothing" fails_with 'alice.key exists' \
	"$TNR_BIN/tnr-vgpu" keygen alice.key

restart_with
check "without keys, a client needs none" is_served ""
check "without keys, the wire is plain" wire_shows "" 1
check "a client with a key does not settle for plain" \
	refused alice 'the client has a key, and gpud has none'

restart_with "$(client alice)"
check "the right key is served" is_served alice
check "a wrong key is refused" refused stranger 'wrong key'
check "no key is refused" refused "" 'a key is needed'
check "with a key, the wire shows nothing" wire_shows alice 0

install -m 644 alice.key open.key
install -m 600 <(printf '\xef\xbb\xbf %s\r\n' "$(tr a-f A-F <alice.key)") typed.key
install -m 600 <(cut -c 2- alice.key) short.key
check "a key that others can read is refused" fails_with 'open.key: .*chmod 600' as open true
check "a key saved by another editor works" is_served typed
check "a key that is cut short is refused" fails_with 'short.key: .*64 hex digits' as short true
check "a missing key file is named" fails_with 'absent.key: No such file' as absent true

check "the proof is as the header specifies" prints '^tls$' "$PEER" prove "$SIM_PORT" alice.key
check "a proof without TLS gets nothing" wait_until 10 has_metric \
	'client_handshake_failures_total{client="alice",reason="tls"} 1'
check "a proof covers the hello" prints '^denied$' "$PEER" prove "$SIM_PORT" alice.key hello
check "a proof cannot be replayed" prints '^denied$' "$PEER" prove "$SIM_PORT" alice.key replay

check "an older client is told to upgrade" prints \
	'^farewell: the client speaks protocol 1, and gpud 4; upgrade the client$' "$PEER" speak "$SIM_PORT" 1
check "a newer client is told to upgrade gpud" prints \
	'^farewell: the client speaks protocol 5, and gpud 4; upgrade gpud$' "$PEER" speak "$SIM_PORT" 5

# These offsets lie past the handshake and the welcome.
check "a changed request ends the connection" through relay "$SIM_PORT" wire 3000 -1 -- \
	prints 'pauses .* closed the connection' as alice nvidia-smi -L
check "gpud says why" logged 'encrypted data was changed'
check "a changed reply ends the connection" through relay "$SIM_PORT" wire -1 3000 -- \
	prints 'pauses .* encrypted data was changed' as alice nvidia-smi -L

check "a server that skips the key is not trusted" through impostor plain -- \
	fails_with 'without asking for the key' as alice true
check "nor is one that only pretends to have it" through impostor bluff -- \
	fails_with 'does not have the key' as alice true
check "a server's text stays on its line" through impostor rude -- \
	fails_with '^tnr-vgpu: gpud says: \?\[2Jgo away\?tnr-vgpu: forged line$' as alice true
check "the log holds no key" exits_with 1 grep -qif alice.key "$SIM_LOG"

restart_with "$(client alice)"
is_served alice
check "600 bad handshakes leave nothing behind" storm_leaves_nothing
check "a client is served afterwards" is_served alice
check "none of them got a worker" has_metric 'processes_started_total{client="alice",service="gpu"} 3'
check "they are counted" has_metric 'handshake_failures_total{reason="version"} 50'
check "they do not flood the log" test "$(wc -l <"$SIM_LOG")" -lt 100
check "their text stays out of the log" exits_with 1 logged forged

check "the preload library hides its OpenSSL" preload_hides_openssl
check "and works beside the application's own" prints '^both work$' as alice python3 -c '
import os, ssl
ssl.create_default_context()
os.open("/dev/nvidiactl", os.O_RDWR)
ssl.RAND_bytes(8)
print("both work")'
check "TLS needs nothing that the sandbox forbids" exits_with 1 logged 'sandbox refused'
