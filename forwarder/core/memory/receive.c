// SPDX-License-Identifier: MIT
/*
 * What the GPU wrote reaches the application, a whole batch at once.
 *
 * A batch does not say which of its changes are flags for which. So the pages
 * that it changes are hidden from the application until all are done, and the
 * port makes its stores to pinned pages at one instant meanwhile. Two
 * exceptions keep a loop of launches and waits free of faults. One change needs
 * no hiding if it is a single store that comes after the others. And libcuda's
 * progress counters come last of all, in plain sight: nothing else depends on
 * them, and one that lags for the few stores between can only make finished
 * work look unfinished.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

/* The frame follows. */
struct held_frame {
	uint32_t type, size;
};

/* Sets @run->region to NULL if the frame crossed that region's end. */
static int peek_run(struct tnr_regions *regions, struct tnr_reader frame,
		    struct tnr_run *run)
{
	run->wire = tnr_reader_get(&frame, struct tnr_wire_pages);
	if (!run->wire)
		return -EPROTO;
	run->region = tnr_map_get(&regions->all, run->wire->region);
	if (run->region &&
	    !tnr_fits(run->wire->first, run->wire->count, run->region->pages))
		return -EPROTO;
	return 0;
}

static bool is_single_store(uint32_t type, struct tnr_reader frame)
{
	return type == TNR_FRAME_PATCH && tnr_patch_is_one_store(frame);
}

static bool has_pinned_pages(struct tnr_run run)
{
	return tnr_region_span(run.region, run.wire->first,
			       run.wire->first + run.wire->count)
		       .count != run.wire->count;
}

static void hide(struct tnr_run run)
{
	struct tnr_page_state *states = run.region->states + run.wire->first;
	struct tnr_regions *regions = run.region->regions;
	bool visible = false;

	for (uint32_t i = 0; i < run.wire->count; i++) {
		states[i].hidden = !states[i].direct;
		visible |= states[i].access != TNR_ACCESS_NONE;
	}
	tnr_region_enforce(run.region, run.wire->first, run.wire->count);
	tnr_buffer_put(&regions->hidden_runs, run.wire, sizeof(*run.wire));
	regions->connection->stats.hides += visible;
}

static void reveal_all(struct tnr_regions *regions)
{
	const struct tnr_wire_pages *runs = (void *)regions->hidden_runs.data;
	size_t count = regions->hidden_runs.size / sizeof(*runs);

	for (size_t i = 0; i < count; i++) {
		struct tnr_region *region =
			tnr_map_get(&regions->all, runs[i].region);
		uint32_t first = runs[i].first, end = first + runs[i].count;

		/* Frames are small. The port does better with whole ranges. */
		while (i + 1 < count && runs[i + 1].region == runs[i].region &&
		       runs[i + 1].first == end)
			end += runs[++i].count;
		if (!region)
			continue;
		for (uint32_t page = first; page < end; page++)
			region->states[page].hidden = false;
		tnr_region_enforce(region, first, end - first);
	}
	regions->hidden_runs.size = 0;
}

static int take_change(struct tnr_run run, uint32_t type,
		       struct tnr_reader *frame)
{
	struct tnr_regions *regions = run.region->regions;
	struct held_frame held = { type, frame->left };

	if (run.wire->count > TNR_MAX_FRAME_PAGES)
		return -EPROTO;
	regions->connection->active = true;
	if (run.region->kind == TNR_KIND_COUNTERS)
		regions->gpu_busy_at = regions->connection->now;
	/* Nobody reads a copy buffer before its semaphore has moved. */
	if (tnr_region_is_flagless(run.region) && type == TNR_FRAME_PATCH)
		return tnr_merge_frame(run, type, frame);
	/*
	 * Semaphores stay readable if the link is lost, so they must never hold
	 * a part of a batch. A send must not find pinned pages and their twins
	 * apart.
	 */
	if (run.region->flags & TNR_REGION_FLAGS || has_pinned_pages(run) ||
	    is_single_store(type, *frame)) {
		if (frame->left % 8)
			return -EPROTO;
		tnr_buffer_put(&regions->held_frames, &held, sizeof(held));
		tnr_buffer_put(&regions->held_frames, frame->next, frame->left);
		return 0;
	}
	hide(run);
	return tnr_merge_frame(run, type, frame);
}

struct held {
	uint32_t type;
	struct tnr_reader frame;
	struct tnr_run run;
};

static bool next_held(struct tnr_regions *regions, struct tnr_reader *all,
		      struct held *held)
{
	const struct held_frame *header;

	while ((header = tnr_reader_get(all, struct held_frame))) {
		held->type = header->type;
		held->frame.left = header->size;
		held->frame.next = tnr_reader_take(all, header->size);
		if (!peek_run(regions, held->frame, &held->run) &&
		    held->run.region)
			return true;
	}
	return false;
}

#define for_each_held(held, regions)                                  \
	for (struct tnr_reader all = { (regions)->held_frames.data,   \
				       (regions)->held_frames.size }; \
	     next_held(regions, &all, &(held));)

/* The order in which the held frames land. */
enum stage {
	STAGE_HIDDEN,
	STAGE_SINGLE,
	STAGE_COUNTERS,
};

/* The held frame that may land in plain sight, after those that may not. */
static const uint8_t *choose_single(struct tnr_regions *regions)
{
	const uint8_t *single = NULL;
	struct held held;

	for_each_held(held, regions) {
		const struct tnr_region *region = held.run.region;

		/* A flag in pinned memory would come ahead of it. */
		if (has_pinned_pages(held.run))
			return NULL;
		if (region->kind != TNR_KIND_COUNTERS &&
		    is_single_store(held.type, held.frame) &&
		    region->states[held.run.wire->first].access)
			single = held.frame.next;
	}
	return single;
}

static enum stage stage_of(const struct held *held, const uint8_t *single)
{
	if (held->run.region->kind == TNR_KIND_COUNTERS &&
	    held->type == TNR_FRAME_PATCH)
		return STAGE_COUNTERS;
	return held->frame.next == single ? STAGE_SINGLE : STAGE_HIDDEN;
}

static int apply_held(struct tnr_regions *regions)
{
	const uint8_t *single = choose_single(regions);
	struct held held;
	int error = 0;

	for_each_held(held, regions)
		if (stage_of(&held, single) == STAGE_HIDDEN)
			hide(held.run);

	for (enum stage stage = 0; stage <= STAGE_COUNTERS; stage++) {
		for_each_held(held, regions)
			if (stage_of(&held, single) == stage)
				error |= tnr_merge_frame(held.run, held.type,
							 &held.frame);
		tnr_merge_pinned(regions);
	}
	tnr_buffer_reset(&regions->held_frames);
	return error;
}

static int commit(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_commit *wire =
		tnr_reader_get(frame, struct tnr_wire_commit);

	if (!wire || apply_held(regions))
		return -EPROTO;
	reveal_all(regions);
	tnr_unacked_trim(regions, wire->ack);
	regions->gpu_idle = regions->done_submits == regions->submits;
	regions->dirty.skip_pinned = regions->gpu_idle;
	if (wire->confirm)
		tnr_link_send(regions->link, TNR_FRAME_LANDED, NULL, 0);
	regions->connection->stats.batches_in++;
	/* Before a later frame can take the pages away again. */
	tnr_fault_serve(regions);
	return 0;
}

static bool is_shared_edge(const struct tnr_region *region, uint32_t page)
{
	return region->memory->shares_edges &&
	       (!page || page == region->pages - 1);
}

static void withdraw(struct tnr_run run, enum tnr_content content)
{
	struct tnr_page_state *states = run.region->states + run.wire->first;
	struct tnr_regions *regions = run.region->regions;

	tnr_fault_await_grace(run.region, run.wire->first, run.wire->count);
	for (struct tnr_page_state *state = states;
	     state < states + run.wire->count; state++) {
		if (state->direct || (content == TNR_STALE &&
				      (state->content != TNR_VALID ||
				       run.region->moving == TNR_RETURNING)))
			continue;
		/* Registered memory is LOST only if gpud has never had it. */
		if (content == TNR_LOST &&
		    is_shared_edge(run.region, state - run.region->states)) {
			state->content = TNR_VALID;
			continue;
		}
		state->content = content;
		state->kept = false;
		state->granted = content == TNR_LOST ? TNR_ACCESS_LOST :
						       TNR_ACCESS_NONE;
		tnr_backoff_end(&state->read_backoff, regions->connection->now);
		if (state->watch)
			tnr_lease_close(&regions->dirty, state->watch);
	}
	tnr_region_enforce(run.region, run.wire->first, run.wire->count);
	/* What is fetched for a page that I/O holds is merged by its twin. */
	for (uint32_t i = 0; i < run.wire->count; i++)
		if (states[i].in_io && states[i].watch &&
		    states[i].watch->lane == TNR_LANE_BARE)
			tnr_regions_send(regions);
	tnr_io_keep(run.region, run.wire->first, run.wire->count);
}

static int store_word(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_word *word =
		tnr_reader_get(frame, struct tnr_wire_word);
	struct tnr_region *region;

	if (!word)
		return -EPROTO;
	region = tnr_map_get(&regions->all, word->region);
	if (!region)
		return 0;
	if (word->offset % sizeof(word->value) ||
	    word->offset >= region->pages * TNR_PAGE_SIZE)
		return -EPROTO;

	if (region->states[word->offset / TNR_PAGE_SIZE].direct)
		*(volatile uint32_t *)(region->memory->view + word->offset) =
			word->value;
	regions->ops->got_word(regions->context, region->owner, word->offset);
	return 0;
}

static int set_clock(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_clock *clock =
		tnr_reader_get(frame, struct tnr_wire_clock);
	struct tnr_region *region;

	if (!clock)
		return -EPROTO;
	region = tnr_map_get(&regions->all, clock->region);
	if (region && region->kind == TNR_KIND_DOORBELL)
		tnr_doorbell_set_clock(region, clock->time);
	return 0;
}

static int note_idle(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_idle *idle =
		tnr_reader_get(frame, struct tnr_wire_idle);

	if (!idle)
		return -EPROTO;
	regions->done_submits = idle->submits;
	return 0;
}

int tnr_regions_receive(struct tnr_regions *regions, uint32_t type,
			struct tnr_reader *frame)
{
	struct tnr_run run;

	if (type == TNR_FRAME_COMMIT)
		return commit(regions, frame);
	if (type == TNR_FRAME_WORD)
		return store_word(regions, frame);
	if (type == TNR_FRAME_BYTES)
		return tnr_slice_receive(regions, frame);
	if (type == TNR_FRAME_CLOCK)
		return set_clock(regions, frame);
	if (type == TNR_FRAME_IDLE)
		return note_idle(regions, frame);
	if (type == TNR_FRAME_TURN_GRANT)
		return tnr_turn_granted(regions, frame);
	if (type == TNR_FRAME_JOINT_GRANT || type == TNR_FRAME_JOINT_RECALL)
		return tnr_joint_receive(regions, type);
	if (peek_run(regions, *frame, &run))
		return -EPROTO;

	switch (type) {
	case TNR_FRAME_PATCH:
	case TNR_FRAME_CONTENT:
		return run.region ? take_change(run, type, frame) : 0;
	case TNR_FRAME_STALE:
	case TNR_FRAME_LOST:
		if (run.region && has_pinned_pages(run))
			return -EPROTO;
		if (run.region)
			withdraw(run,
				 type == TNR_FRAME_LOST ? TNR_LOST : TNR_STALE);
		return 0;
	default:
		return -EPROTO;
	}
}
