// SPDX-License-Identifier: MIT
#include "lib/link/dial.h"
#include "lib/link/key.h"
#include "lib/base/log.h"
#include "lib/io/net.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <openssl/crypto.h>

#define DIAL_TIME (10 * TNR_SECOND)

struct dial {
	struct tnr_link *link;
	const char *server;
	uint64_t deadline;
	struct tnr_key key;
	struct tnr_transcript transcript;
};

static void read_boot_id(uint8_t id[16])
{
	char text[sizeof("01234567-89ab-cdef-0123-456789abcdef")];

	tnr_read_file("/proc/sys/kernel/random/boot_id", text, sizeof(text));
	OPENSSL_hexstr2buf_ex(id, 16, NULL, text, '-');
}

void tnr_dial_log_farewell(const struct tnr_reader *frame)
{
	tnr_log("gpud says: %.*s", (int)tnr_min(frame->left, 512), frame->next);
}

static struct tnr_hello make_hello(const struct tnr_dial_options *options)
{
	struct tnr_hello hello = {
		.magic = TNR_WIRE_MAGIC,
		.version = TNR_WIRE_VERSION,
		.version_again = TNR_WIRE_VERSION,
		.pid = options->pid,
		.pid_namespace = options->pid_namespace,
		.service = options->service,
		.flags = options->key_file ? TNR_HELLO_KEYED : 0,
	};

	read_boot_id(hello.boot_id);
	return hello;
}

static int report_stranger(const struct dial *dial)
{
	tnr_log("%s does not answer as tnr-gpud does", dial->server);
	return -EPROTO;
}

static int report_link_failure(const struct dial *dial)
{
	int error = dial->link->error;

	if (error == -EPROTO)
		return report_stranger(dial);
	tnr_log("no greeting from %s: %s", dial->server,
		tnr_link_failure(dial->link));
	return error == -EKEYREJECTED ? -EACCES : error;
}

/* Returns 0 if the next frame has the @wanted type, and otherwise logs why not. */
static int expect(const struct dial *dial, enum tnr_frame_type wanted,
		  struct tnr_reader *frame)
{
	uint32_t type;

	while (!(type = tnr_link_next(dial->link, frame)) && !dial->link->error)
		tnr_link_wait(dial->link, dial->deadline);
	if (type == wanted)
		return 0;
	if (type == TNR_FRAME_FAREWELL || type == TNR_FRAME_DENIED) {
		tnr_dial_log_farewell(frame);
		return type == TNR_FRAME_DENIED ? -EACCES : -ECONNREFUSED;
	}
	if (type == TNR_FRAME_WELCOME) {
		tnr_log("%s answers without asking for the key, and so is not trusted",
			dial->server);
		return -EACCES;
	}
	return type ? report_stranger(dial) : report_link_failure(dial);
}

static int prove_key(struct dial *dial)
{
	struct tnr_transcript *transcript = &dial->transcript;
	struct tnr_reader frame;
	struct tnr_proof proof;
	int error = expect(dial, TNR_FRAME_CHALLENGE, &frame);

	if (error)
		return error;
	if (frame.left != sizeof(transcript->challenge))
		return report_stranger(dial);
	memcpy(transcript->challenge, frame.next, frame.left);
	tnr_random(transcript->nonce, sizeof(transcript->nonce));

	tnr_key_prove(&dial->key, transcript, &proof);
	tnr_buffer_put(&dial->link->out, &proof, sizeof(proof));
	return expect(dial, TNR_FRAME_START_TLS, &frame);
}

static int start_tls(struct dial *dial)
{
	struct tnr_tls *tls;
	struct tnr_key psk;

	tnr_key_derive_psk(&dial->key, &dial->transcript, &psk);
	tls = tnr_tls_create(TNR_TLS_CLIENT, &psk);
	tnr_key_wipe(&psk);
	if (!tls)
		return -EIO;

	tnr_link_secure(dial->link, tls, dial->deadline);
	return dial->link->error ? report_link_failure(dial) : 0;
}

static int greet(struct dial *dial, struct tnr_wire_welcome *welcome,
		 struct tnr_machine *machine)
{
	const struct tnr_hello *hello = &dial->transcript.hello;
	const struct tnr_wire_welcome *wire;
	struct tnr_reader frame;
	int error = 0;

	tnr_buffer_put(&dial->link->out, hello, sizeof(*hello));
	if (hello->flags & TNR_HELLO_KEYED)
		error = prove_key(dial) ?: start_tls(dial);
	if (!error)
		error = expect(dial, TNR_FRAME_WELCOME, &frame);
	if (error)
		return error;

	wire = tnr_reader_get(&frame, struct tnr_wire_welcome);
	if (!wire || tnr_machine_decode(machine, &frame)) {
		tnr_machine_clear(machine);
		return report_stranger(dial);
	}
	*welcome = *wire;
	return 0;
}

int tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
	     const struct tnr_dial_options *options,
	     struct tnr_wire_welcome *welcome, struct tnr_machine *machine)
{
	struct dial dial = { .link = link,
			     .server = options->server,
			     .deadline = tnr_now() + DIAL_TIME,
			     .transcript.hello = make_hello(options) };
	int fd, error;

	if (options->key_file && tnr_key_load(&dial.key, options->key_file))
		return -EACCES;

	error = fd = tnr_net_connect(options->server, dial.deadline);
	if (fd >= 0) {
		tnr_link_init(link, loop, fd);
		error = greet(&dial, welcome, machine);
		if (error)
			tnr_link_destroy(link);
	}
	tnr_key_wipe(&dial.key);
	return error;
}
