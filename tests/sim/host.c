/* SPDX-License-Identifier: MIT */
/* The state that all workers share, and the simulator's two locks. */
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "tests/sim/sim.h"

/* Tells a worker which inherited descriptor holds struct sim_host. */
#define HOST_FD_VARIABLE "TNR_SIM_HOST_FD"
/* Sparse, and so large that no offset is needed twice. */
#define ARENA_SIZE (1ULL << 56)
#define FIRST_CLIENT 0xc1d00000

struct sim_host *sim_host;
const struct tnr_abi *sim_abi;

static pthread_mutex_t worker_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned int worker_lock_waiters;

static int create_inherited_memory(const char *name, uint64_t size)
{
	int fd = memfd_create(name, 0);

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, size)) {
		close(fd);
		return -ENOMEM;
	}
	return fd;
}

static int map_host(int fd)
{
	sim_host = mmap(NULL, sizeof(*sim_host), PROT_READ | PROT_WRITE,
			MAP_SHARED, fd, 0);
	return sim_host == MAP_FAILED ? -errno : 0;
}

int sim_host_create(void)
{
	int fd = create_inherited_memory("tnr-sim-host", sizeof(*sim_host));
	pthread_mutexattr_t robust;
	char number[16];
	int error;

	error = fd < 0 ? fd : map_host(fd);
	if (error)
		return error;

	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&sim_host->lock, &robust);

	sim_host->next_client = FIRST_CLIENT;
	sim_host->arena_fd = create_inherited_memory("tnr-sim", ARENA_SIZE);
	if (sim_host->arena_fd < 0)
		return sim_host->arena_fd;
	if (getrandom(&sim_host->identity, sizeof(sim_host->identity), 0) < 0)
		return -errno;

	snprintf(number, sizeof(number), "%d", fd);
	return setenv(HOST_FD_VARIABLE, number, 1) ? -errno : 0;
}

int sim_host_attach(void)
{
	const char *number = getenv(HOST_FD_VARIABLE);
	int error = number ? map_host(atoi(number)) : -ENOENT;

	if (error)
		return error;
	sim_abi = tnr_abi_find(sim_host->version);
	return sim_abi ? 0 : -ENOTSUP;
}

void sim_lock_worker(void)
{
	worker_lock_waiters++;
	pthread_mutex_lock(&worker_lock);
	worker_lock_waiters--;
}

void sim_lock_worker_last(void)
{
	while (worker_lock_waiters)
		sched_yield();
	pthread_mutex_lock(&worker_lock);
}

void sim_unlock_worker(void)
{
	pthread_mutex_unlock(&worker_lock);
}

void sim_lock_host(void)
{
	/* One store fills or empties a slot, so the tables are still sound. */
	if (pthread_mutex_lock(&sim_host->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&sim_host->lock);
}

void sim_unlock_host(void)
{
	pthread_mutex_unlock(&sim_host->lock);
}

void sim_lock_both(void)
{
	sim_lock_worker();
	sim_lock_host();
}

void sim_unlock_both(void)
{
	sim_unlock_host();
	sim_unlock_worker();
}

void sim_die(const char *format, ...)
{
	char reason[200];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	tnr_log("simulator: BUG: %s", reason);
	abort();
}

void *sim_pointer(uint64_t address, size_t size)
{
	uint64_t in_page = address % TNR_PAGE_SIZE;

	/* This does nothing but fail for a hole. */
	if (size &&
	    msync((void *)(address - in_page), in_page + size, MS_ASYNC))
		sim_die("%zu bytes at %#lx are not the worker's", size,
			address);
	return (void *)address;
}
