/* SPDX-License-Identifier: MIT */
/* What the forwarder's children are doing, for status and metrics to read. */
#ifndef TNR_MODULE_SESSIONS_H
#define TNR_MODULE_SESSIONS_H

#include "forwarder/port.h"
#include "lib/base/buffer.h"
#include "uapi/tnr_report.h"

/* Returns 0 or a negative errno. */
int tnr_sessions_init(const struct tnr_session_options *options);
/* With the @machine that is published, or else a negative @error. */
void tnr_sessions_set_server(const struct tnr_machine *machine, int error);

/* Returns an entry that a child can share, or NULL if all are taken. */
struct tnr_report_process *
tnr_sessions_add(const struct tnr_session_options *options);
/* For that child. Takes no lock, and so suits each turn of its loop. */
void tnr_sessions_count(struct tnr_report_process *entry,
			const struct tnr_stats *stats);
void tnr_sessions_remove(struct tnr_report_process *entry, bool failed);

/* Fills the empty @out with the message of TNR_STATUS_SOCKET. */
void tnr_sessions_report(struct tnr_buffer *out);

#endif
