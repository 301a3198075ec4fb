// SPDX-License-Identifier: MIT
/*
 * The only code that strangers reach. It reads three structs of a fixed size,
 * and spends no process on a peer that has not proved its key.
 */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_GREETING 256
#define GREETING_TIME (5 * TNR_SECOND)
#define MAX_REASON_SIZE 256

#define LOG_PERIOD (10 * TNR_SECOND)
#define LOG_LINES 5

static void leave_greeting(struct tnr_peer *peer)
{
	tnr_loop_cancel(peer->listener->loop, &peer->op);
	TAILQ_REMOVE(&peer->listener->greeting, peer, entry);
	peer->listener->greeting_count--;
}

static void hang_up(struct tnr_peer *peer)
{
	leave_greeting(peer);
	tnr_local_close(&peer->socket, 1);
	free(peer);
}

/* The socket's buffer is all but empty, so it takes the frame at once. */
static void send_frame(const struct tnr_peer *peer, enum tnr_frame_type type,
		       const void *data, size_t size)
{
	struct {
		struct tnr_frame header;
		char data[MAX_REASON_SIZE];
	} frame = { .header = { .size = size, .type = type } };

	memcpy(frame.data, data, size);
	send(peer->socket, &frame, sizeof(frame.header) + ROUND_UP(size, 8),
	     MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void log_rebuff(const struct tnr_peer *peer, enum tnr_rebuff rebuff,
		       const char *reason)
{
	struct tnr_log_limit *limit = &peer->listener->log_limits[rebuff];
	uint64_t now = tnr_now();

	if (now > limit->period_end) {
		limit->period_end = now + LOG_PERIOD;
		limit->lines = 0;
	}
	if (limit->lines == LOG_LINES && !tnr_log_verbose)
		return;
	tnr_log("%s: turned away: %s%s", peer->record.address, reason,
		++limit->lines == LOG_LINES ?
			" (more of these are left out for some seconds)" :
			"");
}

/* Tells the client, the log and the metrics, and frees @peer. */
static void __attribute__((format(printf, 3, 4)))
turn_away(struct tnr_peer *peer, enum tnr_rebuff rebuff, const char *format,
	  ...)
{
	bool denied = rebuff == TNR_REBUFF_NO_KEY ||
		      rebuff == TNR_REBUFF_WRONG_KEY ||
		      rebuff == TNR_REBUFF_NO_SESSION;
	char reason[MAX_REASON_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	if (peer->account)
		peer->account->rebuffs[rebuff]++;
	else
		peer->listener->rebuffs[rebuff]++;
	log_rebuff(peer, rebuff, reason);
	send_frame(peer, denied ? TNR_FRAME_DENIED : TNR_FRAME_FAREWELL, reason,
		   strlen(reason));
	hang_up(peer);
}

/* A reload can pass a user on while its last holder's workers are ending. */
static bool user_is_taken(const struct tnr_peer *peer)
{
	uint32_t uid = peer->account->policy.uid;
	const struct tnr_peer *other;

	TAILQ_FOREACH(other, &peer->listener->working, entry)
		if (uid && other->record.policy.uid == uid &&
		    other->account != peer->account)
			return true;
	return false;
}

/* Turns @peer away and returns false, if a limit forbids one more worker. */
static bool check_limits(struct tnr_peer *peer)
{
	const struct tnr_account *account = peer->account;
	const struct tnr_client_settings *client = account->settings;
	bool host = peer->record.hello.service == TNR_SERVICE_HOST;
	/* Those that hold or await GPUs have limits of their own. */
	uint64_t limit =
		host ? client->max_host_connections + account->holders :
		       client->max_processes;
	/* A drain lets the jobs that have a lease finish, and say so. */
	bool finishes = peer->record.lease || (host && account->leases);

	if ((peer->listener->drain_end && !finishes) ||
	    peer->listener->stopping)
		turn_away(peer, TNR_REBUFF_UNAVAILABLE, TNR_FLEET_DRAINING);
	else if (peer->listener->working_count == TNR_MAX_WORKERS)
		turn_away(peer, TNR_REBUFF_LIMIT,
			  "gpud serves %d processes, which is all that it can",
			  TNR_MAX_WORKERS);
	else if (peer->account->workers[peer->record.hello.service] >= limit)
		turn_away(peer, TNR_REBUFF_LIMIT,
			  "client '%s' is at its limit, %s = %lu", client->name,
			  host ? "max-host-connections" : "max-processes",
			  host ? client->max_host_connections : limit);
	else if (user_is_taken(peer))
		turn_away(peer, TNR_REBUFF_UNAVAILABLE,
			  "the user of client '%s' is still in use; try again",
			  client->name);
	else
		return true;
	return false;
}

/* @key is NULL for plain TCP. */
static void admit(struct tnr_peer *peer, struct tnr_account *account,
		  const struct tnr_key *key,
		  const struct tnr_transcript *transcript)
{
	struct tnr_protection protection = { .keyed = key != NULL };
	const bool only_watches = peer->record.policy.only_watches;
	const char *refusal;
	int error;

	peer->account = account;
	peer->record.policy = account->policy;
	peer->record.policy.only_watches = only_watches;
	refusal = tnr_leases_admit(peer);
	if (!check_limits(peer))
		return;
	if (refusal) {
		turn_away(peer, TNR_REBUFF_UNAVAILABLE, "%s", refusal);
		return;
	}

	if (key) {
		tnr_record_mark_key(&peer->record, key, &peer->record.key_mark);
		tnr_key_derive_psk(key, transcript, &protection.psk);
	}
	tnr_net_tune(peer->socket);
	error = tnr_spawn_worker(peer, &protection);
	tnr_key_wipe(&protection.psk);
	if (error) {
		turn_away(peer, TNR_REBUFF_UNAVAILABLE,
			  "gpud cannot start a worker: %s", strerror(-error));
		return;
	}
	leave_greeting(peer);
	tnr_listener_enrol(peer);
}

static bool is_visit(const struct tnr_hello *hello)
{
	return hello->service >= TNR_VISIT_RESUME &&
	       hello->service <= TNR_VISIT_FLOW && hello->session;
}

static void judge_visit(struct tnr_peer *peer,
			const struct tnr_transcript *transcript)
{
	enum tnr_rebuff rebuff;
	const char *refusal = tnr_visit_serve(peer, transcript, &rebuff);

	/* It is as the visitor wants it. */
	if (refusal && rebuff == TNR_REBUFF_NO_SESSION &&
	    transcript->hello.service == TNR_VISIT_END)
		refusal = NULL;
	if (refusal) {
		turn_away(peer, rebuff, "%s", refusal);
		return;
	}
	if (peer->socket >= 0)
		send_frame(peer, TNR_FRAME_NOTED, "", 0);
	hang_up(peer);
}

static void judge_proofs(struct tnr_peer *peer)
{
	struct tnr_transcript transcript = { .hello = peer->record.hello };
	struct tnr_account *account;
	const struct tnr_key *key;

	memcpy(transcript.challenge, peer->challenge, TNR_NONCE_SIZE);
	memcpy(transcript.nonce, peer->proofs->nonce, TNR_NONCE_SIZE);
	if (is_visit(&transcript.hello)) {
		judge_visit(peer, &transcript);
		return;
	}
	account = tnr_account_by_proof(&peer->listener->accounts, &transcript,
				       peer->proofs, &key);
	if (!account && (key = tnr_leases_identify(peer, &transcript)))
		account = peer->account;
	if (account)
		admit(peer, account, key, &transcript);
	else
		turn_away(
			peer, TNR_REBUFF_WRONG_KEY,
			"wrong key: no [client] section of gpud's configuration has it, and no lease");
}

static void await_bytes(struct tnr_peer *peer)
{
	tnr_loop_poll(peer->listener->loop, &peer->op, peer->socket, POLLIN);
}

static void challenge(struct tnr_peer *peer)
{
	tnr_random(peer->challenge, sizeof(peer->challenge));
	send_frame(peer, TNR_FRAME_CHALLENGE, peer->challenge,
		   sizeof(peer->challenge));
	await_bytes(peer);
}

static void judge_hello(struct tnr_peer *peer)
{
	struct tnr_accounts *accounts = &peer->listener->accounts;
	struct tnr_account *keyless = tnr_account_keyless(accounts);
	const struct tnr_hello *hello = &peer->record.hello;
	bool keyed = hello->flags & TNR_HELLO_KEYED;

	if (is_visit(hello))
		challenge(peer);
	else if (hello->version != TNR_WIRE_VERSION)
		turn_away(
			peer, TNR_REBUFF_VERSION,
			"the client speaks protocol %u, and gpud %u; upgrade %s",
			hello->version, TNR_WIRE_VERSION,
			hello->version < TNR_WIRE_VERSION ? "the client" :
							    "gpud");
	else if (hello->service >= TNR_SERVICES ||
		 hello->flags & ~TNR_HELLO_KEYED)
		turn_away(
			peer, TNR_REBUFF_VERSION,
			"gpud does not know service %u with flags %#x; upgrade gpud",
			hello->service, hello->flags);
	else if (keyed && (accounts->keyed || peer->listener->leases.count))
		challenge(peer);
	else if (keyed)
		turn_away(
			peer, TNR_REBUFF_WRONG_KEY,
			"the client has a key, and gpud has none; add a [client] section to its configuration");
	else if (keyless)
		admit(peer, keyless, NULL, NULL);
	else
		turn_away(
			peer, TNR_REBUFF_NO_KEY,
			"a key is needed, and the client has none; give it one with --key-file");
}

static size_t size_of_proofs(const struct tnr_peer *peer)
{
	return (1 + is_visit(&peer->record.hello)) * sizeof(*peer->proofs);
}

/* Reads no byte past the struct that is due: the rest is the worker's. */
static ssize_t receive(struct tnr_peer *peer)
{
	size_t at = peer->received;

	if (at < sizeof(peer->record.hello))
		return recv(peer->socket, (char *)&peer->record.hello + at,
			    sizeof(peer->record.hello) - at, MSG_DONTWAIT);
	at -= sizeof(peer->record.hello);
	return recv(peer->socket, (char *)peer->proofs + at,
		    size_of_proofs(peer) - at, MSG_DONTWAIT);
}

static void note_hang_up(struct tnr_peer *peer)
{
	if (peer->received) {
		turn_away(peer, TNR_REBUFF_ABORTED,
			  "it hung up during its greeting");
		return;
	}
	/* Health checks do this all day. */
	tnr_debug("%s: hung up without a word", peer->record.address);
	hang_up(peer);
}

static void read_greeting(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_peer *peer = container_of(op, struct tnr_peer, op);
	ssize_t size = receive(peer);

	if (size < 0 && errno == EAGAIN) {
		await_bytes(peer);
		return;
	}
	if (size <= 0) {
		note_hang_up(peer);
		return;
	}

	peer->received += size;
	if (peer->received >= sizeof(peer->record.hello.magic) &&
	    peer->record.hello.magic != TNR_WIRE_MAGIC)
		turn_away(peer, TNR_REBUFF_GARBAGE, "it is no tnr_vgpu client");
	else if (peer->received == sizeof(peer->record.hello))
		judge_hello(peer);
	else if (peer->received ==
		 sizeof(peer->record.hello) + size_of_proofs(peer))
		judge_proofs(peer);
	else
		await_bytes(peer);
}

void tnr_greeting_begin(struct tnr_listener *listener, int socket,
			const struct sockaddr_storage *address)
{
	struct tnr_peer *peer;

	/* A real client greets at once, so the oldest is the least likely. */
	if (listener->greeting_count == MAX_GREETING)
		turn_away(TAILQ_FIRST(&listener->greeting), TNR_REBUFF_CROWDED,
			  "too many connections wait to greet");

	peer = tnr_zalloc(sizeof(*peer));
	peer->listener = listener;
	peer->socket = socket;
	peer->deadline = tnr_now() + GREETING_TIME;
	peer->op.done = read_greeting;
	tnr_net_format(address, peer->record.address);
	TAILQ_INSERT_TAIL(&listener->greeting, peer, entry);
	listener->greeting_count++;
	read_greeting(&peer->op, 0);
}

void tnr_greeting_expire(struct tnr_listener *listener)
{
	struct tnr_peer *oldest;

	while ((oldest = TAILQ_FIRST(&listener->greeting)) &&
	       oldest->deadline < tnr_now())
		turn_away(oldest, TNR_REBUFF_SILENT,
			  "it did not greet in time");
}

void tnr_greeting_end_all(struct tnr_listener *listener)
{
	struct tnr_peer *peer;

	while ((peer = TAILQ_FIRST(&listener->greeting)))
		turn_away(peer, TNR_REBUFF_UNAVAILABLE, TNR_FLEET_DRAINING);
}
