// SPDX-License-Identifier: MIT
/* A worker's life outside its main loop: its settings, its welcome, its end. */
#include "gpud/driver.h"
#include "gpud/worker.h"
#include "lib/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_SETUP_SIZE (256UL << 10)

void tnr_worker_give_up(struct tnr_worker *worker, const char *reason)
{
	tnr_log("%s", reason);
	tnr_link_send(&worker->link, TNR_FRAME_FAREWELL, reason,
		      strlen(reason));
	tnr_link_drain(&worker->link, tnr_now() + TNR_SECOND);
	_exit(EXIT_FAILURE);
}

static void set_up(struct tnr_worker *worker)
{
	uint8_t *message = tnr_zalloc(MAX_SETUP_SIZE);
	ssize_t size = tnr_broker_receive(worker->control, message,
					  MAX_SETUP_SIZE, NULL, 0);
	struct tnr_reader in = { message, size > 0 ? size : 0 };
	const struct tnr_worker_setup *setup =
		tnr_reader_get(&in, struct tnr_worker_setup);
	char name[160];

	if (!setup || tnr_machine_decode(&worker->machine, &in))
		tnr_worker_give_up(
			worker, "the worker got no settings from the listener");
	snprintf(name, sizeof(name), "tnr-gpud: %s", setup->name);
	tnr_log_init(name);

	worker->policy = setup->policy;
	worker->abi = tnr_abi_find(worker->machine.driver_version);
	if (!worker->abi || tnr_driver_start())
		tnr_worker_give_up(worker, "the worker cannot start");

	tnr_link_begin(&worker->link, TNR_FRAME_WELCOME, &setup->welcome,
		       sizeof(setup->welcome));
	tnr_machine_encode(&worker->machine, &worker->link.out);
	tnr_link_end(&worker->link);
	free(message);
}

void tnr_worker_main(int socket, int control)
{
	static struct tnr_worker worker;

	prctl(PR_SET_NAME, "tnr-worker");
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	worker.loop = tnr_loop_create();
	if (!worker.loop)
		_exit(EXIT_FAILURE);
	worker.control = control;
	tnr_link_init(&worker.link, worker.loop, socket);
	set_up(&worker);
	tnr_worker_serve(&worker);

	if (worker.link.error != -ESHUTDOWN &&
	    worker.link.error != -ECONNRESET && worker.link.error != -EPIPE)
		tnr_log("the link is lost: %s", tnr_link_failure(&worker.link));
	/* The driver frees everything as the files close. */
	_exit(EXIT_SUCCESS);
}
