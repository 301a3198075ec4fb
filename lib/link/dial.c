// SPDX-License-Identifier: MIT
#include "lib/link/dial.h"
#include "lib/base/log.h"
#include "lib/io/pace.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>

#define DIAL_TIME (10 * TNR_SECOND)
/* As long as gpud waits for a greeting. */
#define VISIT_TIME (5 * TNR_SECOND)
/* For greetings that are cut short. What does so every time is no gpud. */
#define DIAL_TRIES 8
#define FIRST_PAUSE (10 * TNR_MS)
#define LONGEST_PAUSE TNR_SECOND
#define MAX_FAREWELL 512

struct dial {
	struct tnr_link *link;
	struct tnr_loop *loop;
	const struct tnr_pass *pass;
	const struct tnr_key *key;
	uint64_t deadline;
	struct tnr_transcript transcript;
	char *why;
};

#define fail(dial, error, ...) \
	(snprintf((dial)->why, TNR_REASON_SIZE, __VA_ARGS__), error)

void tnr_pass_init(struct tnr_pass *pass, const char *server,
		   const char *key_file)
{
	*pass = (struct tnr_pass){ .service = TNR_SERVICE_HOST };
	snprintf(pass->server, sizeof(pass->server), "%s", server);
	snprintf(pass->key_file, sizeof(pass->key_file), "%s", key_file ?: "");
}

void tnr_pass_wipe(struct tnr_pass *pass)
{
	tnr_key_wipe(&pass->key);
	explicit_bzero(&pass->welcome, sizeof(pass->welcome));
}

uint64_t tnr_dial_pause(unsigned int failures)
{
	return tnr_min(FIRST_PAUSE << tnr_min(failures, 16), LONGEST_PAUSE);
}

void tnr_dial_log_farewell(const struct tnr_reader *frame)
{
	tnr_log("gpud says: %.*s", (int)tnr_min(frame->left, MAX_FAREWELL),
		frame->next);
}

static struct tnr_hello make_hello(const struct tnr_pass *pass)
{
	char boot_id[sizeof("01234567-89ab-cdef-0123-456789abcdef")];
	struct tnr_hello hello = {
		.magic = TNR_WIRE_MAGIC,
		.version = TNR_WIRE_VERSION,
		.version_again = TNR_WIRE_VERSION,
		.pid = pass->pid,
		.pid_namespace = pass->pid_namespace,
		.service = pass->service,
		.flags = *pass->key_file ? TNR_HELLO_KEYED : 0,
	};

	tnr_read_file("/proc/sys/kernel/random/boot_id", boot_id,
		      sizeof(boot_id));
	OPENSSL_hexstr2buf_ex(hello.boot_id, sizeof(hello.boot_id), NULL,
			      boot_id, '-');
	return hello;
}

static int report_stranger(const struct dial *dial)
{
	return fail(dial, -EPROTO, "%s does not answer as tnr-gpud does",
		    dial->pass->server);
}

static int report_link_failure(const struct dial *dial)
{
	int error = dial->link->error;

	if (error == -EPROTO)
		return report_stranger(dial);
	return fail(dial, error, "no greeting from %s: %s", dial->pass->server,
		    tnr_link_failure(dial->link));
}

/* Returns 0 if the next frame has the @wanted type. */
static int expect(const struct dial *dial, enum tnr_frame_type wanted,
		  struct tnr_reader *frame)
{
	uint32_t type;

	while (!(type = tnr_link_next(dial->link, frame)) && !dial->link->error)
		tnr_link_wait(dial->link, dial->deadline);
	if (type == wanted)
		return 0;
	if (type == TNR_FRAME_FAREWELL || type == TNR_FRAME_DENIED)
		return fail(dial,
			    type == TNR_FRAME_DENIED ? -EACCES : -ECONNREFUSED,
			    "gpud says: %.*s",
			    (int)tnr_min(frame->left, MAX_FAREWELL),
			    frame->next);
	if (type == TNR_FRAME_WELCOME)
		return fail(
			dial, -EACCES,
			"%s answers without asking for the key, and so is not trusted",
			dial->pass->server);
	return type ? report_stranger(dial) : report_link_failure(dial);
}

static void put_proof(const struct dial *dial, const struct tnr_key *key)
{
	struct tnr_proof proof = { 0 };

	memcpy(proof.nonce, dial->transcript.nonce, sizeof(proof.nonce));
	if (key)
		tnr_key_prove(key, &dial->transcript, &proof);
	tnr_buffer_put(&dial->link->out, &proof, sizeof(proof));
}

static int prove(struct dial *dial)
{
	struct tnr_transcript *transcript = &dial->transcript;
	struct tnr_reader frame;
	int error = expect(dial, TNR_FRAME_CHALLENGE, &frame);

	if (error)
		return error;
	if (frame.left != sizeof(transcript->challenge))
		return report_stranger(dial);
	memcpy(transcript->challenge, frame.next, frame.left);
	tnr_random(transcript->nonce, sizeof(transcript->nonce));

	put_proof(dial, dial->key);
	if (transcript->hello.session)
		put_proof(dial, (const void *)dial->pass->welcome.secret);
	return 0;
}

static int start_tls(struct dial *dial)
{
	struct tnr_reader frame;
	struct tnr_tls *tls;
	struct tnr_key psk;
	int error = expect(dial, TNR_FRAME_START_TLS, &frame);

	if (error)
		return error;
	tnr_key_derive_psk(dial->key, &dial->transcript, &psk);
	tls = tnr_tls_create(TNR_TLS_CLIENT, &psk);
	tnr_key_wipe(&psk);
	if (!tls)
		return fail(dial, -EIO, "TLS is not available");

	tnr_link_secure(dial->link, tls, dial->deadline);
	return tnr_tls_established(tls) ? 0 : report_link_failure(dial);
}

/* On success dial->link is set up, and @frame is the @answer that it has had. */
static int greet(struct dial *dial, enum tnr_frame_type answer,
		 struct tnr_reader *frame)
{
	const struct tnr_hello *hello = &dial->transcript.hello;
	int error = 0,
	    fd = tnr_net_connect(dial->pass->server, dial->deadline, dial->why);

	if (fd < 0)
		return fd == -EACCES ? -EPERM : fd;
	tnr_link_init(dial->link, dial->loop, fd);
	tnr_buffer_put(&dial->link->out, hello, sizeof(*hello));
	if (dial->key || hello->session)
		error = prove(dial);
	if (!error && dial->key && answer != TNR_FRAME_NOTED)
		error = start_tls(dial);
	if (!error)
		error = expect(dial, answer, frame);
	if (error)
		tnr_link_destroy(dial->link);
	return error;
}

int tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
	     struct tnr_pass *pass, struct tnr_machine *machine,
	     char why[TNR_REASON_SIZE])
{
	struct dial dial = { link,
			     loop,
			     pass,
			     .key = *pass->key_file ? &pass->key : NULL,
			     .deadline = tnr_now() + DIAL_TIME,
			     .transcript.hello = make_hello(pass),
			     .why = why };
	const char *wrong =
		dial.key ? tnr_key_read(&pass->key, pass->key_file) : NULL;
	const struct tnr_wire_welcome *welcome;
	struct tnr_reader frame;
	int error, tries = 0;

	if (wrong)
		return fail(&dial, -EACCES, "cannot use key file %.400s: %s",
			    pass->key_file, wrong);
	do
		error = greet(&dial, TNR_FRAME_WELCOME, &frame);
	while ((error == -ECONNRESET || error == -ESHUTDOWN ||
		error == -EPIPE) &&
	       ++tries < DIAL_TRIES);
	if (error)
		return error == -EKEYREJECTED ? -EACCES : error;

	welcome = tnr_reader_get(&frame, struct tnr_wire_welcome);
	if (!welcome || tnr_machine_decode(machine, &frame)) {
		tnr_machine_clear(machine);
		tnr_link_destroy(link);
		return report_stranger(&dial);
	}
	pass->welcome = *welcome;
	return 0;
}

static int visit_with(struct dial *dial, const struct tnr_key *key,
		      struct tnr_link *link)
{
	const struct tnr_wire_position *resumed;
	struct tnr_reader frame;
	int error;

	dial->key = key;
	dial->deadline = tnr_now() + VISIT_TIME;
	error = greet(dial, link ? TNR_FRAME_RESUMED : TNR_FRAME_NOTED, &frame);
	if (error)
		return error;
	resumed = tnr_reader_get(&frame, struct tnr_wire_position);
	if (link && resumed)
		return tnr_link_plug(link, dial->link, resumed->bytes) ?
			       0 :
			       report_stranger(dial);
	tnr_link_destroy(dial->link);
	return link ? report_stranger(dial) : 0;
}

int tnr_dial_visit(struct tnr_link *link, struct tnr_loop *loop,
		   struct tnr_pass *pass, enum tnr_visit visit,
		   char why[TNR_REASON_SIZE])
{
	struct tnr_link greeter;
	struct dial dial = { &greeter, loop, pass,
			     .transcript.hello = make_hello(pass), .why = why };
	struct tnr_hello *hello = &dial.transcript.hello;
	int error = -EACCES;
	struct tnr_key fresh;

	hello->service = visit;
	hello->session = pass->welcome.session;
	hello->position = link ? tnr_link_position(link) : 0;

	/* A new key in the file comes first, but gpud may not have it yet. */
	if (*pass->key_file && !tnr_key_read(&fresh, pass->key_file) &&
	    !tnr_key_equal(&fresh, &pass->key)) {
		error = visit_with(&dial, &fresh, link);
		if (!error)
			pass->key = fresh;
	}
	tnr_key_wipe(&fresh);
	if (error == -EACCES)
		error = visit_with(&dial, *pass->key_file ? &pass->key : NULL,
				   link);
	return error;
}

static int dial_flow(void *context, struct tnr_tls **tls)
{
	const struct tnr_pass *pass = context;
	char why[TNR_REASON_SIZE];
	struct tnr_link greeter;
	struct dial dial = { &greeter,
			     tnr_loop_create(),
			     pass,
			     .key = *pass->key_file ? &pass->key : NULL,
			     .deadline = tnr_now() + VISIT_TIME,
			     .transcript.hello = make_hello(pass),
			     .why = why };
	struct tnr_reader frame;
	int fd;

	dial.transcript.hello.service = TNR_VISIT_FLOW;
	dial.transcript.hello.session = pass->welcome.session;
	fd = greet(&dial, TNR_FRAME_JOINED, &frame);
	if (fd) {
		tnr_debug("no flow: %s", why);
	} else {
		fd = tnr_link_give_up(&greeter, tls);
		tnr_net_keep_alive(fd);
	}
	tnr_loop_destroy(dial.loop);
	return fd;
}

void tnr_dial_flows_if_due(struct tnr_link *link, const struct tnr_pass *pass)
{
	struct tnr_flows *flows;
	unsigned int count;

	if (link->fd < 0 ||
	    link->bytes_sent + link->bytes_received < link->flows_at)
		return;
	link->flows_at = UINT64_MAX;
	count = tnr_pace_flows();
	flows = count ? tnr_link_flows(link) : NULL;
	while (flows && count--)
		tnr_flows_dial(flows, dial_flow, (void *)pass);
}
