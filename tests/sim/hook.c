/* SPDX-License-Identifier: MIT */
/* The simulator's own controls, which interface.h describes. */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "gpud/driver/driver.h"
#include "tests/sim/sim.h"

/* A worker has its link before it opens any file. */
#define HIGHEST_LINK_FD 63

struct sim_usage sim_usage;

/* Guards @unblockings and sim_usage.blocked. Taken after the other locks. */
static pthread_mutex_t block_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unblocked = PTHREAD_COND_INITIALIZER;
static unsigned int unblockings;

static uint32_t scramble(struct sim_control *control)
{
	uint8_t *bytes = control->params;

	for (uint32_t i = 0; i < control->size; i++)
		bytes[i] += i + 1;
	return NV_OK;
}

static uint32_t block(struct sim_control *control)
{
	struct sim_block *params = control->params;
	uint64_t end = tnr_now() + params->milliseconds * TNR_MS;
	struct timespec deadline = { end / TNR_SECOND, end % TNR_SECOND };
	unsigned int before;

	sim_unlock_both();
	pthread_mutex_lock(&block_lock);
	sim_usage.blocked++;
	before = unblockings;
	while (unblockings == before && tnr_now() < end)
		pthread_cond_clockwait(&unblocked, &block_lock, CLOCK_MONOTONIC,
				       &deadline);
	params->unblocked = unblockings != before;
	sim_usage.blocked--;
	pthread_mutex_unlock(&block_lock);
	sim_lock_both();
	return NV_OK;
}

static uint32_t unblock(struct sim_control *control tnr_unused)
{
	pthread_mutex_lock(&block_lock);
	unblockings++;
	pthread_cond_broadcast(&unblocked);
	pthread_mutex_unlock(&block_lock);
	return NV_OK;
}

static uint64_t microseconds(struct timeval time)
{
	return time.tv_sec * 1000000 + time.tv_usec;
}

static void count_traffic(struct sim_usage *usage)
{
	usage->bytes_sent = usage->bytes_received = 0;
	for (int fd = 0; fd <= HIGHEST_LINK_FD; fd++) {
		struct tcp_info info;
		socklen_t size = sizeof(info);

		if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size))
			continue;
		usage->bytes_sent += info.tcpi_bytes_sent;
		usage->bytes_received += info.tcpi_bytes_received;
	}
}

static uint32_t report_usage(struct sim_control *control)
{
	struct sim_usage *usage = control->params;
	struct rusage self;

	count_traffic(usage);
	getrusage(RUSAGE_SELF, &self);
	usage->sleeps = self.ru_nvcsw;
	usage->page_faults = self.ru_minflt;
	usage->cpu_microseconds =
		microseconds(self.ru_utime) + microseconds(self.ru_stime);
	usage->ioctls = __atomic_load_n(&sim_usage.ioctls, __ATOMIC_RELAXED);
	usage->files = __atomic_load_n(&sim_usage.files, __ATOMIC_RELAXED);
	usage->pauses = __atomic_load_n(&sim_usage.pauses, __ATOMIC_RELAXED);
	usage->wrong_rights =
		__atomic_load_n(&sim_usage.wrong_rights, __ATOMIC_RELAXED);
	usage->doorbells =
		__atomic_load_n(&sim_usage.doorbells, __ATOMIC_RELAXED);

	pthread_mutex_lock(&block_lock);
	usage->blocked = sim_usage.blocked;
	pthread_mutex_unlock(&block_lock);
	return NV_OK;
}

static uint32_t report_presence(struct sim_control *control)
{
	struct sim_presence *params = control->params;
	const struct sim_range *range = sim_range_find(params->address, 1);
	uint64_t pages = params->size / TNR_PAGE_SIZE, offset;
	bool *present;

	if (!range)
		return NV_ERR_INVALID_ADDRESS;
	offset = params->address - range->base;
	if (!tnr_fits(offset, params->size, range->view.size))
		return NV_ERR_INVALID_ADDRESS;

	present = tnr_zalloc(pages + 1);
	if (range->kind == SIM_RANGE_MANAGED)
		tnr_driver_resident((void *)params->address, pages, present);
	else
		mincore(range->view.bytes + offset, pages * TNR_PAGE_SIZE,
			(unsigned char *)present);

	params->pages = 0;
	for (uint64_t i = 0; i < pages; i++)
		params->pages += present[i];
	free(present);
	return NV_OK;
}

static uint32_t report_sharing(struct sim_control *control)
{
	tnr_put32(control->params, 0, control->object->share_type);
	return NV_OK;
}

static uint32_t die(struct sim_control *control tnr_unused)
{
	return raise(SIGKILL);
}

const struct sim_handler sim_hooks[] = {
	{ SIM_CONTROL_SCRAMBLE, SIM_ANY_SIZE, scramble },
	{ SIM_CONTROL_BLOCK, sizeof(struct sim_block), block },
	{ SIM_CONTROL_UNBLOCK, 0, unblock },
	{ SIM_CONTROL_USAGE, sizeof(struct sim_usage), report_usage },
	{ SIM_CONTROL_PRESENCE, sizeof(struct sim_presence), report_presence },
	{ SIM_CONTROL_DIE, 0, die },
	{ SIM_CONTROL_SHARING, sizeof(uint32_t), report_sharing },
	{ 0 },
};
