/* SPDX-License-Identifier: MIT */
/*
 * The client's half of coherence. A region is memory with a copy on each host.
 *
 * The application may read a page only while gpud watches it for the GPU's
 * writes (it is valid), and write it only while we watch it for the CPU's (it
 * is dirty). Both are leases, which a fault takes out and disuse ends.
 */
#ifndef TNR_REGION_H
#define TNR_REGION_H

#include "forwarder/core/session.h"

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

struct tnr_object;

struct tnr_region {
	struct tnr_session *session;
	uint32_t id;
	/* TNR_REGION_* of the wire. */
	uint32_t flags;
	struct tnr_memory *memory;
	uint32_t pages;
	struct tnr_page_state *states;
	/* gpud has it. Until then, and afterwards, no frame may name it. */
	bool live;
	bool writable;
	/* A PCI BAR on the GPU host: slow to read, and gone with its object. */
	bool device;
	/* Holds nothing but the counters by which libcuda tracks its own work. */
	bool counters;
	/* One of libcuda's copy buffers: nothing in it is a flag. */
	bool staging;
	/* The one for uploads, which the GPU only reads. */
	bool upload;
	/* The last fetch with hashes found a page that had not changed. */
	bool hashes_pay;
	/* When a long run last entered a window, and how long the one before took. */
	uint64_t entered_at, window_time;
	/* When a writer was last given a window of many pages. */
	uint64_t granted_at;

	/* A mapping of an RM object: from which page, and the driver's name. */
	struct tnr_object *object;
	LIST_ENTRY(tnr_region) object_entry;
	uint64_t first_page, map_id;
	/* A pushbuffer; and in an audit, the bytes of it that were sent. */
	bool one_way;
	uint8_t *sent_copy;

	/* A mapping of the UVM file, and where. */
	bool of_uvm;
	uint64_t address;

	/* The application's own memory: how many RM objects describe it. */
	bool is_registered, unmapped;
	unsigned int registrations;
};

static inline uint8_t *tnr_region_page(const struct tnr_region *region,
				       uint64_t page)
{
	return region->memory->view + page * TNR_PAGE_SIZE;
}

static inline bool tnr_region_is_pinned(const struct tnr_region *region)
{
	return region->flags & TNR_REGION_PINNED;
}

/* region.c */
/* Takes @memory over. Returns NULL if it is too large. */
struct tnr_region *tnr_region_new(struct tnr_session *session,
				  struct tnr_memory *memory, uint32_t flags);
/* Has gpud create its copy: zeros, or what UVM maps at region->address. */
void tnr_region_announce(struct tnr_region *region, uint32_t uvm_file);
/* Ends gpud's copy, after the last writes have gone to it, and frees all. */
void tnr_region_destroy(struct tnr_region *region);
/* Makes the port enforce what the pages' states say. */
void tnr_region_enforce(struct tnr_region *region, uint32_t first,
			uint32_t count);
/* The same, also where nothing changed. Returns whether I/O may still write. */
bool tnr_region_reenforce(struct tnr_region *region, uint32_t first,
			  uint32_t count);
void tnr_region_make_direct(struct tnr_region *region, uint32_t first,
			    uint32_t count);
void tnr_region_end_direct(struct tnr_region *region, uint32_t first,
			   uint32_t count);
/* libcuda must be able to touch it after a failure, to report an error. */
void tnr_region_keep_on_loss(struct tnr_region *region);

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
void tnr_fault_serve(struct tnr_session *session);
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
void tnr_dirty_remove(struct tnr_session *session, struct tnr_watch *watch);
/* The next release takes write access away, and sends the page's last bytes. */
void tnr_dirty_close(struct tnr_session *session, struct tnr_watch *watch);
void tnr_dirty_protect_closing(struct tnr_session *session);
void tnr_dirty_expire(struct tnr_session *session);
void tnr_dirty_renew_moved(struct tnr_session *session);
/* Closes the bulk pages that have slowed too many launches for nothing. */
void tnr_dirty_charge(struct tnr_session *session);

/* release.c: sends all that the CPU has written, and then the work it queued. */
void tnr_send_changes(struct tnr_session *session);
/*
 * Its two halves. Between them, pages that are not dirty may be made so. If the
 * first returns false, only flagless pages are left for the second to send.
 */
bool tnr_send_begin(struct tnr_session *session);
void tnr_send_end(struct tnr_session *session);
/* Sends the flagless pages that the caller has touched, and nothing else. */
void tnr_send_flagless(struct tnr_session *session);
void tnr_send_poll(struct tnr_session *session);

/* unacked.c */
void tnr_unacked_add(struct tnr_session *session,
		     const struct tnr_watch *watch);
void tnr_unacked_trim(struct tnr_session *session, uint32_t ack);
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

/* acquire.c: takes a frame about memory. Returns 0, or -EPROTO. */
int tnr_receive_frame(struct tnr_session *session, uint32_t type,
		      struct tnr_reader *frame);

#endif
