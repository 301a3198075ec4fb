/* SPDX-License-Identifier: MIT */
/* What the forwarder's threads are doing, for status and metrics to read. */
#ifndef TNR_MODULE_ROSTER_H
#define TNR_MODULE_ROSTER_H

#include <sys/queue.h>

#include "forwarder/port.h"
#include "lib/buffer.h"
#include "uapi/tnr_report.h"

/* One process. Only its own thread writes to it. */
struct tnr_roster_entry {
	TAILQ_ENTRY(tnr_roster_entry) link;
	struct tnr_report_process process;
};

void tnr_roster_init(const struct tnr_session_options *options);
/* With the @machine that is published, or else a negative @error. */
void tnr_roster_set_server(const struct tnr_machine *machine, int error);

void tnr_roster_add(struct tnr_roster_entry *entry,
		    const struct tnr_session_options *options);
/* Takes no lock, and so suits each turn of a session's loop. */
void tnr_roster_count(struct tnr_roster_entry *entry,
		      const struct tnr_stats *stats);
void tnr_roster_remove(struct tnr_roster_entry *entry, bool failed);

/* Fills the empty @out with the message of TNR_STATUS_SOCKET. */
void tnr_roster_report(struct tnr_buffer *out);

#endif
