/* SPDX-License-Identifier: MIT */
/* The port for one application process: one session of the module. */
#ifndef TNR_MODULE_PROCESS_H
#define TNR_MODULE_PROCESS_H

#include "forwarder/module/sessions.h"
#include "forwarder/module/socket.h"
#include "forwarder/port.h"
#include "lib/base/map.h"

struct tnr_process {
	struct tnr_port port;
	struct tnr_session_options options;
	struct tnr_session *session;
	struct tnr_slot *slot;
	/* By the module's numbers. */
	struct tnr_map calls, memories;
	struct tnr_socket socket;
};

static inline struct tnr_process *tnr_process_of(struct tnr_port *port)
{
	return container_of(port, struct tnr_process, port);
}

/*
 * Accepts the module's session @id, and serves it until it ends or @slot says
 * to stop. Returns 0, or logs what went wrong and returns a negative errno.
 */
int tnr_process_serve(uint64_t id, const struct tnr_session_options *options,
		      struct tnr_slot *slot);

/*
 * For an op that cannot be done, and has no way to say so. Logs why, and fails
 * the session in the module, whose END then stops the core.
 */
void tnr_process_give_up(struct tnr_process *process, const char *what,
			 int error);

/* Sends and frees @command, or gives up. */
void tnr_process_send(struct tnr_process *process, struct nl_msg *command);

#endif
