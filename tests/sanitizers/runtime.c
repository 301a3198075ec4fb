// SPDX-License-Identifier: MIT
/*
 * Linked into each program that has a sanitizer. The settings are here, since
 * neither files nor the environment reach a worker in its sandbox, or a guest.
 */
#include "lib/base/util.h"

#include <sys/personality.h>
#include <sys/resource.h>

#define FOR_THE_RUNTIME __attribute__((visibility("default")))

int __real_setrlimit(int resource, const struct rlimit *limit);
int __real_personality(unsigned long persona);

/* Shadow memory counts as terabytes of data. */
int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
	return resource == RLIMIT_DATA ? 0 : __real_setrlimit(resource, limit);
}

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

/* TSan keeps the addresses of the legacy layout for itself. */
int __wrap_personality(unsigned long persona)
{
	return persona == 0xffffffff ? __real_personality(persona) : 0;
}

/*
 * liburing maps and unmaps by raw system calls. So TSan would take a new ring for
 * the one that another thread had at that address.
 */
int __real_io_uring_queue_init(unsigned int entries, void *ring,
			       unsigned int flags);
void __real_io_uring_queue_exit(void *ring);

static char ring_addresses;

int __wrap_io_uring_queue_init(unsigned int entries, void *ring,
			       unsigned int flags)
{
	int error = __real_io_uring_queue_init(entries, ring, flags);

	__tsan_acquire(&ring_addresses);
	return error;
}

void __wrap_io_uring_queue_exit(void *ring)
{
	__tsan_release(&ring_addresses);
	__real_io_uring_queue_exit(ring);
}

FOR_THE_RUNTIME const char *__tsan_default_options(void)
{
	/* The forwarder forks beside its node sync; a child starts helpers. */
	return "halt_on_error=1:die_after_fork=0";
}
#else
int __wrap_personality(unsigned long persona)
{
	return __real_personality(persona);
}
#endif
