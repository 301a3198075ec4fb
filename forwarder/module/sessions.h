/* SPDX-License-Identifier: MIT */
/*
 * What the forwarder's children are doing, for status and metrics to read. They
 * outlive the forwarder, so they write it in a file that the next one finds.
 */
#ifndef TNR_MODULE_SESSIONS_H
#define TNR_MODULE_SESSIONS_H

#include "forwarder/port.h"
#include "lib/base/buffer.h"
#include "lib/config/client.h"
#include "uapi/tnr_report.h"

#include <stdatomic.h>

/* Two cache lines, since a child stores to its own in every turn. */
struct tnr_slot {
	/* The child writes the counters, atomically. */
	_Alignas(128) struct tnr_report_process entry;
	/* Orders the slots by age. */
	uint64_t started;
	/* The child is to fail its session. */
	atomic_bool stop;
};

/* For trace.c. */
struct tnr_trace_state {
	atomic_uint readers;
	atomic_ulong missed;
};

/* All that follow are for the main thread, but for those that say otherwise. */

/* Takes in the children of earlier forwarders. Returns 0 or a negative errno. */
int tnr_sessions_init(const struct tnr_client_config *config);
/* Removes the file, unless a child is left. Returns how many are. */
unsigned int tnr_sessions_exit(void);
struct tnr_trace_state *tnr_sessions_trace_state(void);
/* From any thread, with the @machine that is published or a negative @error. */
void tnr_sessions_set_server(const struct tnr_machine *machine, int error);
void tnr_sessions_name_server(const char *server);

/* Returns NULL, or a slot that is taken for as long as *@lock is open anywhere. */
struct tnr_slot *tnr_sessions_add(const struct tnr_session_options *options,
				  int *lock);
/* For a child. Takes no lock, and so suits each turn of its loop. */
void tnr_sessions_count(struct tnr_slot *slot, const struct tnr_stats *stats);
void tnr_sessions_remove(struct tnr_slot *slot, bool failed);
/* Tells every child to stop. Returns how many are left. */
unsigned int tnr_sessions_stop(void);

/* Fills the empty @out with the message of TNR_STATUS_SOCKET. */
void tnr_sessions_report(struct tnr_buffer *out);

#endif
