// SPDX-License-Identifier: MIT
/*
 * The view must outlive the pin, whatever the application does. Shared pages
 * get a second mapping for it. Private ones can have only the application's,
 * which space.c and heap.c therefore keep in place.
 *
 * Pages of a shared file may be pinned once on this machine. That is kept by
 * byte locks, which end with their process. The file itself may be deleted or
 * locked by the application, so its pages stand for bytes of a file that
 * everyone can open, at an offset hashed from its device and inode.
 */
#include "forwarder/preload/memory/pin.h"
#include "forwarder/preload/memory/instant.h"
#include "forwarder/preload/memory/loan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#define LOCK_FILE "/dev/full"

struct tnr_pin {
	struct flock *locks;
	unsigned int lock_count;
	/* The second mapping, or NULL. */
	uint8_t *alias;
	uint64_t start;
	uint64_t size;
	/* As they were when it was pinned, which holds until @reprotected. */
	struct tnr_area *areas;
	bool reprotected;
};

static atomic_uint in_place_count;
/* Locks of one open file never conflict, so a second one looks for our own. */
static int lock_holder, lock_seeker;

void tnr_pin_init(void)
{
	in_place_count = 0;
	lock_holder = lock_seeker = -1;
}

bool tnr_pin_any_in_place(void)
{
	return in_place_count;
}

static int lock_pages(struct tnr_pin *pin, const struct tnr_area *area,
		      uint64_t start, uint64_t end)
{
	uint64_t file = area->inode ^ (uint64_t)area->major << 52 ^
			(uint64_t)area->minor << 32;
	uint64_t hash = file * 0x9e3779b97f4a7c15ULL >> 34;
	uint64_t first = (area->offset + start - area->start) / TNR_PAGE_SIZE;
	struct flock lock = { .l_type = F_WRLCK,
			      .l_start = hash << 32 | (uint32_t)first,
			      .l_len = (end - start) / TNR_PAGE_SIZE };
	struct flock other = lock;

	if (lock_holder < 0)
		lock_holder = open(LOCK_FILE, O_WRONLY | O_CLOEXEC);
	if (lock_seeker < 0)
		lock_seeker = open(LOCK_FILE, O_WRONLY | O_CLOEXEC);
	if (fcntl(lock_seeker, F_OFD_GETLK, &other) ||
	    other.l_type != F_UNLCK || fcntl(lock_holder, F_OFD_SETLK, &lock))
		return -EBUSY;

	pin->locks =
		tnr_realloc(pin->locks, (pin->lock_count + 1) * sizeof(lock));
	pin->locks[pin->lock_count++] = lock;
	return 0;
}

static void drop_alias(struct tnr_pin *pin)
{
	if (pin->alias)
		munmap(pin->alias, pin->size);
	pin->alias = NULL;
}

/* Leaves the pin with no alias unless all of it is shared. */
static void make_alias(struct tnr_pin *pin, const struct tnr_range *range)
{
	for (size_t i = 0; i < range->count; i++)
		if (!range->areas[i].shared)
			return;
	pin->alias = mmap(NULL, pin->size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pin->alias == MAP_FAILED)
		pin->alias = NULL;

	for (size_t i = 0; pin->alias && i < range->count; i++) {
		uint64_t start = tnr_max(range->areas[i].start, range->start);
		uint64_t end = tnr_min(range->areas[i].end, range->end);

		if (mremap((void *)start, 0, end - start,
			   MREMAP_MAYMOVE | MREMAP_FIXED,
			   pin->alias + (start - pin->start)) == MAP_FAILED)
			drop_alias(pin);
	}
	if (pin->alias)
		madvise(pin->alias, pin->size, MADV_DONTFORK);
}

static struct tnr_pin *new_pin(const struct tnr_range *range)
{
	struct tnr_pin *pin = tnr_zalloc(sizeof(*pin));
	size_t size = range->count * sizeof(*pin->areas);

	pin->start = range->start;
	pin->size = range->end - range->start;
	pin->areas = memcpy(tnr_zalloc(size), range->areas, size);
	return pin;
}

static void free_pin(struct tnr_pin *pin)
{
	drop_alias(pin);
	for (unsigned int i = 0; i < pin->lock_count; i++) {
		pin->locks[i].l_type = F_UNLCK;
		fcntl(lock_holder, F_OFD_SETLK, &pin->locks[i]);
	}
	free(pin->locks);
	free(pin->areas);
	free(pin);
}

static int take_area(struct tnr_pin *pin, const struct tnr_area *area,
		     const struct tnr_registration *registration)
{
	const char *shareable = registration->shareable;
	uint64_t start = tnr_max(area->start, pin->start);
	uint64_t end = tnr_min(area->end, pin->start + pin->size);

	if (!(area->prot & PROT_READ) ||
	    (!(area->prot & PROT_WRITE) && !registration->read_only))
		return -EFAULT;

	/* Past the end of its file, a page would kill the session thread. */
	if (area->inode &&
	    tnr_syscall(SYS_madvise, end - TNR_PAGE_SIZE, TNR_PAGE_SIZE,
			MADV_POPULATE_READ) == -EFAULT)
		return -EFAULT;

	tnr_instant_prepare(area);
	if (!area->shared ||
	    (shareable && !strncmp(area->name, shareable, strlen(shareable))))
		return 0;
	return lock_pages(pin, area, start, end);
}

/* What is overdue there becomes a part of the pin, until that is released. */
static void hold(struct tnr_pages *pages, uint64_t start, uint64_t end,
		 int prot)
{
	struct tnr_mapping model = {
		.span = { .end = start,
			  .kind = TNR_MAPPING_PINNED,
			  .prot = prot },
		.pages = pages,
	};

	while ((model.span.start = model.span.end) < end) {
		struct tnr_mapping *overdue = tnr_mapping_carve(
			model.span.start, end, TNR_MAPPING_BORROWED);

		model.loan = NULL;
		model.span.end = overdue ? overdue->span.start : end;
		if (overdue && overdue->span.start == model.span.start) {
			model.loan = overdue->loan;
			model.span.end = overdue->span.end;
			tnr_mapping_remove(overdue);
		}
		model.first_page =
			(model.span.start - pages->pin->start) / TNR_PAGE_SIZE;
		tnr_mapping_add(&model);
	}
}

int tnr_pin_create(const struct tnr_range *range,
		   struct tnr_registration *registration)
{
	struct tnr_pages *pages;
	struct tnr_pin *pin;
	int error = 0;

	if (!tnr_mapping_has_room(1))
		return -ENOMEM;

	pin = new_pin(range);
	for (size_t i = 0; !error && i < range->count; i++)
		error = take_area(pin, &range->areas[i], registration);
	if (error) {
		free_pin(pin);
		return error;
	}

	make_alias(pin, range);
	pages = tnr_memory_wrap(pin->alias ?: (void *)range->start,
				pin->size / TNR_PAGE_SIZE, pin);
	if (!pin->alias) {
		hold(pages, range->start, range->end,
		     registration->read_only ? PROT_READ :
					       PROT_READ | PROT_WRITE);
		in_place_count++;
	}
	registration->kind = TNR_REGISTRATION_PINNED;
	registration->memory = &pages->memory;
	return 0;
}

void tnr_pin_edges(struct tnr_pages *pages, const struct tnr_range *range)
{
	const int prot = PROT_READ | PROT_WRITE;

	pages->pin = new_pin(range);
	for (int i = 0; i < 2; i++) {
		const uint64_t edge = (uintptr_t)pages->memory.edges[i];

		if (edge)
			hold(pages, edge, edge + TNR_PAGE_SIZE, prot);
	}
	in_place_count++;
}

void tnr_pin_note_mprotect(struct tnr_pages *pages)
{
	pages->pin->reprotected = true;
}

uint64_t tnr_pin_locate(const struct tnr_pages *pages, uint64_t page,
			struct tnr_area *area)
{
	const struct tnr_pin *pin = pages->pin;
	const struct tnr_area *was = pin->areas;
	uint64_t address = pin->start + page * TNR_PAGE_SIZE;

	while (was->end <= address)
		was++;
	if (!pin->alias && !pin->reprotected) {
		*area = *was;
		return address;
	}
	/* No hook keeps the mapping of a page that has an alias. */
	if (tnr_area_find(address, area) || area->inode != was->inode ||
	    area->major != was->major || area->minor != was->minor ||
	    (area->inode &&
	     area->offset - area->start != was->offset - was->start))
		return 0;
	return address;
}

static void release_mapping(struct tnr_mapping *mapping)
{
	struct tnr_mapping overdue = *mapping;
	bool abandoned = mapping->span.kind == TNR_MAPPING_ABANDONED;

	if (abandoned)
		munmap(tnr_mapping_base(mapping), tnr_mapping_size(mapping));
	if (abandoned && mapping->loan)
		tnr_loan_unmapped(mapping);
	tnr_mapping_remove(mapping);
	if (abandoned || !overdue.loan)
		return;
	overdue.span.kind = TNR_MAPPING_BORROWED;
	overdue.pages = NULL;
	tnr_mapping_add(&overdue);
}

void tnr_pin_release(struct tnr_pages *pages)
{
	while (!LIST_EMPTY(&pages->mappings))
		release_mapping(LIST_FIRST(&pages->mappings));
	if (!pages->pin->alias)
		in_place_count--;
	free_pin(pages->pin);
	tnr_heap_free_unpinned();
}
