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

#define MAX_SETUP_SIZE (256UL << 10)
#define HANDSHAKE_TIME (5 * TNR_SECOND)

static struct tnr_worker this_worker;

/* What the listener's message leaves to be done. */
struct start {
	struct tnr_wire_welcome welcome;
	enum tnr_service service;
	/* NULL for plain TCP. */
	struct tnr_tls *tls;
};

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

static bool decode_setup(struct tnr_worker *worker, struct tnr_reader *in,
			 struct start *start)
{
	const struct tnr_worker_setup *setup =
		tnr_reader_get(in, struct tnr_worker_setup);

	if (!setup || tnr_machine_decode(&worker->machine, in))
		return false;
	tnr_log_init(setup->name);
	worker->policy = setup->policy;
	worker->abi = tnr_abi_find(worker->machine.driver_version);
	*start = (struct start){ setup->welcome, setup->service, NULL };
	if (setup->keyed)
		start->tls = tnr_tls_create(TNR_TLS_SERVER, &setup->psk);
	return worker->abi && (start->tls || !setup->keyed);
}

static bool read_setup(struct tnr_worker *worker, struct start *start)
{
	uint8_t *message = tnr_zalloc(MAX_SETUP_SIZE);
	int counters;
	ssize_t result = tnr_broker_receive(worker->control, message,
					    MAX_SETUP_SIZE, &counters, 0);
	size_t size = result > 0 ? result : 0;
	struct tnr_reader in = { message, size };
	bool valid = decode_setup(worker, &in, start);

	if (counters >= 0)
		tnr_counters_attach(counters);
	explicit_bzero(message, size);
	free(message);
	return valid;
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

static void welcome(struct tnr_worker *worker, const struct start *start)
{
	if (start->tls)
		start_tls(&worker->link, start->tls);
	tnr_link_begin(&worker->link, TNR_FRAME_WELCOME, &start->welcome,
		       sizeof(start->welcome));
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
	struct start start;
	int signals;

	prctl(PR_SET_NAME, "tnr-worker");
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	tnr_sandbox_prepare();
	worker->loop = tnr_loop_create();
	worker->control = control;
	tnr_link_init(&worker->link, worker->loop, socket);

	signals = tnr_catch_signals((const int[]){ TNR_DISMISS_SIGNAL, 0 });
	if (signals < 0 || !read_setup(worker, &start))
		tnr_worker_give_up(worker, "the worker cannot start");
	confine(worker, start.service);
	welcome(worker, &start);
	tnr_loop_poll(worker->loop, &dismissal, signals, POLLIN);

	if (start.service == TNR_SERVICE_HOST)
		tnr_service_serve(worker);
	else
		tnr_worker_serve(worker);
	report_end(&worker->link);
	/* The driver frees everything as the files close. */
	_exit(EXIT_SUCCESS);
}
