/* SPDX-License-Identifier: MIT */
/* The test kernels, which interface.h describes. */
#include "tests/sim/sim.h"

#define ELEMENTS_PER_STEP 256
#define PAUSE_ONE_ROUND_IN 4

static uint64_t element(const struct sim_launch *launch, uint64_t index)
{
	return launch->data + index * launch->stride;
}

static enum sim_step update_elements(struct sim_running_kernel *kernel)
{
	const struct sim_launch *launch = &kernel->launch;
	uint64_t end =
		tnr_min(kernel->position + ELEMENTS_PER_STEP, launch->count);

	for (; kernel->position < end; kernel->position++) {
		uint64_t address = element(launch, kernel->position), value;

		if (launch->kernel == SIM_KERNEL_FILL)
			value = sim_pattern(launch->value, kernel->position);
		else if (sim_load(address, launch->width, &value))
			value += launch->value;
		else
			return SIM_STEP_BAD_ADDRESS;
		if (!sim_store(address, launch->width, value))
			return SIM_STEP_BAD_ADDRESS;
	}
	return end < launch->count ? SIM_STEP_BUSY : SIM_STEP_DONE;
}

static enum sim_step publish(struct sim_running_kernel *kernel,
			     uint64_t *random)
{
	const struct sim_launch *launch = &kernel->launch;
	uint64_t round, stop;

	if (kernel->resume_at && tnr_now() < kernel->resume_at)
		return SIM_STEP_WAITING;
	if (!sim_load(launch->signal, 8, &stop))
		return SIM_STEP_BAD_ADDRESS;
	if (stop)
		return SIM_STEP_DONE;

	round = ++kernel->position;
	for (uint64_t i = 0; i < launch->count; i++)
		if (!sim_store(element(launch, i), launch->width,
			       sim_stamp(round, launch->width)))
			return SIM_STEP_BAD_ADDRESS;
	if (!sim_store(launch->flag, 8, sim_stamp(round, 8)))
		return SIM_STEP_BAD_ADDRESS;

	kernel->resume_at = 0;
	if (launch->value && sim_random(random) % PAUSE_ONE_ROUND_IN == 0)
		kernel->resume_at =
			tnr_now() + sim_random(random) % launch->value;
	return SIM_STEP_BUSY;
}

static bool inspect_elements(struct sim_running_kernel *kernel, uint64_t flag)
{
	const struct sim_launch *launch = &kernel->launch;

	/* Backwards, to meet a writer that is still on its way forwards. */
	for (uint64_t i = launch->count; i--;) {
		uint64_t value;

		if (!sim_load(element(launch, i), launch->width, &value))
			return false;
		if (!sim_stamp_is_whole(value, launch->width))
			kernel->findings.torn++;
		else if (launch->width == 8 && value < flag)
			kernel->findings.late++;
	}
	return true;
}

static enum sim_step store_findings(const struct sim_running_kernel *kernel)
{
	for (size_t at = 0; at < sizeof(kernel->findings); at += 8)
		if (!sim_store(kernel->launch.result + at, 8,
			       tnr_get64(&kernel->findings, at)))
			return SIM_STEP_BAD_ADDRESS;
	return SIM_STEP_DONE;
}

static enum sim_step observe(struct sim_running_kernel *kernel)
{
	const struct sim_launch *launch = &kernel->launch;
	uint64_t flag;
	bool changed;

	if (!sim_load(launch->flag, 8, &flag))
		return SIM_STEP_BAD_ADDRESS;
	changed = flag != kernel->last_flag;
	if (changed)
		sim_gpu_cross_bus();
	kernel->findings.torn += !sim_stamp_is_whole(flag, 8);
	kernel->findings.reversed += flag < kernel->last_flag;
	kernel->last_flag = flag;
	if (!inspect_elements(kernel, flag))
		return SIM_STEP_BAD_ADDRESS;
	if (!changed)
		return SIM_STEP_WAITING;

	if (launch->signal && !sim_store(launch->signal, 8, flag))
		return SIM_STEP_BAD_ADDRESS;
	if (++kernel->position < launch->value)
		return SIM_STEP_BUSY;
	return store_findings(kernel);
}

static enum sim_step pass_time(struct sim_running_kernel *kernel)
{
	if (!kernel->resume_at)
		kernel->resume_at = tnr_now() + kernel->launch.value;
	return tnr_now() < kernel->resume_at ? SIM_STEP_WAITING : SIM_STEP_DONE;
}

static enum sim_step cross(struct sim_running_kernel *kernel)
{
	const struct sim_launch *launch = &kernel->launch;
	uint64_t seen;

	if (pass_time(kernel) != SIM_STEP_DONE)
		return SIM_STEP_WAITING;
	kernel->resume_at = 0;
	if (!sim_store(launch->flag, 8, kernel->position + 1))
		return SIM_STEP_BAD_ADDRESS;
	__builtin_ia32_mfence();
	if (!sim_load(launch->signal, 8, &seen) ||
	    !sim_store(element(launch, kernel->position), launch->width, seen))
		return SIM_STEP_BAD_ADDRESS;
	return ++kernel->position < launch->count ? SIM_STEP_BUSY :
						    SIM_STEP_DONE;
}

enum sim_step sim_kernel_step(struct sim_running_kernel *kernel,
			      uint64_t *random)
{
	const struct sim_launch *launch = &kernel->launch;

	if (launch->count && launch->width != 1 && launch->width != 4 &&
	    launch->width != 8)
		return SIM_STEP_BAD_COMMAND;

	switch (launch->kernel) {
	case SIM_KERNEL_EMPTY:
		return SIM_STEP_DONE;
	case SIM_KERNEL_FILL:
	case SIM_KERNEL_ADD:
		return update_elements(kernel);
	case SIM_KERNEL_PUBLISH:
		return publish(kernel, random);
	case SIM_KERNEL_OBSERVE:
		return observe(kernel);
	case SIM_KERNEL_TAINT:
		sim_gpu_count_error(kernel->gpu);
		return SIM_STEP_DONE;
	case SIM_KERNEL_SLEEP:
		return pass_time(kernel);
	case SIM_KERNEL_CROSS:
		return cross(kernel);
	default:
		return SIM_STEP_BAD_COMMAND;
	}
}
