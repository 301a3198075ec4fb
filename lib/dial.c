// SPDX-License-Identifier: MIT
#include "lib/dial.h"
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

void tnr_dial_log_farewell(const struct tnr_reader *frame)
{
	tnr_log("gpud says: %.*s", (int)tnr_min(frame->left, 512), frame->next);
}

uint32_t tnr_dial_await(struct tnr_link *link, struct tnr_reader *frame,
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

static int read_welcome(struct tnr_reader *frame,
			struct tnr_wire_welcome *welcome,
			struct tnr_machine *machine)
{
	const struct tnr_wire_welcome *wire =
		tnr_reader_get(frame, struct tnr_wire_welcome);

	if (!wire || wire->version != TNR_WIRE_VERSION)
		return -EPROTO;
	*welcome = *wire;
	return tnr_machine_decode(machine, frame);
}

static void send_hello(struct tnr_link *link,
		       const struct tnr_dial_options *options)
{
	struct tnr_hello hello = { .magic = TNR_WIRE_MAGIC,
				   .oldest_version = 1,
				   .newest_version = TNR_WIRE_VERSION,
				   .pid = options->pid,
				   .pid_namespace = options->pid_namespace,
				   .service = options->service };

	read_boot_id(hello.boot_id);
	tnr_buffer_put(&link->out, &hello, sizeof(hello));
}

int tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
	     const struct tnr_dial_options *options,
	     struct tnr_wire_welcome *welcome, struct tnr_machine *machine)
{
	uint64_t deadline = tnr_now() + DIAL_TIME;
	int fd = tnr_net_connect(options->server, deadline);
	struct tnr_reader frame;
	int error = -EPROTO;
	uint32_t type;

	if (fd < 0)
		return fd;
	tnr_link_init(link, loop, fd);
	send_hello(link, options);

	type = tnr_dial_await(link, &frame, deadline);
	if (type == TNR_FRAME_WELCOME &&
	    !read_welcome(&frame, welcome, machine))
		return 0;

	if (type == TNR_FRAME_FAREWELL) {
		tnr_dial_log_farewell(&frame);
		error = -ECONNREFUSED;
	} else if (type || link->error == -EPROTO) {
		tnr_log("%s does not answer as tnr-gpud does", options->server);
	} else {
		tnr_log("no greeting from %s: %s", options->server,
			tnr_link_failure(link));
		error = link->error;
	}
	tnr_link_destroy(link);
	tnr_machine_clear(machine);
	return error;
}
