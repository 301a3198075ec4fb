// SPDX-License-Identifier: MIT
#include "tests/fuzz/holdings.h"
#include "tests/fuzz/require.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_MAPPING (2UL << 20)
#define MAX_TABLE (8UL << 20)

struct holding {
	uint8_t *start;
	size_t size;
};

struct holdings {
	struct holding list[1 << 18];
	size_t count;
};

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void __real_free(void *block);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd,
		  off_t offset);
int __real_munmap(void *address, size_t size);

/* Only the thread that runs an input; libFuzzer's calls come here too. */
static __thread bool counting;
static struct holdings blocks, mappings;

static void *add(struct holdings *holdings, void *start, size_t size)
{
	if (counting && start) {
		REQUIRE(holdings->count < ARRAY_SIZE(holdings->list));
		holdings->list[holdings->count++] =
			(struct holding){ start, size };
	}
	return start;
}

/* Returns the size that it had. */
static size_t drop(struct holdings *holdings, const void *start)
{
	for (size_t i = counting && start ? holdings->count : 0; i--;) {
		struct holding found = holdings->list[i];

		if (found.start == start) {
			holdings->list[i] = holdings->list[--holdings->count];
			return found.size;
		}
	}
	return 0;
}

static bool contains(const struct holdings *holdings, uint64_t address,
		     uint64_t size)
{
	for (size_t i = holdings->count; i--;)
		if (tnr_fits(address - (uintptr_t)holdings->list[i].start, size,
			     holdings->list[i].size))
			return true;
	return false;
}

bool holdings_have_block(uint64_t address, uint64_t size)
{
	return contains(&blocks, address, size);
}

bool holdings_have_mapping(uint64_t address, uint64_t size)
{
	return contains(&mappings, address, size);
}

void *__wrap_malloc(size_t size)
{
	return add(&blocks, __real_malloc(size), size);
}

/* A region's table may be gigabytes, which cost nothing but under ASan. */
void *__wrap_calloc(size_t count, size_t size)
{
	if (counting && count * size > MAX_TABLE)
		return NULL;
	return add(&blocks, __real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *old, size_t size)
{
	drop(&blocks, old);
	return add(&blocks, __real_realloc(old, size), size);
}

void __wrap_free(void *block)
{
	drop(&blocks, block);
	__real_free(block);
}

void *holdings_map(size_t size)
{
	uint8_t *guard;

	if (size > MAX_MAPPING)
		return NULL;
	guard = __real_mmap(NULL, size + 2 * TNR_PAGE_SIZE, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(guard != MAP_FAILED);
	REQUIRE(!mprotect(guard + TNR_PAGE_SIZE, size, PROT_READ | PROT_WRITE));
	return add(&mappings, guard + TNR_PAGE_SIZE, size);
}

void holdings_unmap(void *address, size_t size)
{
	REQUIRE(drop(&mappings, address) == size);
	__real_munmap((uint8_t *)address - TNR_PAGE_SIZE,
		      size + 2 * TNR_PAGE_SIZE);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd,
		  off_t offset)
{
	if (!counting)
		return __real_mmap(address, size, protection, flags, fd,
				   offset);
	REQUIRE(!address && flags & MAP_ANONYMOUS);
	address = holdings_map(size);
	errno = ENOMEM;
	return address ?: MAP_FAILED;
}

int __wrap_munmap(void *address, size_t size)
{
	if (!counting)
		return __real_munmap(address, size);
	holdings_unmap(address, size);
	return 0;
}

uint32_t *holdings_pick_word(uint32_t mapping, uint32_t offset)
{
	const struct holding *picked;

	if (!mappings.count)
		return NULL;
	picked = &mappings.list[mapping % mappings.count];
	return (uint32_t *)picked->start + offset % picked->size / 4;
}

void holdings_start(void)
{
	counting = true;
}

void holdings_free_all(void)
{
	while (mappings.count)
		holdings_unmap(mappings.list[0].start, mappings.list[0].size);
	while (blocks.count)
		__real_free(blocks.list[--blocks.count].start);
	counting = false;
}
