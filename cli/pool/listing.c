// SPDX-License-Identifier: MIT
/* Reading what gpud answers. Its texts go to terminals and into JSON. */
#include "cli/pool/fleet.h"
#include "lib/base/text.h"

#define CLEAN(text) tnr_make_printable(text, sizeof(text), "")

bool tnr_fleet_read_answer(struct tnr_fleet_answer *answer,
			   struct tnr_reader *in)
{
	const void *bytes = tnr_reader_take(in, sizeof(*answer));

	if (!bytes)
		return false;
	memcpy(answer, bytes, sizeof(*answer));
	CLEAN(answer->model);
	CLEAN(answer->why);
	return answer->state <= TNR_FLEET_REFUSED;
}

static bool clean_all(struct tnr_listing *listing)
{
	struct tnr_fleet_listing *head = &listing->head;

	CLEAN(head->reason);
	for (uint32_t i = 0; i < head->gpu_count; i++) {
		if (listing->gpus[i].index >= TNR_MAX_GPUS)
			return false;
		CLEAN(listing->gpus[i].uuid);
		CLEAN(listing->gpus[i].model);
	}
	for (uint32_t i = 0; i < head->lease_count; i++) {
		CLEAN(listing->leases[i].client);
		CLEAN(listing->leases[i].name);
		CLEAN(listing->leases[i].type);
		CLEAN(listing->leases[i].label);
	}
	for (uint32_t i = 0; i < head->session_count; i++) {
		CLEAN(listing->sessions[i].client);
		CLEAN(listing->sessions[i].lease);
		CLEAN(listing->sessions[i].address);
	}
	return true;
}

bool tnr_listing_read(struct tnr_listing *listing, struct tnr_reader *in)
{
	struct tnr_fleet_listing *head = &listing->head;
	const void *bytes = tnr_reader_take(in, sizeof(*head));

	*listing = (struct tnr_listing){ 0 };
	if (!bytes)
		return false;
	memcpy(head, bytes, sizeof(*head));
	if (in->left ==
	    head->gpu_count * sizeof(*listing->gpus) +
		    head->lease_count * sizeof(*listing->leases) +
		    head->session_count * sizeof(*listing->sessions)) {
		listing->bytes =
			memcpy(tnr_zalloc(in->left + 1), in->next, in->left);
		listing->gpus = (void *)listing->bytes;
		listing->leases = (void *)(listing->gpus + head->gpu_count);
		listing->sessions =
			(void *)(listing->leases + head->lease_count);
		if (clean_all(listing))
			return true;
	}
	tnr_listing_free(listing);
	return false;
}

void tnr_listing_free(struct tnr_listing *listing)
{
	free(listing->bytes);
	*listing = (struct tnr_listing){ 0 };
}

const struct tnr_fleet_lease *
tnr_listing_holder(const struct tnr_listing *listing, uint32_t index)
{
	for (uint32_t i = 0; i < listing->head.lease_count; i++)
		if (listing->leases[i].gpus >> index & 1)
			return &listing->leases[i];
	return NULL;
}
