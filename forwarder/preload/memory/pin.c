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
#include "forwarder/preload/lines.h"

#include <fcntl.h>
#include <stdio.h>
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
};

/* A line of /proc/PID/maps. */
struct area {
	unsigned long start, end, offset, inode;
	unsigned int major, minor;
	char perms[5];
	const char *name;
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

static bool parse_area(const char *line, struct area *area)
{
	const char *slash = strrchr(line, '/');

	area->name = slash ? slash + 1 : "";
	return sscanf(line, "%lx-%lx %4s %lx %x:%x %lu", &area->start,
		      &area->end, area->perms, &area->offset, &area->major,
		      &area->minor, &area->inode) == 7;
}

static int lock_pages(struct tnr_pin *pin, const struct area *area,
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

static void extend_alias(struct tnr_pin *pin, bool shared, uint64_t start,
			 uint64_t end)
{
	if (pin->alias &&
	    (!shared ||
	     mremap((void *)start, 0, end - start,
		    MREMAP_MAYMOVE | MREMAP_FIXED,
		    pin->alias + (start - pin->start)) == MAP_FAILED))
		drop_alias(pin);
}

static struct tnr_pin *new_pin(uint64_t start, uint64_t size)
{
	struct tnr_pin *pin = tnr_zalloc(sizeof(*pin));

	pin->start = start;
	pin->size = size;
	pin->alias = mmap(NULL, size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pin->alias == MAP_FAILED)
		pin->alias = NULL;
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
	free(pin);
}

static int take_area(struct tnr_pin *pin, const struct area *area,
		     uint64_t start, uint64_t end,
		     const struct tnr_registration *registration)
{
	const char *shareable = registration->shareable;
	bool shared = area->perms[3] == 's';

	if (area->start > start || area->perms[0] != 'r' ||
	    (area->perms[1] != 'w' && !registration->read_only))
		return -EFAULT;

	end = tnr_min(end, area->end);
	/* Past the end of its file, a page would kill the session thread. */
	if (area->inode &&
	    tnr_syscall(SYS_madvise, end - TNR_PAGE_SIZE, TNR_PAGE_SIZE,
			MADV_POPULATE_READ) == -EFAULT)
		return -EFAULT;

	extend_alias(pin, shared, start, end);
	if (!shared ||
	    (shareable && !strncmp(area->name, shareable, strlen(shareable))))
		return 0;
	return lock_pages(pin, area, start, end);
}

static int take_range(struct tnr_pin *pin, uint64_t start, uint64_t end,
		      const struct tnr_registration *registration)
{
	struct tnr_lines maps;
	struct area area;
	const char *line;
	int error = 0;

	if (!tnr_lines_open(&maps, "/proc/thread-self/maps"))
		return -ENOMEM;
	while (!error && start < end && (line = tnr_lines_next(&maps))) {
		if (!parse_area(line, &area) || area.end <= start)
			continue;
		error = take_area(pin, &area, start, end, registration);
		start = area.end;
	}
	tnr_lines_close(&maps);
	return error ?: start < end ? -EFAULT : 0;
}

int tnr_pin_create(uint64_t start, uint64_t end,
		   struct tnr_registration *registration)
{
	struct tnr_mapping model = {
		.span = { start, end, TNR_MAPPING_PINNED,
			  registration->read_only ? PROT_READ :
						    PROT_READ | PROT_WRITE },
	};
	struct tnr_pin *pin;
	int error;

	if (!tnr_mapping_has_room(1))
		return -ENOMEM;

	pin = new_pin(start, end - start);
	error = take_range(pin, start, end, registration);
	if (error) {
		free_pin(pin);
		return error;
	}

	model.pages = tnr_memory_wrap(pin->alias ?: (void *)start,
				      pin->size / TNR_PAGE_SIZE, pin);
	if (pin->alias) {
		madvise(pin->alias, pin->size, MADV_DONTFORK);
	} else {
		tnr_mapping_add(&model);
		in_place_count++;
	}
	registration->kind = TNR_REGISTRATION_PINNED;
	registration->memory = &model.pages->memory;
	return 0;
}

void tnr_pin_release(struct tnr_pages *pages)
{
	struct tnr_mapping *mapping;

	while ((mapping = LIST_FIRST(&pages->mappings))) {
		if (mapping->span.kind == TNR_MAPPING_ABANDONED)
			munmap(tnr_mapping_base(mapping),
			       tnr_mapping_size(mapping));
		tnr_mapping_remove(mapping);
	}
	if (!pages->pin->alias)
		in_place_count--;
	free_pin(pages->pin);
	tnr_heap_free_unpinned();
}
