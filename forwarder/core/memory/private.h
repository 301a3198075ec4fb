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
	uint8_t content : 2;
	/* What the application may do, and what the port now lets it do. */
	uint8_t granted : 2;
	uint8_t access : 2;
	/* The batch that is arriving has changed it, and is not yet whole. */
	uint8_t hidden : 1;
	/* I/O held it when it lost all access; and so gpud keeps it watched. */
	uint8_t in_io : 1;
	uint8_t kept : 1;
	/* The last time that it was writable, it seems to have been filled. */
	uint8_t filled : 1;
};

/* The page last granted, until its thread is known to have run. */
struct tnr_grace {
	uint32_t region, page;
	uint64_t until;
};

/* The CPU's turn to write. */
struct tnr_turn {
	enum {
		TNR_TURN_NONE,
		TNR_TURN_ASKED,
		TNR_TURN_HELD,
		TNR_TURN_ENDING
	} state;
	/* gpud knows of it; and the GPU's work waits for its end. */
	bool asked, contended;
	/* A write has been seen in it; and a thread has been given long windows. */
	bool used, fills;
	uint64_t began_at, quiet_at, patience;
};

/* Our turn with memory that other processes may have. */
struct tnr_joint {
	enum {
		TNR_JOINT_ALONE,
		TNR_JOINT_NONE,
		TNR_JOINT_ASKED,
		TNR_JOINT_HELD,
		TNR_JOINT_ENDING
	} state;
	/* When it ends if no fault comes; and at the latest, once one is served. */
	uint64_t quiet_at, ends_at;
	/* The regions that may have leases. */
	struct tnr_map touched;
};

/* Faults that follow one another through a region, up or down. */
struct tnr_walk {
	uint32_t region;
	bool write;
	/* Its first and last fault, and for a strided one the steps between. */
	int64_t origin, page, steps;
	/* 1 or -1, or 0 for a single fault. */
	int direction;
	/* Its steps skip pages; and they have not all been equal. */
	bool strided, uneven;
	/* How many steps from @page on were granted, and the size of windows. */
	uint32_t granted, order;
	/* How many of the longest windows it has had in a row. */
	uint32_t longest;
	/* When it began and last moved, and how long the window before took. */
	uint64_t began_at, moved_at, window_time;
};

/* @count steps from @page. Unless strided, each is one page. */
struct tnr_window {
	int64_t page;
	double step;
	uint32_t count, order;
	/* Pages around each of a stride's, for a step that is not known exactly. */
	uint32_t margin;
	bool strided;
};

struct tnr_span {
	uint32_t first, count;
};

struct tnr_regions {
	struct tnr_connection *connection;
	struct tnr_link *link;
	const struct tnr_regions_ops *ops;
	void *context;
	bool audit;
	/* By the user's choice, only managed memory has turns. */
	bool overlaps;
	/* All by id; those of two kinds; and those that move as a whole. */
	struct tnr_map all, doorbells, uploads, moving;
	/* Those with a slice that waits to be sent. */
	struct tnr_map slicing;
	bool doorbells_trapped;
	/* While trapped: until when a clock may be read, and how long that was. */
	uint64_t clock_until, clock_term;
	/* SUBMITs that were sent, and those of the last IDLE. */
	uint32_t submits, done_submits;
	/* All are done, and what they wrote has landed. */
	bool gpu_idle;
	struct tnr_turn turn;
	struct tnr_joint joint;
	/* When the GPU last got work, or finished some. */
	uint64_t gpu_busy_at;

	/* From the CPU to the GPU: the pages that may be written. */
	struct tnr_watch_set dirty;
	uint32_t batches;
	/* The send that has begun includes the bare pages that are open. */
	bool sends_all;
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
	/* Its stores to pinned pages, each a struct tnr_pinned_store. */
	struct tnr_buffer pinned_stores;
	/* Pages that I/O holds, and that are on their way; what waits for them. */
	uint32_t owed;
	struct tnr_buffer deferred;
	size_t deferred_start;

	/* struct tnr_fault, for each thread that waits for a page. */
	struct tnr_buffer faults;
	struct tnr_grace grace;
	struct tnr_walk walks[TNR_WALKS];
	/* Faults that are noted for later starts. */
	bool notes_touches;
	unsigned int touch_count;
	struct tnr_wire_pages touches[TNR_FORESEEN_FAULTS];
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
	bool live, detached;
	bool writable, device;
	/* gpud has made the memory, which so only the GPU's work writes. */
	bool anonymous;
	bool kernels_reach;
	/* A channel began with commands in it, so it is the driver's own. */
	bool has_first_commands;
	/* Other processes may have it. The pages that we have had in this turn. */
	bool joint;
	struct tnr_span touched;
	/* The pages that can fault. Those before and after are pinned in place. */
	uint32_t leased_first, leased_end;
	uint32_t watch_count, owed;
	/* As a whole: how far it has been sent or asked for, and has come. */
	enum {
		TNR_STAYING,
		TNR_UPLOADING,
		TNR_RETURNING
	} moving;
	uint32_t moved, arrived;
	/* A doorbell with a clock: how far the GPU's is ahead of ours. */
	bool has_clock;
	uint64_t clock_offset;
	/* The last fetch with hashes found a page that had not changed. */
	bool hashes_pay;
	/* When a writer was last given a window of many pages. */
	uint64_t granted_at;
	/* NULL until its first slice. */
	struct tnr_slices *slices;
	/* In an audit, the bytes of a pushbuffer that were sent. */
	uint8_t *sent_copy;
};

static inline uint8_t *tnr_region_page(const struct tnr_region *region,
				       uint64_t page)
{
	return tnr_memory_page(region->memory, page);
}

static inline bool tnr_page_is_pinned(const struct tnr_region *region,
				      uint32_t page)
{
	return page < region->leased_first || page >= region->leased_end;
}

/* The leased pages from @first up to @end. */
static inline struct tnr_span tnr_region_span(const struct tnr_region *region,
					      int64_t first, int64_t end)
{
	first = first < region->leased_first ? region->leased_first : first;
	end = end > region->leased_end ? region->leased_end : end;
	return first < end ? (struct tnr_span){ first, end - first } :
			     (struct tnr_span){ 0 };
}

static inline bool tnr_region_is_flagless(const struct tnr_region *region)
{
	return region->kind == TNR_KIND_UPLOAD ||
	       region->kind == TNR_KIND_DOWNLOAD;
}

/* No launch has been sent or found since gpud told that all work is done. */
static inline bool tnr_gpu_stays_idle(const struct tnr_regions *regions)
{
	return regions->dirty.skip_pinned;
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
bool tnr_backoff_ended_after(const struct tnr_backoff *backoff, uint64_t time,
			     uint64_t now);
void tnr_backoff_end(struct tnr_backoff *backoff, uint64_t now);

/* doorbell.c */
void tnr_doorbell_fault(struct tnr_region *region, bool write);
void tnr_doorbell_set_clock(struct tnr_region *region, uint64_t time);
/* Returns when it is next due, or TNR_FOREVER. */
uint64_t tnr_doorbell_poll(struct tnr_regions *regions);

/* walk.c: the walk that a fault belongs to, which may be a new one. */
struct tnr_walk *tnr_walk_follow(struct tnr_region *region, uint32_t page,
				 bool write);
struct tnr_window tnr_walk_window(const struct tnr_region *region,
				  const struct tnr_walk *walk);
/* Moves @window to the next. Returns false if that is too far to foresee. */
bool tnr_window_advance(const struct tnr_region *region,
			const struct tnr_walk *walk, struct tnr_window *window);
/* Its parts, from 0 on. One that lies outside the region is empty. */
uint32_t tnr_window_parts(const struct tnr_window *window);
struct tnr_span tnr_window_part(const struct tnr_region *region,
				const struct tnr_window *window,
				uint32_t index);

/* fetch.c: asks for the pages of @wanted that are stale, as @model says. */
void tnr_fetch(struct tnr_region *region, struct tnr_span wanted,
	       struct tnr_wire_fetch model);
/* The same, and they stay valid until an UNKEEP. */
void tnr_fetch_to_keep(struct tnr_region *region, struct tnr_span wanted);
bool tnr_page_needs_fetch(const struct tnr_page_state *state);

/* foresee.c */
void tnr_foresee_note(struct tnr_region *region, struct tnr_span span);

/* turn.c: whether the CPU may write it only in a turn. */
bool tnr_turn_is_needed(const struct tnr_region *region);
/* Asks for a turn if need be. Returns whether the CPU has it. */
bool tnr_turn_take(struct tnr_regions *regions);
int tnr_turn_granted(struct tnr_regions *regions, struct tnr_reader *frame);
/* Pages that need a turn have been granted; or found changed. */
void tnr_turn_note_grant(struct tnr_regions *regions, uint32_t pages,
			 bool bulk);
void tnr_turn_note_write(struct tnr_regions *regions);
/* Whether a send is due, to see if the turn is still in use. */
bool tnr_turn_is_due(const struct tnr_regions *regions);
/* Around each send; and after one that was due. */
void tnr_turn_before_send(struct tnr_regions *regions, bool launched);
void tnr_turn_after_send(struct tnr_regions *regions);
bool tnr_turn_expire(struct tnr_regions *regions);

/* joint.c: asks for a turn if need be. Returns whether this process has it. */
bool tnr_joint_take(struct tnr_regions *regions);
void tnr_joint_note_fetch(struct tnr_region *region, struct tnr_span span);
void tnr_joint_note_grant(struct tnr_region *region, uint32_t page);
int tnr_joint_receive(struct tnr_regions *regions, uint32_t type);
/* Ends the turn if it is over, and returns whether it has yet to. @wanted: by a fault. */
bool tnr_joint_poll(struct tnr_regions *regions, bool wanted);

/* io.c: keeps those pages valid that have gone stale under I/O. */
void tnr_io_keep(struct tnr_region *region, uint32_t first, uint32_t count);
/* The same, for a region whose copy on gpud is new, and holds zeros. */
void tnr_io_adopt(struct tnr_region *region);

/* slice.c */
void tnr_slice_poll(struct tnr_regions *regions);
int tnr_slice_receive(struct tnr_regions *regions, struct tnr_reader *frame);
void tnr_slice_end_all(struct tnr_region *region);

/* move.c */
void tnr_move_poll(struct tnr_regions *regions);

/* fault.c: serves the faults that can be served. */
void tnr_fault_serve(struct tnr_regions *regions);
bool tnr_fault_awaits_joint(const struct tnr_regions *regions);
/*
 * A page that the GPU never leaves alone goes stale as soon as it has arrived.
 * Before that, the thread that was woken for it gets a moment to use it.
 */
void tnr_fault_await_grace(struct tnr_region *region, uint32_t first,
			   uint32_t count);

/* dirty.c */
struct tnr_watch *tnr_dirty_add(struct tnr_region *region, uint32_t page,
				enum tnr_lane lane, bool zero);
/* While the GPU stands still no write can cross ours, so whole pages may be sent. */
static inline bool tnr_region_may_be_bare(const struct tnr_region *region)
{
	return region->anonymous && (tnr_turn_is_needed(region) ||
				     tnr_gpu_stays_idle(region->regions));
}

/* @passing: the writer is expected to fill all of them, and to go on. */
void tnr_dirty_lease(struct tnr_region *region, uint32_t first, uint32_t count,
		     bool bulk, bool passing);
/* Has the bare pages that are still open go with the next batch, and twinned. */
void tnr_dirty_clothe(struct tnr_regions *regions);
void tnr_dirty_remove(struct tnr_regions *regions, struct tnr_watch *watch);
void tnr_dirty_protect_closing(struct tnr_regions *regions);
void tnr_dirty_renew_moved(struct tnr_regions *regions);

/*
 * send.c: the two halves of tnr_regions_send(). Between them, pages that are not
 * dirty may be made so. If the first returns false, only flagless pages are left
 * for the second to send. Unless @all, or with a launch, open bare pages stay.
 */
bool tnr_send_begin(struct tnr_regions *regions, bool all);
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
/* Makes the stores to pinned pages that those have left, all at once. */
void tnr_merge_pinned(struct tnr_regions *regions);

#endif
