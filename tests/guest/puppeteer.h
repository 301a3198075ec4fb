/* SPDX-License-Identifier: MIT */
/* What the module's test programs share: mostly, orders for the puppet. */
#ifndef PUPPETEER_H
#define PUPPETEER_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/case.h"
#include "tests/guest/puppet.h"

#define PAGE TNR_PAGE_SIZE
#define PAGE_WORDS (PAGE / sizeof(uint64_t))
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* The file that orders go through. The first order opens it. */
extern int puppet_fd;

int open_node(const char *name);

/* Returns 0 or an errno. */
int puppet_try(struct puppet_order *order);
struct puppet_order puppet_do(struct puppet_order order);

#define TRY(...) puppet_try(&(struct puppet_order){ __VA_ARGS__ })
#define DO(...) puppet_do((struct puppet_order){ __VA_ARGS__ })
#define REPORT (DO(.verb = PUPPET_REPORT).report)

#define CHECK_FAILS(call, error)                   \
	do {                                       \
		CHECK_EQUAL((intptr_t)(call), -1); \
		CHECK_EQUAL(errno, error);         \
	} while (0)

/* The case's time limit ends a wait that is in vain. */
#define AWAIT(condition)     \
	while (!(condition)) \
	case_sleep(2)

struct region {
	uint64_t memory, pages;
	volatile uint64_t *words;
};

/* Mapped through a file that is closed again. */
struct region region_new(uint64_t pages);
/* Returns a file that is armed with the pages. */
int arm_new_file(uint64_t memory, uint64_t first, uint64_t count,
		 bool writable);

bool protect(uint64_t memory, uint64_t first, uint64_t count,
	     enum tnr_access access);
uint64_t peek(uint64_t memory, uint64_t offset);
void poke(uint64_t memory, uint64_t offset, uint64_t value);

struct puppet_order register_order(const volatile void *address,
				   uint64_t pages);
/* Fails unless they become of that @kind. */
struct puppet_order register_pages(const volatile void *address, uint64_t pages,
				   enum tnr_registration_kind kind);
int try_register(const volatile void *address, uint64_t pages);

void *map_anonymous(uint64_t pages, int flags);
/* Maps the UVM file @fd over @address, or at a new one. Returns as mmap(). */
void *map_managed(int fd, void *address, uint64_t pages);

/* Returns the signal that an access gets, or 0. For one thread at a time. */
int signal_of_access(volatile uint64_t *word, bool write);
pthread_t thread_start(void *(*run)(void *), volatile void *argument);
/* Page faults of this thread so far. */
long fault_count(void);

#endif
