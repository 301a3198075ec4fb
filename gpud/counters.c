// SPDX-License-Identifier: MIT
#include "gpud/counters.h"
#include "lib/base/process.h"
#include "lib/abi/nvidia.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* By shrinking the file a worker could give the listener SIGBUS. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

/* The worker's. */
static struct tnr_counters *ours;

static struct tnr_counters *map_counters(int fd, int protection)
{
	void *counters = mmap(NULL, sizeof(struct tnr_counters), protection,
			      MAP_SHARED, fd, 0);

	return counters == MAP_FAILED ? NULL : counters;
}

int tnr_counters_create(void)
{
	return tnr_create_shared_file("counters", sizeof(struct tnr_counters));
}

struct tnr_counters *tnr_counters_view(int fd)
{
	const int seals = fcntl(fd, F_GET_SEALS);

	if (seals < 0 || (seals & SEALS) != SEALS ||
	    lseek(fd, 0, SEEK_END) != sizeof(struct tnr_counters))
		return NULL;
	return map_counters(fd, PROT_READ);
}

void tnr_counters_destroy(struct tnr_counters *counters)
{
	munmap(counters, sizeof(*counters));
}

void tnr_counters_attach(int fd)
{
	ours = map_counters(fd, PROT_READ | PROT_WRITE);
}

static void add_refusals(struct tnr_counters *counters, uint64_t command,
			 uint64_t count)
{
	uint64_t kind = command >> 32;

	if (kind != TNR_COMMAND_OTHER && kind < TNR_COMMAND_KINDS) {
		for (size_t i = 1; i < TNR_MAX_REFUSALS; i++) {
			struct tnr_refusal *row = &counters->refusals[i];
			uint64_t present = 0;

			if (atomic_compare_exchange_strong(&row->command,
							   &present, command) ||
			    present == command) {
				row->count += count;
				return;
			}
		}
	}
	counters->refusals[0].count += count;
}

void tnr_counters_add(struct tnr_counters *sum,
		      const struct tnr_counters *counters)
{
	sum->calls += counters->calls;
	sum->gpu_bytes += counters->gpu_bytes;
	sum->pinned_bytes += counters->pinned_bytes;
	for (size_t i = 0; i < TNR_MAX_REFUSALS; i++) {
		uint64_t count = counters->refusals[i].count;

		if (count)
			add_refusals(sum, counters->refusals[i].command, count);
	}
}

void tnr_count_call(void)
{
	if (ours)
		ours->calls++;
}

void tnr_count_memory(const struct tnr_cost *cost, int sign)
{
	if (!ours)
		return;
	ours->gpu_bytes += sign * cost->gpu_bytes;
	ours->pinned_bytes += sign * cost->pinned_bytes;
}

void tnr_count_flows(uint64_t sent, uint64_t received)
{
	if (!ours)
		return;
	atomic_store_explicit(&ours->flows_sent, sent, memory_order_relaxed);
	atomic_store_explicit(&ours->flows_received, received,
			      memory_order_relaxed);
}

static uint64_t command(enum tnr_command_kind kind, uint32_t number)
{
	return (uint64_t)kind << 32 | number;
}

static uint64_t command_of(const struct tnr_plan *plan)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);

	if (control)
		return command(TNR_COMMAND_CONTROL, control->command);
	if (alloc)
		return command(TNR_COMMAND_CLASS, alloc->class_id);
	if (plan->uvm)
		return command(TNR_COMMAND_UVM, plan->request);
	return command(TNR_COMMAND_ESCAPE, _IOC_NR(plan->request));
}

void tnr_count_refusal(const struct tnr_plan *plan)
{
	if (ours)
		add_refusals(ours, command_of(plan), 1);
}
