/* SPDX-License-Identifier: MIT */
/* How the listener starts and ends a worker, beside what broker.h says. */
#ifndef TNR_SETUP_H
#define TNR_SETUP_H

#include "gpud/policy.h"
#include "lib/link/key.h"

#include <signal.h>

/* A worker's first message. Its second is the encoded machine. */
struct tnr_worker_setup {
	struct tnr_wire_welcome welcome;
	struct tnr_policy policy;
	/* For the log. */
	char name[160];
	uint32_t service;
	uint32_t keyed;
	/* Good for this connection only: a worker never sees the client's key. */
	struct tnr_key psk;
};

/*
 * Asks a worker to tell its client why, and to end. It is blocked from the fork
 * on, and its value is an enum tnr_dismissal.
 */
#define TNR_DISMISS_SIGNAL SIGUSR1

enum tnr_dismissal {
	TNR_DISMISS_REVOKED = 1,
	TNR_DISMISS_NEEDS_KEY,
	TNR_DISMISS_CHANGED,
};

/* A worker's exit status if its TLS handshake fails. */
#define TNR_EXIT_HANDSHAKE 3

#endif
