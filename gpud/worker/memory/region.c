// SPDX-License-Identifier: MIT
/* The GPU host's copy of each region: the memory that the GPU really uses. */
#include "gpud/driver/driver.h"
#include "gpud/worker/checks/quota.h"
#include "gpud/worker/worker.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_COLLISIONS 8

struct tnr_real_region *tnr_real_region_new(uint32_t id, uint32_t flags,
					    enum tnr_backing backing,
					    uint64_t pages)
{
	struct tnr_real_region *region;
	struct tnr_watch **watches;

	if (!pages || pages > TNR_MAX_REGION_PAGES)
		return NULL;
	watches = calloc(pages, sizeof(void *));
	if (!watches)
		return NULL;
	region = tnr_zalloc(sizeof(*region));
	*region = (struct tnr_real_region){ .id = id,
					    .flags = flags,
					    .backing = backing,
					    .writable = true,
					    .references = 1,
					    .pages = pages,
					    .watches = watches };
	return region;
}

static void unmap(struct tnr_real_region *region)
{
	size_t size = region->pages * TNR_PAGE_SIZE;

	if (!region->base)
		return;
	if (region->backing == TNR_BACKING_ANONYMOUS)
		munmap(region->base, size);
	else
		tnr_driver_unmap(region->base, size);
	region->base = NULL;
}

void tnr_real_region_put(struct tnr_real_region *region)
{
	if (--region->references)
		return;
	unmap(region);
	free(region->watches);
	free(region);
}

void tnr_real_region_add(struct tnr_worker *worker,
			 struct tnr_real_region *region)
{
	if (tnr_map_get(&worker->regions, region->id) ||
	    worker->regions.count == TNR_MAX_REGIONS) {
		tnr_link_fail(&worker->link, -EPROTO);
		tnr_real_region_put(region);
		return;
	}
	tnr_map_put(&worker->regions, region->id, region);
	if (region->flags & TNR_REGION_USERMODE && region->base)
		tnr_map_put(&worker->usermodes, region->id, region);
}

struct tnr_real_region *tnr_real_region_find(struct tnr_worker *worker,
					     uint32_t id, uint64_t first,
					     uint64_t count)
{
	struct tnr_real_region *region = tnr_map_get(&worker->regions, id);

	return region && tnr_fits(first, count, region->pages) ? region : NULL;
}

volatile uint32_t *tnr_real_region_words(struct tnr_worker *worker, uint32_t id,
					 uint64_t offset, uint64_t size,
					 bool write)
{
	struct tnr_real_region *region = tnr_map_get(&worker->regions, id);

	if (!region || !region->base || (write && !region->writable) ||
	    (offset | size) % sizeof(uint32_t) ||
	    !tnr_fits(offset, size, region->pages * TNR_PAGE_SIZE))
		return NULL;
	return (uint32_t *)(region->base + offset);
}

struct tnr_watch *tnr_real_region_watch(struct tnr_worker *worker,
					struct tnr_real_region *region,
					uint32_t page, enum tnr_lane lane)
{
	struct tnr_watch *watch =
		tnr_watch_set_add(&worker->watched, lane,
				  region->base + page * TNR_PAGE_SIZE, false);

	watch->region = region;
	watch->page = page;
	watch->rank = tnr_region_rank(region->id, region->flags);
	region->watches[page] = watch;
	region->watch_count++;
	return watch;
}

void tnr_real_region_unwatch(struct tnr_worker *worker, struct tnr_watch *watch)
{
	struct tnr_real_region *region = watch->region;

	region->watches[watch->page] = NULL;
	region->watch_count--;
	tnr_watch_set_remove(&worker->watched, watch);
}

static void unwatch_all(struct tnr_worker *worker,
			struct tnr_real_region *region)
{
	for (uint32_t page = 0; region->watch_count; page++)
		if (region->watches[page])
			tnr_real_region_unwatch(worker, region->watches[page]);
	tnr_map_remove(&worker->usermodes, region->id);
}

static int map_anonymous(struct tnr_real_region *region)
{
	size_t size = region->pages * TNR_PAGE_SIZE;
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return -errno;
	madvise(base, size, MADV_HUGEPAGE);
	region->base = base;
	return 0;
}

/*
 * The client has mapped over these addresses, and has yet to say that the old
 * regions are gone. If it kept a part of one, that part is now lost.
 */
static void displace(struct tnr_worker *worker, uint64_t address, size_t size)
{
	for (size_t i = 0; i < worker->regions.count; i++) {
		struct tnr_real_region *old = worker->regions.entries[i].value;
		struct tnr_wire_pages all = { old->id, 0, old->pages, 0 };
		uint64_t start = (uintptr_t)old->base;

		if (old->backing != TNR_BACKING_MANAGED || !start ||
		    start >= address + size ||
		    address >= start + old->pages * TNR_PAGE_SIZE)
			continue;
		unwatch_all(worker, old);
		tnr_quota_unmap(worker, old);
		unmap(old);
		tnr_link_send(&worker->link, TNR_FRAME_LOST, &all, sizeof(all));
	}
}

static int map_managed(struct tnr_worker *worker,
		       struct tnr_real_region *region,
		       const struct tnr_wire_region *wire)
{
	struct tnr_device_file *file = tnr_map_get(&worker->files, wire->file);
	size_t size = region->pages * TNR_PAGE_SIZE;
	void *base = (void *)(uintptr_t)wire->address;
	int error;

	if (!file || file->node != TNR_NODE_UVM || !base)
		return -EINVAL;
	displace(worker, wire->address, size);
	error = tnr_driver_map(file->fd, &base, size, true);
	if (error)
		return error;
	region->base = base;
	if (!tnr_quota_map(worker, region))
		unmap(region);
	return 0;
}

/* libcuda tries such an address again without end, unless it loses its GPU. */
static void note_collision(struct tnr_worker *worker, uint64_t address)
{
	char reason[96];

	if (address != worker->collided_at)
		worker->collisions = 0;
	worker->collided_at = address;
	snprintf(reason, sizeof(reason),
		 "managed memory at %#lx collides with the worker's own",
		 address);
	if (!worker->collisions++)
		tnr_log("%s; the allocation will fail", reason);
	if (worker->collisions == MAX_COLLISIONS)
		tnr_worker_give_up(worker, reason);
}

int tnr_real_region_create(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_region *wire =
		tnr_reader_get(frame, struct tnr_wire_region);
	struct tnr_real_region *region;
	int error;

	if (!wire || tnr_map_get(&worker->regions, wire->region) ||
	    worker->regions.count == TNR_MAX_REGIONS ||
	    wire->flags & ~(wire->file ? TNR_REGION_FLAGS : 0))
		return -EPROTO;
	region = tnr_real_region_new(wire->region, wire->flags,
				     wire->file ? TNR_BACKING_MANAGED :
						  TNR_BACKING_ANONYMOUS,
				     wire->pages);
	if (!region)
		return -EPROTO;

	error = wire->file ? map_managed(worker, region, wire) :
			     map_anonymous(region);
	if (error == -EEXIST)
		note_collision(worker, wire->address);
	else if (error)
		tnr_log("cannot map %u pages: %s", wire->pages,
			strerror(-error));
	/* Without memory it answers fetches with LOST, and drops patches. */
	tnr_real_region_add(worker, region);
	return 0;
}

int tnr_real_region_end(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_id *id =
		tnr_reader_get(frame, struct tnr_wire_id);
	struct tnr_real_region *region;

	if (!id)
		return -EPROTO;
	region = tnr_map_remove(&worker->regions, id->id);
	if (region) {
		unwatch_all(worker, region);
		tnr_quota_unmap(worker, region);
		tnr_real_region_put(region);
	}
	return 0;
}
