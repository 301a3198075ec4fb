// SPDX-License-Identifier: MIT
/*
 * Profilers ask the driver for pairs of the GPU's time and the CPU's, and place
 * kernels on the program's time line by them. The driver answers with the GPU
 * host's clocks, by which they would misplace or drop every kernel. So each pair
 * gets our own clock's time, at the point of the call when it was taken.
 */
#include "forwarder/core/rm/private.h"

#include <x86intrin.h>

/* NULL for any other call, and for the firmware's clock, which needs no change. */
static struct nv_time_pairs *find_pairs(const struct tnr_plan *plan)
{
	struct nv_time_pairs *times = tnr_plan_control(
		plan, NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO,
		sizeof(*times));

	if (!times || !times->clock ||
	    times->clock > NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_PLATFORM_API)
		return NULL;
	return times;
}

static uint64_t read_cpu_clock(uint8_t clock)
{
	switch (clock) {
	case NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_OSTIME:
		return tnr_time_by(CLOCK_REALTIME) / TNR_US;
	case NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_TSC:
		return __rdtsc();
	default:
		return tnr_time_by(CLOCK_MONOTONIC_RAW);
	}
}

void tnr_clock_before(struct tnr_exchange *exchange)
{
	const struct nv_time_pairs *times = find_pairs(&exchange->plan);

	if (!times)
		return;
	exchange->asked_at = tnr_now();
	exchange->cpu_time = read_cpu_clock(times->clock);
}

/* How much later @a is than @b, if at all. Either may have wrapped round. */
static uint64_t lead(uint64_t a, uint64_t b)
{
	return (int64_t)(a - b) > 0 ? a - b : 0;
}

void tnr_clock_after(struct tnr_rm *rm, const struct tnr_exchange *exchange)
{
	struct nv_time_pairs *times = find_pairs(&exchange->plan);
	const uint64_t way = rm->connection->round_trip / 2;
	const uint64_t start = exchange->asked_at;
	uint64_t *offset = &rm->clock_offset;
	uint64_t elapsed, ticks, count;

	if (!times)
		return;
	count = tnr_min(times->count, ARRAY_SIZE(times->pairs));
	if (times->clock == NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_PLATFORM_API)
		count = 1;
	if (!count)
		return;
	elapsed = tnr_now() - start ?: 1;
	ticks = lead(read_cpu_clock(times->clock), exchange->cpu_time);

	/*
	 * The pairs were taken at least one way from either end of the call. The
	 * offset moves only as far as that demands, so a late answer stretches
	 * no kernel.
	 */
	*offset += lead(start + way, times->pairs[0].gpu + *offset);
	*offset -= lead(times->pairs[count - 1].gpu + *offset,
			start + elapsed - way);

	for (size_t i = 0; i < count; i++) {
		struct nv_time_pair *pair = &times->pairs[i];
		const unsigned __int128 since =
			tnr_min(lead(pair->gpu + *offset, start), elapsed);

		pair->cpu = exchange->cpu_time + since * ticks / elapsed;
	}
}
