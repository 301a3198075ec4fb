/* SPDX-License-Identifier: MIT */
/* How a test gives the puppet its orders. */
#ifndef ORDERS_H
#define ORDERS_H

#include "tests/client/case.h"
#include "tests/host/preload/puppet.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE TNR_PAGE_SIZE
#define READ_WRITE (PROT_READ | PROT_WRITE)

#define CHECK_FAILS(call, error)                   \
	do {                                       \
		CHECK_EQUAL((intptr_t)(call), -1); \
		CHECK_EQUAL(errno, error);         \
	} while (0)

/* Returns 0 or a negative errno. */
#define TRY(fd, ...) \
	(ioctl(fd, ORDER, &(struct order){ .verb = __VA_ARGS__ }) ? -errno : 0)
/* Returns the answer. */
#define TELL(fd, ...) tell(fd, (struct order){ .verb = __VA_ARGS__ })

static inline struct order tell(int fd, struct order order)
{
	if (ioctl(fd, ORDER, &order))
		FAIL("order %lu: %m", order.verb);
	return order;
}

static inline uint64_t counter(int fd, enum counter which)
{
	return TELL(fd, COUNT, .value = which).value;
}

static inline int open_ctl(void)
{
	int fd = open("/dev/nvidiactl", O_RDWR);

	CHECK(fd >= 0);
	return fd;
}

static inline int status_of(pid_t child)
{
	int status;

	CHECK_EQUAL(waitpid(child, &status, 0), child);
	return status;
}

#endif
