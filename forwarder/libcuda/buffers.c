// SPDX-License-Identifier: MIT
/* Telling libcuda's own buffers from the application's. */
#include "forwarder/libcuda/hints.h"
#include "lib/abi/cost.h"
#include "lib/abi/nvidia.h"

#define SEEN_BRANCH 580
#define COPY_BUFFER_PAGES 512
#define SEMAPHORE_ATTR                                                        \
	(NV_COHERENCY_CACHED << NV_ATTR_COHERENCY_SHIFT | NV_ATTR_IN_SYSTEM | \
	 NV_ATTR_NONCONTIGUOUS | NV_ATTR_SMALL_PAGES)

bool tnr_hints_apply(const struct tnr_abi *abi)
{
	return tnr_env_is("TNR_HINTS", "1") ||
	       (!tnr_env_is("TNR_HINTS", "0") &&
		tnr_abi_branch(abi) == SEEN_BRANCH);
}

/*
 * libcuda keeps its semaphores in small pages of cached system memory. What the
 * application gets of that class is write-combined, or has other attributes. Of
 * libcuda's own, only the pool of progress counters may be cached by the GPU.
 */
enum tnr_memory_use tnr_hint_memory_use(const void *params)
{
	uint32_t attr = tnr_get32(params, NV_MEMORY_ATTR_AT);
	uint32_t attr2 = tnr_get32(params, NV_MEMORY_ATTR2_AT);

	if (attr >> NV_ATTR_COHERENCY_SHIFT == NV_COHERENCY_WRITE_COMBINE)
		return TNR_USE_WRITE_COMBINED;
	if (attr != SEMAPHORE_ATTR)
		return TNR_USE_UNKNOWN;
	if (attr2 == (NV_ATTR2_NO_ZBC | NV_ATTR2_GPU_CACHEABLE_YES))
		return TNR_USE_COUNTERS;
	return attr2 == (NV_ATTR2_NO_ZBC | NV_ATTR2_GPU_CACHEABLE_NO) ?
		       TNR_USE_SEMAPHORES :
		       TNR_USE_UNKNOWN;
}

/* The two lowest bits are 1 from the launch on, and 2 once the grid has ended. */
uint32_t tnr_hint_grid_end(enum tnr_memory_use use, uint32_t stored)
{
	return use == TNR_USE_COUNTERS && stored % 4 == 1 ? stored + 1 : 0;
}

/* Nothing checks this guess, so it stops at the last chip that it was seen on. */
bool tnr_hint_knows_macros(const struct tnr_object *channel)
{
	return channel->class_id <= HOPPER_CHANNEL_GPFIFO_A;
}

/*
 * The application's write-combined memory is allocated as the pushbuffer is, but
 * only libcuda can write a channel's first commands. The checkpoint code's lone
 * channel has a small buffer, which holds data too.
 */
bool tnr_hint_is_pushbuffer(const struct tnr_object *channel,
			    enum tnr_memory_use use, uint64_t pages)
{
	return use == TNR_USE_WRITE_COMBINED && pages >= COPY_BUFFER_PAGES &&
	       channel->parent &&
	       channel->parent->class_id == KEPLER_CHANNEL_GROUP_A;
}

static void note_region(struct tnr_copy_buffers *found,
			const struct tnr_new_region *region)
{
	/* One of another size takes the place, and is never confirmed. */
	uint32_t id = region->pages == COPY_BUFFER_PAGES ? region->id :
							   UINT32_MAX;

	if (region->use == TNR_USE_WRITE_COMBINED && found->upload)
		found->upload = found->download = UINT32_MAX;
	else if (region->use == TNR_USE_WRITE_COMBINED)
		found->upload = id;
	else if (region->registered && found->upload && !found->download)
		found->download = id;
}

/*
 * libcuda copies ordinary memory through two buffers, filling one half of each
 * while the GPU works on the other. Only launches and semaphores order those
 * bytes, so they need no consistent snapshot. That matters: waiting for one
 * would mean waiting for the other half, and the halves would never overlap.
 *
 * They are allocated as the application's buffers are. What tells them apart is
 * that a thread makes them between a context's last channel and its debugger
 * object, and so while it is inside libcuda.
 */
struct tnr_copy_buffers
tnr_hint_copy_buffers(struct tnr_map *searches, uint32_t thread,
		      const struct tnr_plan *plan,
		      const struct tnr_new_region *region)
{
	const struct tnr_row *class_row =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC) ? plan->inner : NULL;
	struct tnr_copy_buffers *found = tnr_map_get(searches, thread);
	struct tnr_copy_buffers confirmed = { 0 };

	if (class_row && class_row->flags & TNR_ROW_CHANNEL) {
		free(tnr_map_put(searches, thread, tnr_zalloc(sizeof(*found))));
	} else if (found && class_row && class_row->id == GT200_DEBUGGER) {
		confirmed = *found;
		free(tnr_map_remove(searches, thread));
	} else if (found && region->id) {
		note_region(found, region);
	}
	return confirmed;
}

/*
 * A checkpoint passes GPU memory through two buffers, as a copy does. A thread of
 * libcuda's own makes them, right after the only channel that is in no group and
 * yet is registered with UVM.
 */
bool tnr_hint_is_staging(struct tnr_staging_search *search,
			 const struct tnr_object_tree *objects, uint32_t thread,
			 const struct tnr_plan *plan)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const struct tnr_object *parent;
	bool registers, matches;

	if (alloc && plan->inner->flags & TNR_ROW_CHANNEL) {
		parent = tnr_object_find(objects, alloc->client, alloc->parent);
		if (parent && parent->class_id != KEPLER_CHANNEL_GROUP_A)
			*search =
				(struct tnr_staging_search){ thread, true, 0 };
		else if (thread == search->thread)
			*search = (struct tnr_staging_search){ 0 };
	}
	if (thread != search->thread)
		return false;
	registers = tnr_plan_uvm(plan, UVM_REGISTER_CHANNEL);
	if (registers || tnr_plan_escape(plan, NV_ESC_RM_FREE))
		*search = (struct tnr_staging_search){
			thread, .left = registers && search->has_channel ? 2 : 0
		};
	if (!search->left || !alloc || alloc->class_id != NV01_MEMORY_SYSTEM)
		return false;
	matches = tnr_plan_cost(plan).pinned_bytes ==
		  COPY_BUFFER_PAGES * TNR_PAGE_SIZE;
	search->left = matches ? search->left - 1 : 0;
	return matches;
}
