/* SPDX-License-Identifier: MIT */
/*
 * The GPU's address space in this process, and its loads and stores.
 *
 * Managed memory has two views, the CPU's at the range's own address and the
 * GPU's elsewhere. A GPU access takes the page out of the CPU's page table, and
 * a CPU access brings it back. So pagemap tells where a page is, as it does
 * with the real driver.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpud/driver/driver.h"
#include "tests/sim/sim.h"

#define PAGEMAP_PRESENT (1ULL << 63)

static struct sim_range *ranges;
static int pagemap;

int sim_space_start(void)
{
	pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	return pagemap < 0 ? -errno : 0;
}

void tnr_driver_resident(const void *address, size_t pages, bool *resident)
{
	uint64_t first = (uintptr_t)address / TNR_PAGE_SIZE;
	uint64_t entries[512];

	for (size_t done = 0; done < pages; done += ARRAY_SIZE(entries)) {
		size_t count = tnr_min(pages - done, ARRAY_SIZE(entries));

		if (pread(pagemap, entries, count * sizeof(*entries),
			  (first + done) * sizeof(*entries)) < 0)
			sim_die("cannot read pagemap: %m");
		for (size_t i = 0; i < count; i++)
			resident[done + i] = entries[i] & PAGEMAP_PRESENT;
	}
}

struct sim_range *sim_range_find(uint64_t base, uint64_t size)
{
	for (struct sim_range *range = ranges; range; range = range->next)
		if (base < range->base + range->size &&
		    range->base < base + size)
			return range;
	return NULL;
}

struct sim_range *sim_range_add(enum sim_range_kind kind, uint64_t file,
				uint64_t base, uint64_t size)
{
	struct sim_range *range = tnr_zalloc(sizeof(*range));

	range->kind = kind;
	range->file = file;
	range->base = base;
	range->size = size;
	range->next = ranges;
	ranges = range;
	return range;
}

void sim_range_free(struct sim_range *range)
{
	struct sim_range **link = &ranges;

	while (*link != range)
		link = &(*link)->next;
	*link = range->next;
	sim_view_close(&range->view);
	free(range);
}

void sim_space_prune(void)
{
	struct sim_range *range, *next;

	/* Managed memory belongs to its mapping, which outlives the file. */
	for (range = ranges; range; range = next) {
		next = range->next;
		if (range->kind != SIM_RANGE_MANAGED &&
		    !sim_file_find(range->file))
			sim_range_free(range);
	}
}

struct access {
	const struct sim_range *range;
	uint64_t address, size;
	void *bytes;
};

/* The GPU and the worker share memory as real ones do: with no lock at all. */
#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
/* Whatever the names say, these cover writes too. */
#define UNCHECKED(statement)                                  \
	do {                                                  \
		AnnotateIgnoreReadsBegin(__FILE__, __LINE__); \
		statement;                                    \
		AnnotateIgnoreReadsEnd(__FILE__, __LINE__);   \
	} while (0)
#else
#define UNCHECKED(statement) statement
#endif

static bool begin_access(struct access *access, uint64_t address, uint64_t size,
			 bool write)
{
	const struct sim_range *range = sim_range_find(address, 1);

	if (!range || (write && range->read_only) ||
	    !tnr_fits(address - range->base, size, range->view.size))
		return false;
	*access =
		(struct access){ range, address, size,
				 range->view.bytes + (address - range->base) };
	return true;
}

/*
 * A page leaves the CPU after the access, not before: else a reader could
 * bring it back in between, and the store would land on a resident page.
 */
static void end_access(const struct access *access)
{
	uint64_t in_page = access->address % TNR_PAGE_SIZE;

	if (access->range->kind == SIM_RANGE_MANAGED)
		madvise((void *)(access->address - in_page),
			in_page + access->size, MADV_DONTNEED);
}

/* Acquire and release here pair with the worker's own accesses. */
static uint64_t load(const void *bytes, unsigned int width)
{
	if (width == 8)
		return __atomic_load_n((const uint64_t *)bytes,
				       __ATOMIC_ACQUIRE);
	if (width == 4)
		return __atomic_load_n((const uint32_t *)bytes,
				       __ATOMIC_ACQUIRE);
	return __atomic_load_n((const uint8_t *)bytes, __ATOMIC_ACQUIRE);
}

static void store(void *bytes, unsigned int width, uint64_t value)
{
	if (width == 8)
		__atomic_store_n((uint64_t *)bytes, value, __ATOMIC_RELEASE);
	else if (width == 4)
		__atomic_store_n((uint32_t *)bytes, value, __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint8_t *)bytes, value, __ATOMIC_RELEASE);
}

bool sim_load(uint64_t address, unsigned int width, uint64_t *value)
{
	struct access from;

	if (address % width || !begin_access(&from, address, width, false))
		return false;
	UNCHECKED(*value = load(from.bytes, width));
	end_access(&from);
	return true;
}

bool sim_store(uint64_t address, unsigned int width, uint64_t value)
{
	struct access to;

	if (address % width || !begin_access(&to, address, width, true))
		return false;
	UNCHECKED(store(to.bytes, width, value));
	end_access(&to);
	return true;
}

bool sim_copy(uint64_t target, uint64_t source, uint64_t size)
{
	struct access from, to;

	if (!begin_access(&from, source, size, false) ||
	    !begin_access(&to, target, size, true))
		return false;
	UNCHECKED(memmove(to.bytes, from.bytes, size));
	end_access(&from);
	end_access(&to);
	return true;
}
