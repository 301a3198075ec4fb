// SPDX-License-Identifier: MIT
/*
 * libcuda copies ordinary memory through two buffers, filling one half of each
 * while the GPU works on the other. Only launches and semaphores order those
 * bytes, so they need no consistent snapshot. That matters: waiting for one
 * would mean waiting for the other half, and the halves would never overlap.
 *
 * They are allocated as the application's buffers are. What tells them apart is
 * that libcuda makes them after a context's channels and before its debugger
 * object, when the application cannot yet use that context.
 */
#include "forwarder/object.h"
#include "lib/abi/nvidia.h"

#define GT200_DEBUGGER 0x83de
#define STAGING_PAGES 512

/* Returns the region if it is a copy buffer. */
static struct tnr_region *confirm(struct tnr_session *session, uint32_t id)
{
	struct tnr_region *region = tnr_map_get(&session->regions, id);

	if (!region || region->pages != STAGING_PAGES ||
	    tnr_region_is_pinned(region))
		return NULL;
	region->staging = true;
	return region;
}

void tnr_staging_after(struct tnr_session *session,
		       const struct tnr_exchange *exchange)
{
	const struct tnr_row *class_row =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_ALLOC) ?
			exchange->plan.inner :
			NULL;
	const struct tnr_region *region =
		tnr_map_get(&session->regions, exchange->wire.region);
	struct tnr_staging *found = &session->staging;

	if (class_row && class_row->flags & TNR_ROW_CHANNEL) {
		*found = (struct tnr_staging){ .expected = true };
	} else if (class_row && class_row->id == GT200_DEBUGGER) {
		struct tnr_region *upload = confirm(session, found->upload);

		/* The CPU only writes it, and the next wait reports the loss. */
		if (upload)
			tnr_region_keep_on_loss(upload);
		confirm(session, found->download);
		*found = (struct tnr_staging){ 0 };
	} else if (!region || !found->expected) {
		return;
	} else if (!found->upload) {
		if (region->object && region->object->write_combined)
			found->upload = region->id;
	} else if (region->claimed) {
		found->download = region->id;
		found->expected = false;
	}
}
