// SPDX-License-Identifier: MIT
/*
 * Regions that the application's own memory backs: cudaMallocHost() and
 * cudaHostRegister(). gpud has the driver pin a copy in its place.
 */
#include "forwarder/core/rm/inventory.h"
#include "forwarder/core/rm/private.h"
#include "lib/base/log.h"

static struct tnr_rm_mapping *
create(struct tnr_rm *rm, const struct tnr_registration *registration)
{
	static const enum tnr_region_kind kinds[] = {
		[TNR_REGISTRATION_REMAPPED] = TNR_KIND_DATA,
		[TNR_REGISTRATION_BORROWED] = TNR_KIND_BORROWED,
		[TNR_REGISTRATION_PINNED] = TNR_KIND_PINNED,
	};
	bool pinned = registration->kind == TNR_REGISTRATION_PINNED;
	const struct tnr_region_spec spec = {
		.kind = kinds[registration->kind],
		.read_only = pinned && registration->read_only,
	};
	struct tnr_rm_mapping *mapping =
		tnr_rm_mapping_new(rm, registration->memory, spec);

	if (!mapping)
		return NULL;
	mapping->is_registered = true;
	tnr_region_announce(mapping->region, 0, 0);
	mapping->moving = !pinned && registration->has_content;
	if (mapping->moving)
		tnr_region_upload(mapping->region);
	else
		tnr_region_keep_edges(mapping->region);
	return mapping;
}

uint32_t tnr_rm_register(struct tnr_rm *rm, struct tnr_exchange *exchange,
			 const struct tnr_registration *registration)
{
	bool known = registration->kind == TNR_REGISTRATION_KNOWN;
	struct tnr_rm_mapping *mapping =
		known ? tnr_region_owner(registration->memory->owner) :
			create(rm, registration);

	if (!mapping)
		return NV_ERR_NO_MEMORY;
	if (!mapping->is_registered) {
		tnr_log("cannot register memory that the driver itself has mapped");
		return NV_ERR_NOT_SUPPORTED;
	}
	if (!mapping->registrations && known &&
	    mapping->spec.kind == TNR_KIND_BORROWED) {
		tnr_log("cannot register memory that another thread is unregistering");
		return NV_ERR_NOT_SUPPORTED;
	}

	if (tnr_region_is_detached(mapping->region)) {
		tnr_region_announce(mapping->region, 0, 0);
		tnr_region_attach(mapping->region);
		mapping->moving = true;
	}
	mapping->registrations++;
	exchange->registered = mapping;
	exchange->wire.region = mapping->id;
	exchange->wire.first_page = known ? registration->first_page : 0;
	return NV_OK;
}

/*
 * Remapped memory stays a region until it is unmapped, which libcuda does next.
 * Fetching it all first, to hand it back, would make that free very slow.
 */
void tnr_registration_put(struct tnr_rm_mapping *mapping)
{
	struct tnr_rm *rm = mapping->rm;

	if (--mapping->registrations)
		return;
	if (mapping->spec.kind == TNR_KIND_BORROWED && !mapping->lent) {
		tnr_region_give_back(mapping->region);
	} else if (mapping->spec.kind == TNR_KIND_BORROWED &&
		   !rm->connection->failed) {
		mapping->moving = true;
		rm->returning++;
		tnr_region_return(mapping->region);
		return;
	}
	if (mapping->unmapped || mapping->spec.kind != TNR_KIND_DATA)
		tnr_rm_mapping_destroy(mapping);
}

void tnr_registration_moved(void *context, void *owner)
{
	struct tnr_rm_mapping *mapping = owner;
	struct tnr_rm *rm = context;

	mapping->moving = false;
	if (mapping->registrations)
		return;
	rm->returning -= mapping->spec.kind == TNR_KIND_BORROWED;
	if (mapping->unmapped || mapping->spec.kind == TNR_KIND_BORROWED)
		tnr_rm_mapping_destroy(mapping);
}

bool tnr_rm_has_only_pinned(const struct tnr_rm *rm)
{
	for (size_t i = 0; i < rm->mappings.count; i++) {
		const struct tnr_rm_mapping *mapping =
			rm->mappings.entries[i].value;

		if (!mapping->is_registered || mapping->registrations ||
		    mapping->moving || mapping->spec.kind != TNR_KIND_DATA)
			return false;
	}
	return true;
}

bool tnr_rm_gather(struct tnr_rm *rm)
{
	bool gathered = true;

	for (size_t i = 0; i < rm->mappings.count; i++) {
		struct tnr_rm_mapping *mapping = rm->mappings.entries[i].value;

		if (tnr_region_is_detached(mapping->region))
			continue;
		gathered = false;
		if (!mapping->moving)
			tnr_region_return(mapping->region);
		mapping->moving = true;
	}
	return gathered;
}

bool tnr_rm_is_moving(const struct tnr_exchange *exchange)
{
	return (exchange->registered && exchange->registered->moving) ||
	       (exchange->returning && exchange->returning->returning);
}

void tnr_rm_end(struct tnr_exchange *exchange)
{
	if (exchange->registered)
		tnr_registration_put(exchange->registered);
}
