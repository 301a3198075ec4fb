/* SPDX-License-Identifier: MIT */
/*
 * The forwarder's core: one session, which is one application process's link
 * to its worker. It runs on one thread and takes no locks.
 */
#ifndef TNR_SESSION_H
#define TNR_SESSION_H

#include "forwarder/port.h"
#include "lib/abi/plan.h"
#include "lib/pages/delta.h"
#include "lib/base/map.h"
#include "lib/pages/watch_set.h"
#include "lib/io/pace.h"
#include "lib/pages/patch.h"

/* The page last granted, until a call or a launch shows that its thread ran. */
struct tnr_grace {
	uint32_t region, page;
	uint64_t until;
};

/* Controls that go with an ioctl on @file; later, with their answers. */
struct tnr_prefetch {
	uint32_t file;
	unsigned int count;
	struct tnr_plan plans[TNR_MAX_PREFETCHED];
};

/* The regions that may prove to be a new context's copy buffers. */
struct tnr_staging {
	bool expected, ambiguous;
	uint32_t upload, download;
};

struct tnr_session {
	struct tnr_loop *loop;
	struct tnr_port *port;
	struct tnr_link link;
	struct tnr_machine machine;
	const struct tnr_abi *abi;
	struct tnr_wire_welcome welcome;

	struct tnr_pace pace;
	uint64_t now;
	/* Something happened in this turn that makes more likely to follow. */
	bool active;
	bool stopping, failed;
	struct tnr_stats stats;
	/* When the GPU last got work, or finished some. */
	uint64_t gpu_busy_at;
	/* The quickest call, which tells the link's delay. */
	uint64_t round_trip;

	/* One counter names files, regions and calls on the wire. */
	uint32_t last_id;
	/* By the port's id; by node; by tag. */
	struct tnr_map files, preopened, calls;
	/* What rode with the last ioctl that gpud answered. */
	struct tnr_prefetch answers;

	/* RM objects by client and handle; their GPU addresses; UVM's pools. */
	struct tnr_map objects, gpu_ranges, semaphore_pools;
	struct tnr_map regions, channels, usermodes;
	/* The regions that are upload buffers. */
	struct tnr_map uploads;
	struct tnr_staging staging;
	struct tnr_delta last_commands;
	/*
	 * A thread has been found writing a long run while others launch. And when
	 * the last release gave a writer a window, or 0 if it has faulted since.
	 */
	bool writer_runs;
	uint64_t window_at;
	bool doorbells_trapped, audit, strict_order;

	/* From the CPU to the GPU: the pages that may be written. */
	struct tnr_watch_set dirty;
	struct tnr_watch_array closing;
	uint64_t next_expiry;
	uint32_t batches;
	/* What those batches wrote that gpud has not acknowledged. */
	struct tnr_buffer unacked;
	size_t unacked_start;

	/* From the GPU to the CPU: the batch that is arriving. */
	struct tnr_buffer held_frames, hidden_runs;
	struct tnr_landing landing;

	/* struct tnr_fault, for each thread that waits for a page. */
	struct tnr_buffer faults;
	struct tnr_grace grace;
};

static inline uint32_t tnr_session_new_id(struct tnr_session *session)
{
	return ++session->last_id;
}

/* call.c. Handlers of frames return 0, or -EPROTO. */
int tnr_call_reply(struct tnr_session *session, struct tnr_reader *frame);
void tnr_call_abort_all(struct tnr_session *session);

/* remote.c. These three return a file's id on the wire, or 0 if there is none. */
uint32_t tnr_remote_find(struct tnr_session *session, uint64_t port_id);
uint32_t tnr_remote_add(struct tnr_session *session,
			const struct tnr_file_name *name, uint32_t id);
uint32_t tnr_remote_take_preopened(struct tnr_session *session, uint32_t node);
void tnr_remote_preopen(struct tnr_session *session, uint32_t node);
int tnr_remote_preopened(struct tnr_session *session,
			 const struct tnr_wire_reply *reply);
int tnr_remote_event(struct tnr_session *session, struct tnr_reader *frame);
void tnr_remote_forget_all(struct tnr_session *session);

#endif
