// SPDX-License-Identifier: MIT
#include "lib/pace.h"

#include <sched.h>
#include <stdlib.h>

#define SPIN_TIME (3 * TNR_MS)
#define CROWDED_SPIN_TIME (200 * TNR_US)
#define NAP_SHARE 64
#define SHORTEST_NAP (20 * TNR_US)
#define LONGEST_NAP (20 * TNR_MS)
#define SLOW_POLL_PERIOD (100 * TNR_US)
/* A microsecond or two. */
#define PAUSES_PER_YIELD 40

static unsigned int count_cpus(void)
{
	cpu_set_t cpus;

	/* That fails only where there are more than the set can hold. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		return CPU_SETSIZE;
	return CPU_COUNT(&cpus);
}

unsigned int tnr_pace_helpers(void)
{
	const char *setting = getenv("TNR_HELPERS");
	unsigned int cpus = count_cpus();

	if (setting)
		return tnr_min(strtoul(setting, NULL, 10), TNR_MAX_HELPERS);
	return cpus >= 16 ? 3 : cpus >= 8 ? 2 : 0;
}

bool tnr_pace_crowded(void)
{
	return count_cpus() <= 4;
}

void tnr_pace_init(struct tnr_pace *pace)
{
	*pace = (struct tnr_pace){ .active_at = tnr_now(),
				   .crowded = tnr_pace_crowded() };
}

static uint64_t idle_time(const struct tnr_pace *pace, uint64_t now)
{
	return now - tnr_min(now, pace->active_at);
}

uint64_t tnr_pace_timeout(const struct tnr_pace *pace, uint64_t now,
			  bool polling)
{
	uint64_t idle = idle_time(pace, now);

	if (idle < (pace->crowded ? CROWDED_SPIN_TIME : SPIN_TIME))
		return 0;
	if (!polling)
		return TNR_SECOND;
	return tnr_min(tnr_max(idle / NAP_SHARE, SHORTEST_NAP), LONGEST_NAP);
}

bool tnr_pace_at_rest(const struct tnr_pace *pace, uint64_t now)
{
	return idle_time(pace, now) >= SPIN_TIME;
}

void tnr_pace_relax(const struct tnr_pace *pace)
{
	if (pace->crowded)
		sched_yield();
	else
		__builtin_ia32_pause();
}

void tnr_pace_yield(void)
{
	for (int i = 0; i < PAUSES_PER_YIELD; i++)
		__builtin_ia32_pause();
	sched_yield();
}

void tnr_pace_scanned(struct tnr_pace *pace, uint64_t start)
{
	uint64_t now = tnr_now(), cost = now - start;
	/* An eighth of a core while busy, falling to 0.4% once idle. */
	uint64_t rest = tnr_min(tnr_max(idle_time(pace, now) / 4, 8 * cost),
				256 * cost);

	pace->slow_poll_at = now + tnr_max(rest, SLOW_POLL_PERIOD);
}
