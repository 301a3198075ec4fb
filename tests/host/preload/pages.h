/* SPDX-License-Identifier: MIT */
/* What the tests of the preload port's memory share. */
#ifndef PAGES_H
#define PAGES_H

#include "tests/host/preload/orders.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>

#define WORDS_PER_PAGE (PAGE / sizeof(uint64_t))

struct region {
	uint64_t memory;
	uint64_t pages;
	uint8_t *bytes;
};

static int ctl = -1;
static sigjmp_buf escape;

static inline void start(void)
{
	if (ctl < 0)
		ctl = open_ctl();
}

static inline uint8_t *map(void *address, uint64_t pages, int prot, int flags,
			   int fd)
{
	void *bytes = mmap(address, pages * PAGE, prot,
			   flags | (address ? MAP_FIXED : 0), fd, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

static inline uint8_t *map_anonymous(void *address, uint64_t pages, int flags)
{
	start();
	return map(address, pages, READ_WRITE, flags | MAP_ANONYMOUS, -1);
}

static inline struct region create(uint64_t pages)
{
	struct region region = { .pages = pages };
	int fd;

	start();
	fd = open_ctl();
	region.memory = TELL(fd, CREATE, .count = pages, .value = true).memory;
	region.bytes = map(NULL, pages, READ_WRITE, MAP_SHARED, fd);
	close(fd);
	return region;
}

static inline struct order register_pages(const void *bytes, uint64_t pages)
{
	return TELL(ctl, REGISTER, .address = (uintptr_t)bytes,
		    .count = pages * PAGE);
}

static inline int try_register(const void *bytes, uint64_t pages)
{
	return TRY(ctl, REGISTER, .address = (uintptr_t)bytes,
		   .count = pages * PAGE);
}

static inline bool protect(const struct region *region, enum tnr_access access)
{
	return TELL(ctl, PROTECT, region->memory, 0, region->pages,
		    .value = access)
		.value;
}

static inline uint64_t peek(uint64_t memory, uint64_t page)
{
	return TELL(ctl, PEEK, memory, page).value;
}

static inline void poke(uint64_t memory, uint64_t page, uint64_t value)
{
	TELL(ctl, POKE, memory, page, .value = value);
}

static inline volatile uint64_t *word(uint8_t *bytes, uint64_t page)
{
	return (uint64_t *)bytes + page * WORDS_PER_PAGE;
}

static inline uint64_t new_faults(void)
{
	static uint64_t seen;
	uint64_t before = seen;

	seen = counter(ctl, FAULTS);
	return seen - before;
}

static inline void jump_out(int number)
{
	siglongjmp(escape, number);
}

/* Returns the signal that the access gives, or 0. */
static inline int touch(volatile uint64_t *target, bool write)
{
	sighandler_t on_bus = signal(SIGBUS, jump_out);
	sighandler_t on_segv = signal(SIGSEGV, jump_out);
	int number = sigsetjmp(escape, true);

	if (!number && write)
		*target = 1;
	else if (!number)
		(void)*target;
	signal(SIGBUS, on_bus);
	signal(SIGSEGV, on_segv);
	return number;
}

/* Whether a system call waits for a page, as with a privileged userfaultfd. */
static inline bool kernel_waits(void)
{
	struct region region = create(1);

	return syscall(SYS_getrandom, region.bytes, 8, 0) == 8;
}

static inline uint64_t borrow(const void *bytes, uint64_t pages)
{
	struct order order = (start(), register_pages(bytes, pages));

	CHECK_EQUAL(order.value & ~HAS_CONTENT, TNR_REGISTRATION_BORROWED);
	return order.memory;
}

static inline void give_back(uint64_t memory)
{
	TELL(ctl, GIVE_BACK, memory);
}

/* Each page's first word gets @base and its number. */
static inline void number_pages(uint8_t *bytes, uint64_t pages, uint64_t base)
{
	for (uint64_t page = 0; page < pages; page++)
		*word(bytes, page) = base + page;
}

static inline void check_numbers(uint8_t *bytes, uint64_t pages, uint64_t base)
{
	for (uint64_t page = 0; page < pages; page++)
		CHECK_EQUAL(*word(bytes, page), base + page);
}

#endif
