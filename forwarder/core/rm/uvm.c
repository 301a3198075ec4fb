// SPDX-License-Identifier: MIT
/* UVM's address space: managed memory, and the GPU's addresses for objects. */
#include "forwarder/core/rm/private.h"

#include <stdlib.h>

/* No file has this id, so gpud cannot map it, and the pages are lost. */
#define NO_FILE UINT32_MAX

struct gpu_range {
	struct nv_uvm_range range;
	uint32_t client, memory;
	/* For write-combined memory: the call that mapped it. */
	struct tnr_wire_ioctl call;
	uint32_t params_size;
	_Alignas(8) uint8_t params[];
};

static void forget_ranges(struct tnr_map *map, uint64_t base, uint64_t length)
{
	struct gpu_range *last;

	while (length && (last = tnr_map_floor(map, base + length - 1)) &&
	       last->range.base + last->range.length > base)
		free(tnr_map_remove(map, last->range.base));
}

static struct gpu_range *add_range(struct tnr_map *map,
				   const struct nv_uvm_range *range,
				   uint32_t params_size)
{
	struct gpu_range *added = tnr_zalloc(sizeof(*added) + params_size);

	added->range = *range;
	added->params_size = params_size;
	forget_ranges(map, range->base, range->length);
	free(tnr_map_put(map, range->base, added));
	return added;
}

/* Makes the same call again, with less access. */
static void protect_range(struct tnr_rm *rm, struct gpu_range *range)
{
	const struct tnr_rm_object *root =
		tnr_rm_find(rm, range->client, range->client);
	uint8_t *end = range->params + range->params_size;
	struct nv_uvm_map_external_tail *tail = (void *)(end - sizeof(*tail));
	struct nv_uvm_gpu_mapping *gpu =
		(void *)(range->params + sizeof(range->range));
	struct tnr_link *link = &rm->connection->link;

	for (; (uint8_t *)(gpu + 1) <= (uint8_t *)tail; gpu++)
		gpu->type = NV_UVM_READ_ONLY;
	tail->fd = root ? root->file : 0;
	tnr_link_begin(link, TNR_FRAME_PROTECT, &range->call,
		       sizeof(range->call));
	tnr_buffer_put_blob(&link->out, range->params, range->params_size);
	tnr_link_end(link);
}

void tnr_uvm_protect(struct tnr_rm_mapping *mapping, enum tnr_region_kind kind)
{
	struct tnr_rm_object *object = mapping->object;
	struct tnr_rm *rm = mapping->rm;

	if (!object || object->protected)
		return;
	object->protected = true;
	for (size_t i = 0; i < rm->gpu_ranges.count; i++) {
		struct gpu_range *range = rm->gpu_ranges.entries[i].value;

		if (range->params_size &&
		    tnr_rm_find(rm, range->client, range->memory) == object)
			protect_range(rm, range);
	}
	tnr_region_classify(mapping->region, kind);
}

static void add_external(struct tnr_rm *rm, const struct tnr_exchange *exchange)
{
	const struct tnr_piece *piece = &exchange->plan.pieces[0];
	const struct nv_uvm_map_external_tail *tail =
		(void *)(piece->data + piece->size - sizeof(*tail));
	struct tnr_rm_object *object =
		tnr_rm_find(rm, tail->client, tail->memory);
	struct gpu_range *range = add_range(
		&rm->gpu_ranges, (void *)piece->data,
		object && object->use == TNR_USE_WRITE_COMBINED ? piece->size :
								  0);

	range->client = tail->client;
	range->memory = tail->memory;
	range->call =
		(struct tnr_wire_ioctl){ .file = exchange->wire.file,
					 .request = exchange->wire.request };
	memcpy(range->params, piece->data, range->params_size);
	if (!object)
		return;
	object->in_uvm = true;
	tnr_alias_spread_uvm(object);
	if (object->protected)
		protect_range(rm, range);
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

void tnr_uvm_after(struct tnr_rm *rm, const struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	const struct nv_uvm_range *range = (void *)plan->pieces[0].data;
	struct nv_uvm_range freed;

	switch (plan->row->id) {
	case UVM_MAP_EXTERNAL_ALLOCATION:
		add_external(rm, exchange);
		break;
	case UVM_ALLOC_SEMAPHORE_POOL:
		add_range(&rm->semaphore_pools, range, 0);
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

struct tnr_rm_mapping *tnr_uvm_resolve(struct tnr_rm *rm, uint32_t client,
				       uint64_t address, uint64_t size,
				       uint64_t *offset)
{
	const struct gpu_range *found = tnr_map_floor(&rm->gpu_ranges, address);

	if (!found || found->client != client ||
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
				TNR_KIND_MANAGED
	};
	struct tnr_rm_mapping *mapping = tnr_rm_mapping_new(rm, memory, spec);

	if (!mapping)
		return;
	mapping->uvm_address = address;
	/* Writes to whatever was at this address must arrive before it goes. */
	tnr_regions_send(rm->regions);
	tnr_region_announce(mapping->region, file ?: NO_FILE, address);
}
