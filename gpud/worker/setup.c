// SPDX-License-Identifier: MIT
/* A worker's life outside its main loop: its settings, its welcome, its end. */
#include "gpud/setup.h"
#include "gpud/counters.h"
#include "gpud/driver/driver.h"
#include "gpud/notes.h"
#include "gpud/worker/sandbox.h"
#include "gpud/worker/service.h"
#include "gpud/worker/worker.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/io/local.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_MACHINE_SIZE (256UL << 10)
/* For a listener that restarts, even where hold-time is 0. */
#define LEAST_PATIENCE (10 * TNR_SECOND)

static struct tnr_worker this_worker;

void tnr_worker_give_up(struct tnr_worker *worker, const char *reason)
{
	if (*reason)
		tnr_log("%s", reason);
	tnr_link_send(&worker->link, TNR_FRAME_FAREWELL, reason,
		      strlen(reason));
	tnr_link_drain(&worker->link, tnr_now() + TNR_SECOND);
	_exit(*reason ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Without a word from us, the client could wait for hold-time. */
static void terminated(struct tnr_op *op tnr_unused, int events tnr_unused)
{
	tnr_worker_give_up(&this_worker, "the worker was told to end");
}

static bool read_machine(struct tnr_worker *worker)
{
	tnr_scoped char *message = tnr_zalloc(MAX_MACHINE_SIZE);
	ssize_t size = tnr_local_receive(worker->control.socket, message,
					 MAX_MACHINE_SIZE, NULL, 0, 0);
	struct tnr_reader in = { (uint8_t *)message, size };

	return size > 0 && !tnr_machine_decode(&worker->machine, &in);
}

/* *@tls is NULL for plain TCP, and otherwise has the only copy of the secret. */
static bool read_setup(struct tnr_worker *worker,
		       struct tnr_worker_setup *setup, struct tnr_tls **tls)
{
	struct tnr_protection *protection = &setup->protection;
	struct tnr_control *control = &worker->control;
	ssize_t size = tnr_local_receive(control->socket, setup, sizeof(*setup),
					 control->fds, TNR_SETUP_FDS, 0);

	if (size != sizeof(*setup) || !read_machine(worker))
		return false;
	tnr_log_init(setup->name);
	tnr_counters_attach(control->fds[TNR_SETUP_COUNTERS]);
	if (control->fds[TNR_SETUP_NOTES] >= 0) {
		tnr_notes_attach(control->fds[TNR_SETUP_NOTES]);
		close(control->fds[TNR_SETUP_NOTES]);
		control->fds[TNR_SETUP_NOTES] = -1;
	}
	worker->hold.time = setup->welcome.hold_seconds * TNR_SECOND;
	control->patience = tnr_max(worker->hold.time, LEAST_PATIENCE);
	worker->policy = setup->policy;
	worker->abi = tnr_abi_find(worker->machine.driver_version);

	*tls = protection->keyed ?
		       tnr_tls_create(TNR_TLS_SERVER, &protection->psk) :
		       NULL;
	tnr_key_wipe(&protection->psk);
	return worker->abi && (*tls || !protection->keyed);
}

/* Nothing that the client has sent is looked at before this is done. */
static void confine(struct tnr_worker *worker, enum tnr_service service)
{
	if (service == TNR_SERVICE_HOST)
		tnr_service_prepare(&worker->machine);
	else if (tnr_driver_start())
		tnr_worker_give_up(worker,
				   "the worker cannot start the driver");
	else
		tnr_joint_init(&worker->joint);
	if (tnr_sandbox_enter(&worker->policy))
		tnr_worker_give_up(
			worker,
			"the worker cannot enter its sandbox; see gpud's log");
}

static void welcome(struct tnr_worker *worker,
		    const struct tnr_wire_welcome *head)
{
	tnr_link_begin(&worker->link, TNR_FRAME_WELCOME, head, sizeof(*head));
	tnr_policy_show(&worker->policy, &worker->machine, &worker->link.out);
	tnr_link_end(&worker->link);
}

static void report_end(const struct tnr_link *link)
{
	if (link->error && link->error != -ESHUTDOWN &&
	    link->error != -ECONNRESET && link->error != -EPIPE)
		tnr_log("the link is lost: %s", tnr_link_failure(link));
}

void tnr_worker_main(int socket, int control)
{
	struct tnr_op termination = { .done = terminated };
	struct tnr_worker *worker = &this_worker;
	struct tnr_worker_setup setup;
	struct tnr_tls *tls;
	int signals;

	prctl(PR_SET_NAME, "tnr-worker");
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	tnr_sandbox_prepare();
	worker->loop = tnr_loop_create();
	tnr_control_init(&worker->control, control);
	tnr_link_init(&worker->link, worker->loop, socket);

	signals = tnr_catch_signals((const int[]){ SIGINT, SIGTERM, 0 });
	if (signals < 0 || !read_setup(worker, &setup, &tls))
		tnr_worker_give_up(worker, "the worker cannot start");
	confine(worker, setup.service);
	if (tls && !tnr_hold_start_tls(&worker->link, tls))
		_exit(TNR_EXIT_HANDSHAKE);
	welcome(worker, &setup.welcome);
	tnr_loop_poll(worker->loop, &termination, signals, POLLIN);

	if (setup.service == TNR_SERVICE_HOST)
		tnr_service_serve(worker);
	else
		tnr_worker_serve(worker);
	report_end(&worker->link);
	/* The driver frees everything as the files close. */
	_exit(EXIT_SUCCESS);
}
