// SPDX-License-Identifier: MIT
/* Telling libcuda's own buffers from the application's. */
#include "forwarder/libcuda/hints.h"
#include "lib/abi/nvidia.h"

#define COPY_BUFFER_PAGES 512

/*
 * libcuda keeps its semaphores in cached system memory. What the application
 * gets of that class is write-combined, or has a place of its choosing. Of
 * libcuda's own, only the pool of progress counters may be cached by the GPU.
 */
enum tnr_memory_use tnr_hint_memory_use(const void *params)
{
	uint32_t attr2 = tnr_get32(params, NV_MEMORY_ATTR2_AT);

	if (tnr_get32(params, NV_MEMORY_ATTR_AT) >> NV_ATTR_COHERENCY_SHIFT ==
	    NV_COHERENCY_WRITE_COMBINE)
		return TNR_USE_WRITE_COMBINED;
	if (attr2 & (NV_ATTR2_32BIT_POINTER | NV_ATTR2_FIXED_NUMA_NODE))
		return TNR_USE_UNKNOWN;
	return (attr2 & NV_ATTR2_GPU_CACHEABLE) == NV_ATTR2_GPU_CACHEABLE_YES ?
		       TNR_USE_COUNTERS :
		       TNR_USE_SEMAPHORES;
}

/*
 * The application's write-combined memory is allocated as the pushbuffer is, and
 * the GPU writes to it. Only a channel's very first commands are sure to be
 * libcuda's own.
 */
bool tnr_hint_is_pushbuffer(enum tnr_memory_use use, bool first_commands)
{
	return use == TNR_USE_WRITE_COMBINED && first_commands;
}

static void note_region(struct tnr_copy_buffer_search *search,
			const struct tnr_new_region *region)
{
	struct tnr_copy_buffers *found = &search->found;
	/* One of another size takes the place, and is never confirmed. */
	uint32_t id = region->pages == COPY_BUFFER_PAGES ? region->id :
							   UINT32_MAX;

	if (region->use == TNR_USE_WRITE_COMBINED) {
		search->ambiguous |= found->upload != 0;
		found->upload = id;
	} else if (region->registered && found->upload && !found->download) {
		found->download = id;
	}
}

/*
 * libcuda copies ordinary memory through two buffers, filling one half of each
 * while the GPU works on the other. Only launches and semaphores order those
 * bytes, so they need no consistent snapshot. That matters: waiting for one
 * would mean waiting for the other half, and the halves would never overlap.
 *
 * They are allocated as the application's buffers are. What tells them apart is
 * that libcuda makes them after a context's channels and before its debugger
 * object, when the application cannot yet use that context. Another thread could
 * allocate for another context meanwhile; then neither buffer is trusted.
 */
struct tnr_copy_buffers
tnr_hint_copy_buffers(struct tnr_copy_buffer_search *search,
		      const struct tnr_plan *plan,
		      const struct tnr_new_region *region)
{
	const struct tnr_row *class_row =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC) ? plan->inner : NULL;
	struct tnr_copy_buffers confirmed = { 0 };

	if (class_row && class_row->flags & TNR_ROW_CHANNEL) {
		/* With an upload buffer found, this is another context's. */
		*search = (struct tnr_copy_buffer_search){
			.expected = true,
			.ambiguous = search->ambiguous || search->found.upload
		};
	} else if (class_row && class_row->id == GT200_DEBUGGER) {
		if (!search->ambiguous)
			confirmed = search->found;
		*search = (struct tnr_copy_buffer_search){ 0 };
	} else if (region->id && search->expected) {
		note_region(search, region);
	}
	return confirmed;
}
