// SPDX-License-Identifier: MIT
/* TLS between two ends in one process: by itself, and under a link. */
#include "lib/link/tls.h"
#include "lib/link/link.h"

#include <check.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#define HAS_ASAN true
#else
#define HAS_ASAN false
#endif

#define RECORD_OVERHEAD 22
#define PATIENCE (20 * TNR_SECOND)

static const struct tnr_key psk = { { 1 } }, other_psk = { { 2 } };
static const char secret[] = "the weights of the model";

struct pair {
	struct tnr_tls *client, *server;
	uint8_t plaintext[32768];
};

static ssize_t open_bytes(struct pair *pair, struct tnr_tls *to,
			  const uint8_t *data, size_t size)
{
	return tnr_tls_open(to, (struct tnr_reader){ data, size },
			    pair->plaintext, sizeof(pair->plaintext));
}

static ssize_t carry(struct pair *pair, struct tnr_tls *from,
		     struct tnr_tls *to)
{
	struct tnr_buffer *wire = tnr_tls_output(from);
	ssize_t result = open_bytes(pair, to, wire->data, wire->size);

	wire->size = 0;
	return result;
}

static ssize_t connect_pair(struct pair *pair, const struct tnr_key *server_psk)
{
	pair->client = tnr_tls_create(TNR_TLS_CLIENT, &psk);
	pair->server = tnr_tls_create(TNR_TLS_SERVER, server_psk);
	return carry(pair, pair->server, pair->client)	       ?:
		       carry(pair, pair->client, pair->server) ?:
		       carry(pair, pair->server, pair->client) ?:
		       carry(pair, pair->client, pair->server);
}

static void free_pair(struct pair *pair)
{
	tnr_tls_destroy(pair->client);
	tnr_tls_destroy(pair->server);
}

START_TEST(data_arrives_and_is_hidden)
{
	struct tnr_buffer *wire;
	struct pair pair;

	ck_assert_int_eq(connect_pair(&pair, &psk), 0);
	ck_assert(tnr_tls_established(pair.server));
	ck_assert_int_eq(tnr_tls_seal(pair.client, secret, sizeof(secret)), 0);

	wire = tnr_tls_output(pair.client);
	ck_assert_ptr_null(memmem(wire->data, wire->size, "weights", 7));
	for (size_t i = 0; i < wire->size - 1; i++)
		ck_assert_int_eq(
			open_bytes(&pair, pair.server, wire->data + i, 1), 0);
	ck_assert_int_eq(open_bytes(&pair, pair.server,
				    wire->data + wire->size - 1, 1),
			 sizeof(secret));
	ck_assert_mem_eq(pair.plaintext, secret, sizeof(secret));
	free_pair(&pair);
}
END_TEST

START_TEST(another_key_is_rejected)
{
	struct pair pair;

	ck_assert_int_eq(connect_pair(&pair, &other_psk), -EKEYREJECTED);
	ck_assert_int_eq(carry(&pair, pair.server, pair.client), -EKEYREJECTED);
	ck_assert(!tnr_tls_established(pair.client));
	ck_assert(!tnr_tls_established(pair.server));
	free_pair(&pair);
}
END_TEST

/* A longer length is no error yet: the rest of the record might still come. */
START_TEST(a_changed_byte_yields_no_data)
{
	struct pair pair;

	connect_pair(&pair, &psk);
	tnr_tls_seal(pair.client, secret, sizeof(secret));
	tnr_tls_output(pair.client)->data[_i] ^= 1;
	ck_assert_int_eq(carry(&pair, pair.client, pair.server),
			 _i == 3 || _i == 4 ? 0 : -EBADMSG);
	free_pair(&pair);
}
END_TEST

START_TEST(a_record_cannot_be_replayed)
{
	struct tnr_buffer *wire;
	struct pair pair;

	connect_pair(&pair, &psk);
	tnr_tls_seal(pair.client, secret, sizeof(secret));
	wire = tnr_tls_output(pair.client);
	ck_assert_int_eq(open_bytes(&pair, pair.server, wire->data, wire->size),
			 sizeof(secret));
	ck_assert_int_eq(carry(&pair, pair.client, pair.server), -EBADMSG);
	free_pair(&pair);
}
END_TEST

START_TEST(a_long_connection_changes_its_key)
{
	unsigned int updates = 0, delivered = 0, count = (1U << 20) + 10;
	struct pair pair;

	connect_pair(&pair, &psk);
	for (unsigned int i = 0; i < count; i++) {
		tnr_tls_seal(pair.client, secret, 1);
		updates += tnr_tls_output(pair.client)->size >
			   1 + RECORD_OVERHEAD;
		delivered += carry(&pair, pair.client, pair.server) == 1;
	}
	ck_assert_uint_eq(updates, 1);
	ck_assert_uint_eq(delivered, count);
	free_pair(&pair);
}
END_TEST

static void *shake_hands_until(void *stop)
{
	struct pair pair;

	while (!*(atomic_bool *)stop) {
		connect_pair(&pair, &psk);
		free_pair(&pair);
	}
	return NULL;
}

START_TEST(a_child_forked_during_a_handshake_can_connect)
{
	atomic_bool stop = false;
	pthread_t thread;
	struct pair pair;
	int status;

	connect_pair(&pair, &psk);
	free_pair(&pair);
	pthread_create(&thread, NULL, shake_hands_until, &stop);
	for (int i = 0; i < 50; i++) {
		pid_t child = fork();

		if (!child)
			_exit(connect_pair(&pair, &psk) ||
			      !tnr_tls_established(pair.server));
		ck_assert_int_eq(waitpid(child, &status, 0), child);
		ck_assert_int_eq(status, 0);
	}
	stop = true;
	pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_proof_covers_its_whole_transcript)
{
	struct tnr_transcript transcript = { .hello.pid = 7 };
	struct tnr_proof proof;
	struct tnr_key derived;

	tnr_key_prove(&psk, &transcript, &proof);
	tnr_key_derive_psk(&psk, &transcript, &derived);
	ck_assert_mem_ne(proof.mac, derived.bytes, TNR_KEY_SIZE);
	ck_assert(tnr_key_verify(&psk, &transcript, &proof));
	ck_assert(!tnr_key_verify(&other_psk, &transcript, &proof));

	for (size_t i = 0; i < sizeof(transcript); i++) {
		((uint8_t *)&transcript)[i] ^= 1;
		ck_assert(!tnr_key_verify(&psk, &transcript, &proof));
		((uint8_t *)&transcript)[i] ^= 1;
	}
}
END_TEST

static void close_link(struct tnr_link *link)
{
	tnr_link_destroy(link);
	tnr_loop_destroy(link->loop);
}

static uint32_t await_frame(struct tnr_link *link, struct tnr_reader *frame)
{
	uint32_t type;

	while (!(type = tnr_link_next(link, frame)) && !link->error) {
		tnr_link_flush(link);
		tnr_loop_run(link->loop, PATIENCE);
	}
	return type;
}

START_TEST(a_frame_slipped_in_before_tls_is_not_delivered)
{
	const struct tnr_frame clear[] = { { .type = TNR_FRAME_START_TLS },
					   { .type = TNR_FRAME_WELCOME } };
	struct tnr_reader frame;
	struct tnr_link link;
	int fds[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	ck_assert_int_eq(write(fds[1], clear, sizeof(clear)), sizeof(clear));
	tnr_link_init(&link, tnr_loop_create(), fds[0]);
	ck_assert_uint_eq(await_frame(&link, &frame), TNR_FRAME_START_TLS);

	tnr_link_secure(&link, tnr_tls_create(TNR_TLS_CLIENT, &psk),
			tnr_now() + PATIENCE);
	ck_assert_int_eq(link.error, -EPROTO);
	ck_assert_uint_eq(tnr_link_next(&link, &frame), 0);
	close_link(&link);
	close(fds[1]);
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("tls");
	TCase *cases = tcase_create("tls");
	SRunner *runner = srunner_create(suite);
	int failed;

	tcase_set_timeout(cases, 120);
	tcase_add_test(cases, data_arrives_and_is_hidden);
	tcase_add_test(cases, another_key_is_rejected);
	tcase_add_loop_test(cases, a_changed_byte_yields_no_data, 0,
			    sizeof(secret) + RECORD_OVERHEAD);
	tcase_add_test(cases, a_record_cannot_be_replayed);
	tcase_add_test(cases, a_long_connection_changes_its_key);
	/* A child of gcc 12's ASan can inherit its allocator locked. */
	if (!HAS_ASAN)
		tcase_add_test(cases,
			       a_child_forked_during_a_handshake_can_connect);
	tcase_add_test(cases, a_proof_covers_its_whole_transcript);
	tcase_add_test(cases, a_frame_slipped_in_before_tls_is_not_delivered);
	suite_add_tcase(suite, cases);

	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
