// SPDX-License-Identifier: MIT
/*
 * Regions that the application's own memory backs: cudaMallocHost() and
 * cudaHostRegister(). gpud has the driver pin a copy in its place.
 */
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#define UPLOAD_STEP_PAGES 4096

/* Nothing can fault on these pages, so both hosts watch them all the time. */
static void watch_pinned(struct tnr_region *region)
{
	for (uint32_t page = 0; page < region->pages; page++) {
		tnr_dirty_add(region, page, tnr_pinned_lane(region->pages),
			      true);
		region->states[page].content = TNR_VALID;
	}
}

/* gpud's copy starts as zeros. The pages here stay stale, but are right. */
static void upload_remapped(struct tnr_region *region)
{
	struct tnr_session *session = region->session;

	for (uint32_t page = 0; page < region->pages; page++) {
		struct tnr_watch *watch =
			tnr_dirty_add(region, page, TNR_LANE_BULK, true);

		watch->term = 1;
		tnr_dirty_close(session, watch);
		if (session->closing.count >= UPLOAD_STEP_PAGES)
			tnr_send_changes(session);
	}
}

static struct tnr_region *create(struct tnr_session *session,
				 const struct tnr_registration *registration)
{
	bool pinned = registration->kind == TNR_REGISTRATION_PINNED;
	struct tnr_region *region = tnr_region_new(
		session, registration->memory, pinned ? TNR_REGION_PINNED : 0);

	if (!region)
		return NULL;
	region->is_registered = true;
	region->writable = !(pinned && registration->read_only);
	tnr_region_announce(region, 0);
	if (pinned)
		watch_pinned(region);
	else if (registration->has_content)
		upload_remapped(region);
	return region;
}

uint32_t tnr_registration_accept(struct tnr_session *session,
				 struct tnr_exchange *exchange,
				 const struct tnr_registration *registration)
{
	bool known = registration->kind == TNR_REGISTRATION_KNOWN;
	struct tnr_region *region = known ? registration->memory->owner :
					    create(session, registration);

	if (!region)
		return NV_ERR_NO_MEMORY;
	if (!region->is_registered) {
		tnr_log("cannot register memory that the driver itself has mapped");
		return NV_ERR_NOT_SUPPORTED;
	}

	region->registrations++;
	exchange->registered = region;
	exchange->wire.region = region->id;
	exchange->wire.first_page = known ? registration->first_page : 0;
	return NV_OK;
}

/*
 * Remapped memory stays a region until it is unmapped, which libcuda does next.
 * Fetching it all first, to hand it back, would make that free very slow.
 */
void tnr_registration_put(struct tnr_region *region)
{
	if (!--region->registrations &&
	    (region->unmapped || tnr_region_is_pinned(region)))
		tnr_region_destroy(region);
}
