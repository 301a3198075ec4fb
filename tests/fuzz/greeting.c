// SPDX-License-Identifier: MIT
/*
 * Fuzzes the listener's greeting, beside one running session. The input is a byte
 * of choices, a hello and two proofs. The choices make each proof a right one.
 * No order may reach the worker unless both are.
 */
#include "gpud/listener/listener.h"
#include "tests/fuzz/require.h"

#include <errno.h>
#include <unistd.h>

#define RIGHT_KEY 1
#define RIGHT_SECRET 2
#define RIGHT_START 4
#define IN_PIECES 8
#define SESSION 1

struct input {
	uint8_t choices;
	struct tnr_hello hello;
	struct tnr_proof proofs[2];
};

static struct tnr_client_settings client = { .name = "test",
					     .key_files.count = 1,
					     .keys = { { { 1 } } },
					     .max_processes = 2,
					     .max_host_connections = 2 };
static struct tnr_listener listener;
static struct tnr_peer worker;
static struct input input;

int __wrap_tnr_loop_use_uring(struct tnr_loop *loop tnr_unused)
{
	return -ENOSYS;
}

int __wrap_tnr_spawn_worker(struct tnr_peer *peer tnr_unused,
			    const struct tnr_protection *protection)
{
	REQUIRE(input.choices & RIGHT_KEY && protection->keyed);
	return -EAGAIN;
}

int __wrap_tnr_worker_order(const struct tnr_peer *peer,
			    const struct tnr_order *order tnr_unused,
			    int fd tnr_unused)
{
	REQUIRE(peer == &worker && input.choices & RIGHT_KEY &&
		input.choices & RIGHT_SECRET);
	return 0;
}

void __wrap_tnr_worker_dismiss(struct tnr_peer *peer,
			       const char *reason tnr_unused)
{
	__wrap_tnr_worker_order(peer, NULL, -1);
}

static void set_up(void)
{
	listener.loop = tnr_loop_create();
	TAILQ_INIT(&listener.greeting);
	TAILQ_INIT(&listener.working);
	TAILQ_INIT(&listener.adopting);
	TAILQ_INIT(&listener.accounts.list);
	listener.accounts.keyed = true;
	worker = (struct tnr_peer){
		.listener = &listener,
		.account = tnr_account_named(&listener.accounts, client.name),
		.record = { .hello.flags = TNR_HELLO_KEYED,
			    .welcome = { .session = SESSION,
					 .secret = { 2 } } },
		.socket = -1,
		.deadline = TNR_FOREVER,
	};
	worker.account->settings = &client;
	TAILQ_INSERT_TAIL(&listener.working, &worker, entry);
}

static void feed(int socket, const void *bytes, size_t size)
{
	const size_t step = input.choices & IN_PIECES ? 1 + input.choices / 16 :
							size;

	for (size_t at = 0; at < size; at += step) {
		send(socket, (const char *)bytes + at, tnr_min(step, size - at),
		     MSG_NOSIGNAL);
		tnr_loop_run(listener.loop, 0);
	}
}

static void prove(int socket)
{
	struct tnr_transcript transcript = { .hello = input.hello };
	struct tnr_frame frame;

	recv(socket, &frame, sizeof(frame), MSG_DONTWAIT);
	recv(socket, transcript.challenge, TNR_NONCE_SIZE, MSG_DONTWAIT);
	memcpy(transcript.nonce, input.proofs->nonce, TNR_NONCE_SIZE);
	if (input.choices & RIGHT_KEY)
		tnr_key_prove(client.keys, &transcript, &input.proofs[0]);
	if (input.choices & RIGHT_SECRET)
		tnr_key_prove((const void *)worker.record.welcome.secret,
			      &transcript, &input.proofs[1]);
	feed(socket, input.proofs, sizeof(input.proofs));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int pair[2];

	if (!listener.loop)
		set_up();
	memset(&input, 0, sizeof(input));
	memcpy(&input, data, tnr_min(size, sizeof(input)));
	if (input.choices & RIGHT_START) {
		input.hello.magic = TNR_WIRE_MAGIC;
		input.hello.version ^= TNR_WIRE_VERSION;
		input.hello.session ^= SESSION;
		input.hello.flags ^= TNR_HELLO_KEYED;
		input.hello.service ^= TNR_VISIT_RESUME;
	}
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	tnr_greeting_begin(&listener, pair[0], &(struct sockaddr_storage){ 0 });
	feed(pair[1], &input.hello, sizeof(input.hello));
	prove(pair[1]);
	close(pair[1]);
	while (listener.greeting_count)
		tnr_loop_run(listener.loop, 0);
	return 0;
}
