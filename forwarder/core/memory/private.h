/* SPDX-License-Identifier: MIT */
/*
 * Between the files of this folder.
 *
 * The application may read a page only while gpud watches it for the GPU's
 * writes (it is valid), and write it only while we watch it for the CPU's (it
 * is dirty). Both are leases, which a fault takes out and disuse ends.
 */
#ifndef TNR_MEMORY_PRIVATE_H
#define TNR_MEMORY_PRIVATE_H

#include "forwarder/core/memory/memory.h"
#include "lib/base/map.h"
#include "lib/pages/delta.h"
#include "lib/pages/patch.h"
#include "lib/pages/watch_set.h"

enum tnr_content {
	TNR_STALE, /* keeps its bytes, which gpud may find still right */
	TNR_FETCHING,
	TNR_VALID,
	TNR_LOST,
};

/* How soon a page was wanted again after its lease ended, and how often. */
struct tnr_backoff {
	uint32_t ended_ms : 28;
	uint32_t level : 4;
};

struct tnr_page_state {
	/* Set while the page is dirty, which a stale page may still be. */
	struct tnr_watch *watch;
	/* The last batch that carried writes to it. */
	uint32_t sent_in;
	struct tnr_backoff read_backoff, write_backoff;
	/*
	 * Channels that use the page for commands, ring or USERD. While there
	 * are any it is always writable and never compared.
	 */
	uint8_t direct;
	/* A sequential run ends just before it: how far to go on. */
	uint8_t window_order;
	uint8_t content : 2;
	/* What the application may do, and what the port now lets it do. */
	uint8_t granted : 2;
	uint8_t access : 2;
	/* The batch that is arriving has changed it, and is not yet whole. */
	uint8_t hidden : 1;
};

/* The page last granted, until its thread is known to have run. */
struct tnr_grace {
	uint32_t region, page;
	uint64_t until;
};

struct tnr_regions {
	struct tnr_connection *connection;
	struct tnr_link *link;
	const struct tnr_regions_ops *ops;
	void *context;
	bool audit, strict_order, doorbells_trapped;
	/* All by id; and those of two kinds. */
	struct tnr_map all, doorbells, uploads;
	/* When the GPU last got work, or finished some. */
	uint64_t gpu_busy_at;

	/* From the CPU to the GPU: the pages that may be written. */
	struct tnr_watch_set dirty;
	uint32_t batches;
	/* What those batches wrote that gpud has not acknowledged. */
	struct tnr_buffer unacked;
	size_t unacked_start;
	struct tnr_delta last_commands;
	/*
	 * A thread has been found writing a long run while others launch. And when
	 * the last send gave a writer a window, or 0 if it has faulted since.
	 */
	bool writer_runs;
	uint64_t window_at;

	/* From the GPU to the CPU: the batch that is arriving. */
	struct tnr_buffer held_frames, hidden_runs;
	struct tnr_landing landing;

	/* struct tnr_fault, for each thread that waits for a page. */
	struct tnr_buffer faults;
	struct tnr_grace grace;
};

struct tnr_region {
	struct tnr_regions *regions;
	void *owner;
	uint32_t id, pages;
	struct tnr_memory *memory;
	struct tnr_page_state *states;
	enum tnr_region_kind kind;
	/* TNR_REGION_* of the wire. */
	uint32_t flags;
	/* gpud has it. Until then no frame may name it. */
	bool live;
	bool writable, device;
	/* The last fetch with hashes found a page that had not changed. */
	bool hashes_pay;
	/* When a long run last entered a window, and how long the one before took. */
	uint64_t entered_at, window_time;
	/* When a writer was last given a window of many pages. */
	uint64_t granted_at;
	/* In an audit, the bytes of a pushbuffer that were sent. */
	uint8_t *sent_copy;
};

static inline uint8_t *tnr_region_page(const struct tnr_region *region,
				       uint64_t page)
{
	return region->memory->view + page * TNR_PAGE_SIZE;
}

static inline bool tnr_region_is_pinned(const struct tnr_region *region)
{
	return region->kind == TNR_KIND_PINNED;
}

static inline bool tnr_region_is_flagless(const struct tnr_region *region)
{
	return region->kind == TNR_KIND_UPLOAD ||
	       region->kind == TNR_KIND_DOWNLOAD;
}

/* access.c: makes the port enforce what the pages' states say. */
void tnr_region_enforce(struct tnr_region *region, uint32_t first,
			uint32_t count);
/* The same, also where nothing changed. Returns whether I/O may still write. */
bool tnr_region_reenforce(struct tnr_region *region, uint32_t first,
			  uint32_t count);

/* direct.c */
void tnr_pushbuffer_begin(struct tnr_region *region);
void tnr_pushbuffer_end(struct tnr_region *region);

/* backoff.c */
struct tnr_lease {
	uint64_t term;
	uint32_t credit;
	bool quick, hot;
};

/* The lease for a run of pages that starts with one of this backoff. */
struct tnr_lease tnr_backoff_lease(struct tnr_backoff *backoff, bool bulk,
				   uint64_t now);
void tnr_backoff_end(struct tnr_backoff *backoff, uint64_t now);

/* fault.c: serves the faults that can be served. */
void tnr_fault_serve(struct tnr_regions *regions);
/*
 * A page that the GPU never leaves alone goes stale as soon as it has arrived.
 * Before that, the thread that was woken for it gets a moment to use it.
 */
void tnr_fault_await_grace(struct tnr_region *region, uint32_t first,
			   uint32_t count);

/* dirty.c */
struct tnr_watch *tnr_dirty_add(struct tnr_region *region, uint32_t page,
				enum tnr_lane lane, bool zero);
void tnr_dirty_lease(struct tnr_region *region, uint32_t first, uint32_t count,
		     bool bulk);
void tnr_dirty_remove(struct tnr_regions *regions, struct tnr_watch *watch);
void tnr_dirty_protect_closing(struct tnr_regions *regions);
void tnr_dirty_renew_moved(struct tnr_regions *regions);

/*
 * send.c: the two halves of tnr_regions_send(). Between them, pages that are not
 * dirty may be made so. If the first returns false, only flagless pages are left
 * for the second to send.
 */
bool tnr_send_begin(struct tnr_regions *regions);
void tnr_send_end(struct tnr_regions *regions);
void tnr_send_poll(struct tnr_regions *regions);

/* unacked.c */
void tnr_unacked_add(struct tnr_regions *regions,
		     const struct tnr_watch *watch);
void tnr_unacked_trim(struct tnr_regions *regions, uint32_t ack);
/* Takes out of @changes the bytes that our batches after @ack wrote. */
void tnr_unacked_filter(struct tnr_region *region, uint32_t page, uint32_t ack,
			struct tnr_changes *changes);

/* merge.c */
struct tnr_run {
	struct tnr_region *region;
	const struct tnr_wire_pages *wire;
};

/* Takes a PATCH or a CONTENT that is about @run. Returns 0, or -EPROTO. */
int tnr_merge_frame(struct tnr_run run, uint32_t type,
		    struct tnr_reader *frame);

#endif
