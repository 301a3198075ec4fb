/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tests/guest/puppeteer.h"

int puppet_fd = -1;

int open_node(const char *name)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/%s", name);
	fd = open(path, O_RDWR);
	if (fd < 0)
		FAIL("%s: %s", path, strerror(errno));
	return fd;
}

int puppet_try(struct puppet_order *order)
{
	if (puppet_fd < 0)
		puppet_fd = open_node("nvidiactl");
	return ioctl(puppet_fd, PUPPET_IOCTL, order) ? errno : 0;
}

struct puppet_order puppet_do(struct puppet_order order)
{
	int error = puppet_try(&order);

	if (error)
		FAIL("verb %lu: %s", order.verb, strerror(error));
	return order;
}

int arm_new_file(uint64_t memory, uint64_t first, uint64_t count, bool writable)
{
	int fd = open_node("nvidia0");

	DO(.verb = PUPPET_ARM, .fd = fd, .memory = memory, .first = first,
	   .count = count, .value = writable);
	return fd;
}

struct region region_new(uint64_t pages)
{
	struct region region = { .pages = pages };
	int fd;

	region.memory = DO(.verb = PUPPET_CREATE, .count = pages).memory;
	fd = arm_new_file(region.memory, 0, pages, true);
	region.words = mmap(NULL, pages * PAGE, READ_WRITE, MAP_SHARED, fd, 0);
	CHECK(region.words != MAP_FAILED);
	close(fd);
	return region;
}

bool protect(uint64_t memory, uint64_t first, uint64_t count,
	     enum tnr_access access)
{
	const struct puppet_order done = DO(.verb = PUPPET_PROTECT,
					    .memory = memory, .first = first,
					    .count = count, .value = access);

	return done.value;
}

uint64_t peek(uint64_t memory, uint64_t offset)
{
	const struct puppet_order done =
		DO(.verb = PUPPET_PEEK, .memory = memory, .address = offset);

	return done.value;
}

void poke(uint64_t memory, uint64_t offset, uint64_t value)
{
	DO(.verb = PUPPET_POKE, .memory = memory, .address = offset,
	   .value = value);
}

struct puppet_order register_order(const volatile void *address, uint64_t pages)
{
	return (struct puppet_order){ .verb = PUPPET_REGISTER,
				      .address = (uintptr_t)address,
				      .size = pages * PAGE };
}

struct puppet_order register_pages(const volatile void *address, uint64_t pages,
				   enum tnr_registration_kind kind)
{
	const struct puppet_order done =
		puppet_do(register_order(address, pages));

	CHECK_EQUAL(done.value, kind);
	return done;
}

int try_register(const volatile void *address, uint64_t pages)
{
	struct puppet_order order = register_order(address, pages);

	return puppet_try(&order);
}

void *map_anonymous(uint64_t pages, int flags)
{
	void *address = mmap(NULL, pages * PAGE, READ_WRITE,
			     MAP_ANONYMOUS | flags, -1, 0);

	CHECK(address != MAP_FAILED);
	return address;
}

void *map_managed(int fd, void *address, uint64_t pages)
{
	if (!address)
		address = map_anonymous(pages, MAP_PRIVATE | MAP_NORESERVE);
	return mmap(address, pages * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED,
		    fd, (off_t)address);
}

static sigjmp_buf escape;

static void escape_access(int number)
{
	siglongjmp(escape, number);
}

int signal_of_access(volatile uint64_t *word, bool write)
{
	int number;

	signal(SIGBUS, escape_access);
	signal(SIGSEGV, escape_access);
	number = sigsetjmp(escape, 1);
	if (!number && write)
		*word = 1;
	else if (!number)
		(void)*word;
	signal(SIGBUS, SIG_DFL);
	signal(SIGSEGV, SIG_DFL);
	return number;
}

pthread_t thread_start(void *(*run)(void *), volatile void *argument)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, run, (void *)argument));
	return thread;
}

long fault_count(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}
