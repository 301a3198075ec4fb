// SPDX-License-Identifier: MIT
/*
 * From Linux 6.11 the kernel looks an address up for us. Before that, each
 * question costs a reading of all the lines below the address, to which every
 * loan adds some. So plain private memory can also be told by how it behaves.
 */
#include "forwarder/preload/memory/area.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define MAPS "/proc/thread-self/maps"

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

/* struct procmap_query of linux/fs.h. Its first three flags equal PROT_*. */
struct query {
	uint64_t size, flags, address;
	uint64_t start, end, area_flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)
#define QUERY_SHARED 8

/* In an entry of pagemap: present, of a file or shared, mapped only once. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_FILE (1ULL << 61)
#define PAGE_EXCLUSIVE (1ULL << 56)

static int maps, pagemap;
/* No probe tells whether a page can be executed. */
static atomic_bool any_writable_code;

void tnr_area_init(void)
{
	maps = tnr_syscall(SYS_open, MAPS, O_RDONLY | O_CLOEXEC);
	pagemap = tnr_syscall(SYS_open, "/proc/thread-self/pagemap",
			      O_RDONLY | O_CLOEXEC);
}

void tnr_area_note_prot(int prot)
{
	if (prot & PROT_WRITE && prot & PROT_EXEC)
		any_writable_code = true;
}

static void set_name(struct tnr_area *area, const char *path)
{
	const char *slash = strrchr(path, '/');

	snprintf(area->name, sizeof(area->name), "%.63s",
		 slash ? slash + 1 : path);
}

static int ask(uint64_t address, struct tnr_area *area)
{
	char path[PATH_MAX];
	struct query query = { .size = sizeof(query),
			       .address = address,
			       .name_size = sizeof(path),
			       .name = (uintptr_t)path };
	int error;

	path[0] = '\0';
	error = tnr_syscall(SYS_ioctl, maps, QUERY, &query);
	if (error)
		return error;
	*area = (struct tnr_area){
		.start = query.start,
		.end = query.end,
		.offset = query.offset,
		.inode = query.inode,
		.major = query.major,
		.minor = query.minor,
		.prot = query.area_flags & (PROT_READ | PROT_WRITE | PROT_EXEC),
		.shared = query.area_flags & QUERY_SHARED,
	};
	set_name(area, path);
	return 0;
}

static bool parse(const char *line, struct tnr_area *area)
{
	char perms[5];
	int name = 0;

	if (sscanf(line, "%lx-%lx %4s %lx %x:%x %lu %n", &area->start,
		   &area->end, perms, &area->offset, &area->major, &area->minor,
		   &area->inode, &name) != 7)
		return false;
	area->prot = (perms[0] == 'r' ? PROT_READ : 0) |
		     (perms[1] == 'w' ? PROT_WRITE : 0) |
		     (perms[2] == 'x' ? PROT_EXEC : 0);
	area->shared = perms[3] == 's';
	set_name(area, line + name);
	return true;
}

static int search(uint64_t address, struct tnr_area *area)
{
	struct tnr_lines lines;
	const char *line;
	bool found;

	if (!tnr_lines_open(&lines, MAPS))
		return -ENOMEM;
	do
		line = tnr_lines_next(&lines);
	while (line && strtoul(strchrnul(line, '-') + 1, NULL, 16) <= address);
	found = line && parse(line, area) && area->start <= address;
	tnr_lines_close(&lines);
	return found ? 0 : -EFAULT;
}

int tnr_area_find(uint64_t address, struct tnr_area *area)
{
	int error = ask(address, area);

	if (error == -ENOENT)
		return -EFAULT;
	return error ? search(address, area) : 0;
}

/* Whether the page's area is private, anonymous, writable and not locked. */
static bool is_plain(uint64_t address)
{
	uint64_t entry = 0;

	if (tnr_syscall(SYS_msync, address, TNR_PAGE_SIZE, MS_INVALIDATE) ||
	    tnr_syscall(SYS_madvise, address, TNR_PAGE_SIZE,
			MADV_POPULATE_WRITE))
		return false;
	tnr_syscall(SYS_pread64, pagemap, &entry, sizeof(entry),
		    address / TNR_PAGE_SIZE * sizeof(entry));
	/* On a private page this always fails, and with EACCES for a file's. */
	return (entry & (PAGE_PRESENT | PAGE_FILE | PAGE_EXCLUSIVE)) ==
		       (PAGE_PRESENT | PAGE_EXCLUSIVE) &&
	       tnr_syscall(SYS_madvise, address, TNR_PAGE_SIZE, MADV_REMOVE) ==
		       -EINVAL;
}

/* It cannot grow into the last page, and gives EFAULT if it is several areas. */
static bool is_plain_range(uint64_t start, uint64_t last)
{
	return !any_writable_code && is_plain(last) && is_plain(start) &&
	       (start == last ||
		tnr_syscall(SYS_mremap, start, last - start,
			    last - start + TNR_PAGE_SIZE, 0) == -ENOMEM);
}

static void append(struct tnr_range *range, const struct tnr_area *area)
{
	range->areas =
		tnr_realloc(range->areas, (range->count + 1) * sizeof(*area));
	range->areas[range->count++] = *area;
}

int tnr_range_read(struct tnr_range *range, bool hurry)
{
	uint64_t last = range->end - TNR_PAGE_SIZE;
	struct tnr_area area;

	range->count = 0;
	if (hurry && ask(last, &area) && is_plain_range(range->start, last)) {
		area = (struct tnr_area){ .start = range->start,
					  .end = last,
					  .prot = PROT_READ | PROT_WRITE,
					  .name = "[probed]" };
		append(range, &area);
		area.start = last;
		area.end = range->end;
		append(range, &area);
		return 0;
	}

	for (uint64_t at = range->start; at < range->end; at = area.end) {
		int error = tnr_area_find(at, &area);

		if (error)
			return error;
		append(range, &area);
	}
	return 0;
}

long tnr_area_move_away(uint64_t start, uint64_t size, uint64_t to)
{
	int flags = MREMAP_MAYMOVE | MREMAP_DONTUNMAP | (to ? MREMAP_FIXED : 0);
	bool locked = tnr_syscall(SYS_msync, start, size, MS_INVALIDATE) ==
		      -EBUSY;
	long moved;

	/* Each move would count against RLIMIT_MEMLOCK for good. */
	if (locked)
		tnr_syscall(SYS_munlock, start, size);
	moved = tnr_syscall(SYS_mremap, start, size, size, flags, to);
	if (locked)
		tnr_syscall(SYS_mlock2, moved < 0 ? (long)start : moved, size,
			    MLOCK_ONFAULT);
	return moved;
}

bool tnr_area_move_back(uint64_t from, uint64_t size, uint64_t start)
{
	return tnr_syscall(SYS_mremap, from, size, size,
			   MREMAP_MAYMOVE | MREMAP_FIXED, start) >= 0;
}

void tnr_area_empty(uint64_t start, uint64_t size)
{
	if (tnr_syscall(SYS_madvise, start, size, MADV_DONTNEED_LOCKED))
		tnr_syscall(SYS_madvise, start, size, MADV_DONTNEED);
}

/* The kernel does not say how many there are, so this makes them. */
bool tnr_area_has_room(unsigned int count)
{
	uint64_t size = (count + 1) * TNR_PAGE_SIZE;
	long start = tnr_syscall(SYS_mmap, NULL, size, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long error = start < 0;

	for (unsigned int page = 1; !error && page < count; page += 2)
		error = tnr_syscall(SYS_mprotect, start + page * TNR_PAGE_SIZE,
				    TNR_PAGE_SIZE, PROT_READ);
	if (start >= 0)
		tnr_syscall(SYS_munmap, start, size);
	return !error;
}
