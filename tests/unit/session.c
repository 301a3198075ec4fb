// SPDX-License-Identifier: MIT
/* The loop of the forwarder's core, with this file in place of dialling. */
#include "forwarder/core/connection.h"
#include "lib/link/dial.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/socket.h>

static struct tnr_link *client, gpud;

int __wrap_tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
		    struct tnr_pass *pass tnr_unused,
		    struct tnr_machine *machine, char *why tnr_unused)
{
	int pair[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	tnr_link_init(link, loop, pair[0]);
	tnr_link_init(&gpud, loop, pair[1]);
	strcpy(machine->driver_version, "580.1");
	return 0;
}

static void lose_gpu(struct tnr_port *port tnr_unused)
{
}

/* A worker stops reading while it cannot send, so the client never may. */
START_TEST(a_session_that_cannot_send_still_reads)
{
	static const uint8_t filler[TNR_MAX_FRAME_SIZE];
	static const struct tnr_port_ops ops = { .fail = lose_gpu };
	static const struct tnr_session_options options = { .server = "" };
	static struct tnr_port port = { &ops };
	static struct tnr_session *session;

	ck_assert(!tnr_session_create(&session, tnr_loop_create(), &port,
				      &options));
	/* A session starts with it. */
	client = &((struct tnr_connection *)session)->link;
	while (!tnr_link_congested(client))
		tnr_link_send(client, TNR_FRAME_PING, filler, sizeof(filler));
	tnr_link_send(client, TNR_FRAME_PING, filler, sizeof(filler));
	/* Reading it is the only way to find that it is too short. */
	tnr_link_send(&gpud, TNR_FRAME_COMMIT, filler, 0);
	tnr_link_drain(&gpud, TNR_FOREVER);

	ck_assert_int_eq(tnr_session_run(session), -EPROTO);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("session");

	tcase_add_test(tests, a_session_that_cannot_send_still_reads);
	return unit_run("session", tests);
}
