// SPDX-License-Identifier: MIT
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
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"

#define GT200_DEBUGGER 0x83de
#define STAGING_PAGES 512

/* Returns the region if it is a copy buffer. */
static struct tnr_region *confirm(struct tnr_session *session, uint32_t id)
{
	struct tnr_region *region = tnr_map_get(&session->regions, id);

	if (!region || region->pages != STAGING_PAGES ||
	    tnr_region_is_pinned(region) || session->staging.ambiguous)
		return NULL;
	region->staging = true;
	return region;
}

static void classify_upload(struct tnr_region *region)
{
	region->upload = true;
	tnr_map_put(&region->session->uploads, region->id, region);
	/* The CPU only writes it, and the next wait reports the loss. */
	tnr_region_keep_on_loss(region);
}

/* libcuda fills a half from its start, so a run is whole once its end changes. */
static bool is_filled(const struct tnr_page_state *run)
{
	const struct tnr_watch *last = run[TNR_MAX_FRAME_PAGES - 1].watch;
	const size_t at = TNR_PAGE_SIZE - TNR_LINE_SIZE;

	return last && !tnr_line_equal(last->live + at, last->twin + at);
}

static void follow_upload(struct tnr_region *region)
{
	struct tnr_session *session = region->session;

	for (const struct tnr_page_state *run = region->states;
	     run < region->states + STAGING_PAGES; run += TNR_MAX_FRAME_PAGES) {
		if (!is_filled(run))
			continue;
		for (int i = 0; i < TNR_MAX_FRAME_PAGES; i++)
			if (run[i].watch)
				tnr_watch_set_suspect(&session->dirty,
						      run[i].watch);
		tnr_send_flagless(session);
	}
}

void tnr_staging_follow_uploads(struct tnr_session *session)
{
	for (size_t i = 0; i < session->uploads.count; i++)
		follow_upload(session->uploads.entries[i].value);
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
		/* With an upload buffer found, this is another context's. */
		*found = (struct tnr_staging){ .expected = true,
					       .ambiguous = found->ambiguous ||
							    found->upload };
	} else if (class_row && class_row->id == GT200_DEBUGGER) {
		struct tnr_region *upload = confirm(session, found->upload);

		if (upload)
			classify_upload(upload);
		confirm(session, found->download);
		*found = (struct tnr_staging){ 0 };
	} else if (!region || !found->expected) {
		return;
	} else if (region->object && region->object->write_combined) {
		found->ambiguous |= found->upload != 0;
		found->upload = region->id;
	} else if (region->is_registered && found->upload && !found->download) {
		found->download = region->id;
	}
}
