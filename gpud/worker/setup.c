// SPDX-License-Identifier: MIT
/* A worker's life outside its main loop: its settings, its welcome, its end. */
#include "gpud/setup.h"
#include "gpud/counters.h"
#include "gpud/driver/driver.h"
#include "gpud/worker/sandbox.h"
#include "gpud/worker/service.h"
#include "gpud/worker/worker.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define MAX_MACHINE_SIZE (256UL << 10)
#define HANDSHAKE_TIME (5 * TNR_SECOND)

static struct tnr_worker this_worker;

void tnr_worker_give_up(struct tnr_worker *worker, const char *reason)
{
	tnr_log("%s", reason);
	tnr_link_send(&worker->link, TNR_FRAME_FAREWELL, reason,
		      strlen(reason));
	tnr_link_drain(&worker->link, tnr_now() + TNR_SECOND);
	_exit(EXIT_FAILURE);
}

static void dismissed(struct tnr_op *op, int events tnr_unused)
{
	struct signalfd_siginfo info;

	if (read(op->fd, &info, sizeof(info)) != sizeof(info)) {
		tnr_loop_poll(this_worker.loop, op, op->fd, POLLIN);
		return;
	}
	switch (info.ssi_int) {
	case TNR_DISMISS_REVOKED:
		tnr_worker_give_up(&this_worker,
				   "this client's key has been revoked");
	case TNR_DISMISS_NEEDS_KEY:
		tnr_worker_give_up(&this_worker,
				   "only clients with a key are served now");
	default:
		tnr_worker_give_up(
			&this_worker,
			"this client's GPUs or user have been changed");
	}
}

static bool read_machine(struct tnr_worker *worker)
{
	tnr_scoped char *message = tnr_zalloc(MAX_MACHINE_SIZE);
	ssize_t size = tnr_broker_receive(worker->control, message,
					  MAX_MACHINE_SIZE, NULL, 0);
	struct tnr_reader in = { (uint8_t *)message, size };

	return size > 0 && !tnr_machine_decode(&worker->machine, &in);
}

/* *@tls is NULL for plain TCP, and otherwise has the only copy of the secret. */
static bool read_setup(struct tnr_worker *worker,
		       struct tnr_worker_setup *setup, struct tnr_tls **tls)
{
	int counters;
	ssize_t size = tnr_broker_receive(worker->control, setup,
					  sizeof(*setup), &counters, 0);

	if (size != sizeof(*setup) || !read_machine(worker))
		return false;
	tnr_log_init(setup->name);
	if (counters >= 0)
		tnr_counters_attach(counters);
	worker->policy = setup->policy;
	worker->abi = tnr_abi_find(worker->machine.driver_version);

	*tls = setup->keyed ? tnr_tls_create(TNR_TLS_SERVER, &setup->psk) :
			      NULL;
	tnr_key_wipe(&setup->psk);
	return worker->abi && (*tls || !setup->keyed);
}

/* Nothing that the client has sent is looked at before this is done. */
static void confine(struct tnr_worker *worker, enum tnr_service service)
{
	if (service == TNR_SERVICE_HOST)
		tnr_service_prepare(&worker->machine);
	else if (tnr_driver_start())
		tnr_worker_give_up(worker,
				   "the worker cannot start the driver");
	if (tnr_sandbox_enter(&worker->policy))
		tnr_worker_give_up(
			worker,
			"the worker cannot enter its sandbox; see gpud's log");
}

static void start_tls(struct tnr_link *link, struct tnr_tls *tls)
{
	tnr_link_send(link, TNR_FRAME_START_TLS, NULL, 0);
	tnr_link_secure(link, tls, tnr_now() + HANDSHAKE_TIME);
	if (tnr_tls_established(tls))
		return;
	tnr_log("no TLS connection: %s", tnr_link_failure(link));
	_exit(TNR_EXIT_HANDSHAKE);
}

static void welcome(struct tnr_worker *worker,
		    const struct tnr_wire_welcome *head)
{
	tnr_link_begin(&worker->link, TNR_FRAME_WELCOME, head, sizeof(*head));
	tnr_machine_encode(&worker->machine, &worker->link.out);
	tnr_link_end(&worker->link);
}

static void report_end(const struct tnr_link *link)
{
	if (link->error != -ESHUTDOWN && link->error != -ECONNRESET &&
	    link->error != -EPIPE)
		tnr_log("the link is lost: %s", tnr_link_failure(link));
}

void tnr_worker_main(int socket, int control)
{
	struct tnr_op dismissal = { .done = dismissed };
	struct tnr_worker *worker = &this_worker;
	struct tnr_worker_setup setup;
	struct tnr_tls *tls;
	int signals;

	prctl(PR_SET_NAME, "tnr-worker");
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	tnr_sandbox_prepare();
	worker->loop = tnr_loop_create();
	worker->control = control;
	tnr_link_init(&worker->link, worker->loop, socket);

	signals = tnr_catch_signals((const int[]){ TNR_DISMISS_SIGNAL, 0 });
	if (signals < 0 || !read_setup(worker, &setup, &tls))
		tnr_worker_give_up(worker, "the worker cannot start");
	confine(worker, setup.service);
	if (tls)
		start_tls(&worker->link, tls);
	welcome(worker, &setup.welcome);
	tnr_loop_poll(worker->loop, &dismissal, signals, POLLIN);

	if (setup.service == TNR_SERVICE_HOST)
		tnr_service_serve(worker);
	else
		tnr_worker_serve(worker);
	report_end(&worker->link);
	/* The driver frees everything as the files close. */
	_exit(EXIT_SUCCESS);
}
