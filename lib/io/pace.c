// SPDX-License-Identifier: MIT
#include "lib/io/pace.h"
#include "uapi/tnr_wire.h"

#include <sched.h>
#include <stdlib.h>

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

unsigned int tnr_pace_flows(void)
{
	const char *setting = getenv("TNR_FLOWS");
	unsigned int cpus = count_cpus();

	if (setting)
		return tnr_min(strtoul(setting, NULL, 10), TNR_MAX_FLOWS);
	return cpus >= 16 ? 4 : cpus >= 4 ? 2 : 0;
}

bool tnr_pace_crowded(void)
{
	return count_cpus() <= TNR_CROWDED_CPUS;
}

void tnr_pace_init(struct tnr_pace *pace)
{
	*pace = (struct tnr_pace){ .active_at = tnr_now(),
				   .spin_time = TNR_SPIN_TIME,
				   .crowded = tnr_pace_crowded() };
}

static uint64_t idle_time(const struct tnr_pace *pace, uint64_t now)
{
	return now - tnr_min(now, pace->active_at);
}

void tnr_pace_earn_spin(struct tnr_pace *pace, uint64_t now)
{
	pace->spin_time -= tnr_min(idle_time(pace, now), pace->spin_time);
	pace->spin_time =
		tnr_min(pace->spin_time + TNR_EARNED_SPIN_TIME, TNR_SPIN_TIME);
}

uint64_t tnr_pace_timeout(const struct tnr_pace *pace, uint64_t now,
			  bool polling)
{
	uint64_t idle = idle_time(pace, now);

	if (now < pace->shared_until && idle < TNR_SPIN_TIME)
		return tnr_max(idle / TNR_SHARED_NAP_SHARE, TNR_SHORTEST_NAP);
	if (idle < (pace->crowded ? TNR_CROWDED_SPIN_TIME : pace->spin_time))
		return 0;
	if (!polling)
		return TNR_SECOND;
	return tnr_min(tnr_max(idle / TNR_NAP_SHARE, TNR_SHORTEST_NAP),
		       TNR_LONGEST_NAP);
}

bool tnr_pace_at_rest(const struct tnr_pace *pace, uint64_t now)
{
	return idle_time(pace, now) >= TNR_SPIN_TIME;
}

void tnr_pace_yielded(struct tnr_pace *pace, uint64_t start, uint64_t end)
{
	if (end - start < TNR_LONG_YIELD)
		return;
	if (pace->shared_term &&
	    start < pace->shared_until + TNR_SHARED_AGAIN_SOON)
		pace->shared_term =
			tnr_min(TNR_SHARED_TERM_GROWTH * pace->shared_term,
				TNR_LAST_SHARED_TERM);
	else
		pace->shared_term = TNR_FIRST_SHARED_TERM;
	pace->shared_until = end + pace->shared_term;
}

void tnr_pace_relax(struct tnr_pace *pace)
{
	uint64_t start = pace->crowded ? tnr_now() : 0;

	if (!pace->crowded || start < pace->shared_until) {
		__builtin_ia32_pause();
		return;
	}
	sched_yield();
	tnr_pace_yielded(pace, start, tnr_now());
}

void tnr_pace_yield(void)
{
	for (int i = 0; i < TNR_PAUSES_PER_YIELD; i++)
		__builtin_ia32_pause();
	sched_yield();
}

void tnr_pace_scanned(struct tnr_pace *pace, uint64_t start)
{
	uint64_t now = tnr_now(), cost = now - start;
	/* An eighth of a core while busy, falling to 0.4% once idle. */
	uint64_t rest = tnr_min(tnr_max(idle_time(pace, now) / 4, 8 * cost),
				256 * cost);

	pace->slow_poll_at = now + tnr_max(rest, TNR_SLOW_POLL_PERIOD);
}
