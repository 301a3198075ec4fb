// SPDX-License-Identifier: MIT
/* Connecting to gpud, and the greeting. */
#include "forwarder/session.h"
#include "lib/log.h"
#include "lib/net.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define DIAL_TIME (10 * TNR_SECOND)

static void read_boot_id(uint8_t id[16])
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char text[40] = "", pair[3] = "";
	const char *next = text;

	if (fd < 0)
		return;
	if (read(fd, text, sizeof(text) - 1) > 0) {
		for (int i = 0; i < 16 && isxdigit(*next); i++) {
			memcpy(pair, next, 2);
			id[i] = strtoul(pair, NULL, 16);
			next += next[2] == '-' ? 3 : 2;
		}
	}
	close(fd);
}

void tnr_session_log_farewell(struct tnr_reader *frame)
{
	tnr_log("gpud says: %.*s", (int)tnr_min(frame->left, 512), frame->next);
}

static uint32_t await_frame(struct tnr_link *link, struct tnr_reader *frame,
			    uint64_t deadline)
{
	uint32_t type;

	while (!(type = tnr_link_next(link, frame)) && !link->error) {
		uint64_t now = tnr_now();

		tnr_link_flush(link);
		if (now < deadline)
			tnr_loop_run(link->loop, deadline - now);
		else
			tnr_link_fail(link, -ETIMEDOUT);
	}
	return type;
}

static int read_welcome(struct tnr_session *session, struct tnr_reader *frame)
{
	const struct tnr_wire_welcome *welcome =
		tnr_reader_get(frame, struct tnr_wire_welcome);

	if (!welcome || welcome->version != TNR_WIRE_VERSION ||
	    tnr_machine_decode(&session->machine, frame))
		return -EPROTO;
	memcpy(session->cookie, welcome->cookie, sizeof(session->cookie));

	session->abi = tnr_abi_find(session->machine.driver_version);
	if (session->abi)
		return 0;
	tnr_log("the GPU host's driver is %s, and this client knows branches %s; upgrade the client",
		session->machine.driver_version, tnr_abi_branches());
	return -ENOTSUP;
}

static int greet(struct tnr_session *session,
		 const struct tnr_session_options *options, uint64_t deadline)
{
	struct tnr_hello hello = { .magic = TNR_WIRE_MAGIC,
				   .oldest_version = 1,
				   .newest_version = TNR_WIRE_VERSION,
				   .pid = options->pid,
				   .pid_namespace = options->pid_namespace };
	struct tnr_reader frame;

	read_boot_id(hello.boot_id);
	tnr_buffer_put(&session->link.out, &hello, sizeof(hello));

	switch (await_frame(&session->link, &frame, deadline)) {
	case 0:
		return session->link.error;
	case TNR_FRAME_WELCOME:
		return read_welcome(session, &frame);
	case TNR_FRAME_FAREWELL:
		tnr_session_log_farewell(&frame);
		return -ECONNREFUSED;
	default:
		return -EPROTO;
	}
}

int tnr_session_dial(struct tnr_session *session,
		     const struct tnr_session_options *options)
{
	uint64_t deadline = tnr_now() + DIAL_TIME;
	int fd = tnr_net_connect(options->server, deadline);
	int error;

	if (fd < 0)
		return fd;
	tnr_link_init(&session->link, session->loop, fd);
	error = greet(session, options, deadline);
	if (!error)
		return 0;

	if (error == -EPROTO)
		tnr_log("%s does not answer as tnr-gpud does", options->server);
	else if (error == session->link.error)
		tnr_log("no greeting from %s: %s", options->server,
			tnr_link_failure(&session->link));
	tnr_link_destroy(&session->link);
	tnr_machine_clear(&session->machine);
	return error;
}
