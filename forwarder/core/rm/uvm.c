// SPDX-License-Identifier: MIT
/* UVM's address space: managed memory, and the GPU's addresses for objects. */
#include "forwarder/core/rm/private.h"

#include <stdlib.h>

/* No file has this id, so gpud cannot map it, and the pages are lost. */
#define NO_FILE UINT32_MAX

struct gpu_range {
	struct nv_uvm_range range;
	uint32_t client, memory;
};

static void forget_ranges(struct tnr_map *map, uint64_t base, uint64_t length)
{
	struct gpu_range *last;

	while (length && (last = tnr_map_floor(map, base + length - 1)) &&
	       last->range.base + last->range.length > base)
		free(tnr_map_remove(map, last->range.base));
}

static void add_range(struct tnr_map *map, struct gpu_range range)
{
	forget_ranges(map, range.range.base, range.range.length);
	free(tnr_map_put(map, range.range.base,
			 memcpy(tnr_zalloc(sizeof(range)), &range,
				sizeof(range))));
}

/* From branch 590 on, UVM_FREE names only the start of its range. */
static struct nv_uvm_range freed_range(const struct tnr_plan *plan)
{
	const void *params = plan->pieces[0].data;

	return (struct nv_uvm_range){ .base = tnr_get64(params, 0),
				      .length = plan->status_at >= 16 ?
							tnr_get64(params, 8) :
							1 };
}

void tnr_uvm_before(struct tnr_rm *rm, const struct tnr_plan *plan)
{
	uint64_t base;

	if (!tnr_plan_uvm(plan, UVM_FREE))
		return;
	base = freed_range(plan).base;
	if (!base || !tnr_map_get(&rm->semaphore_pools, base))
		return;

	/* A look at a pool that has been freed would kill the worker. */
	for (size_t i = rm->mappings.count; i--;) {
		struct tnr_rm_mapping *mapping = rm->mappings.entries[i].value;

		if (mapping->uvm_address == base)
			tnr_rm_mapping_destroy(mapping);
	}
}

void tnr_uvm_after(struct tnr_rm *rm, const struct tnr_plan *plan)
{
	const struct tnr_piece *piece = &plan->pieces[0];
	const struct nv_uvm_range *range = (void *)piece->data;
	const struct nv_uvm_map_external_tail *tail;
	struct nv_uvm_range freed;

	switch (plan->row->id) {
	case UVM_MAP_EXTERNAL_ALLOCATION:
		tail = (void *)(piece->data + piece->size - sizeof(*tail));
		add_range(&rm->gpu_ranges,
			  (struct gpu_range){ *range, tail->client,
					      tail->memory });
		break;
	case UVM_ALLOC_SEMAPHORE_POOL:
		add_range(&rm->semaphore_pools,
			  (struct gpu_range){ .range = *range });
		break;
	case UVM_UNMAP_EXTERNAL:
		forget_ranges(&rm->gpu_ranges, range->base, range->length);
		break;
	case UVM_FREE:
		freed = freed_range(plan);
		forget_ranges(&rm->gpu_ranges, freed.base, freed.length);
		forget_ranges(&rm->semaphore_pools, freed.base, freed.length);
		break;
	default:
		break;
	}
}

struct tnr_rm_mapping *tnr_uvm_resolve(struct tnr_rm *rm, uint64_t address,
				       uint64_t size, uint64_t *offset)
{
	const struct gpu_range *found = tnr_map_floor(&rm->gpu_ranges, address);

	if (!found ||
	    !tnr_fits(address - found->range.base, size, found->range.length))
		return NULL;
	*offset = address - found->range.base + found->range.offset;
	return tnr_rm_mapping_locate(
		tnr_rm_find(rm, found->client, found->memory), offset, size);
}

void tnr_rm_uvm_mapped(struct tnr_rm *rm, uint32_t file,
		       struct tnr_memory *memory, uint64_t address)
{
	const struct tnr_region_spec spec = {
		.kind = tnr_map_get(&rm->semaphore_pools, address) ?
				TNR_KIND_SEMAPHORES :
				TNR_KIND_DATA
	};
	struct tnr_rm_mapping *mapping = tnr_rm_mapping_new(rm, memory, spec);

	if (!mapping)
		return;
	mapping->uvm_address = address;
	/* Writes to whatever was at this address must arrive before it goes. */
	tnr_regions_send(rm->regions);
	tnr_region_announce(mapping->region, file ?: NO_FILE, address);
}
