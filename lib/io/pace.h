/* SPDX-License-Identifier: MIT */
/*
 * How long a thread that polls memory may sleep. It spins right after
 * activity, and then naps for a small share of the time that it has been idle,
 * so that the delay it adds is a small share of any wait.
 *
 * It must not spin on a CPU that it shares with a busy thread. libcuda waits by
 * spinning too, so each would keep the other out for a whole time slice. A
 * thread that naps instead gets the CPU back as soon as it wakes.
 */
#ifndef TNR_PACE_H
#define TNR_PACE_H

#include "lib/base/tuning.h"

struct tnr_pace {
	/* It may spin for @spin_time from then on. */
	uint64_t active_at, spin_time;
	/* Spinning here takes time from the threads that we wait for. */
	bool crowded;
	/* Until then the CPU counts as shared, as it has for @shared_term. */
	uint64_t shared_until, shared_term;
	/* When the pages that are polled only now and then are next due. */
	uint64_t slow_poll_at;
};

#define TNR_MAX_HELPERS 8

/* How many threads may share bulk work: by the CPUs, or by TNR_HELPERS. */
unsigned int tnr_pace_helpers(void);
/* How many flows a client adds to its link: by the same, or by TNR_FLOWS. */
unsigned int tnr_pace_flows(void);
bool tnr_pace_crowded(void);
void tnr_pace_init(struct tnr_pace *pace);

/*
 * For a thread of which a host has many, before it sets @active_at. It then spins
 * only for as long as its activity has earned, so that rare work costs little.
 */
void tnr_pace_earn_spin(struct tnr_pace *pace, uint64_t now);

/* Returns 0 to spin. @polling: a change to memory could go unannounced. */
uint64_t tnr_pace_timeout(const struct tnr_pace *pace, uint64_t now,
			  bool polling);

/*
 * Whether activity has paused for so long that its return is worth a page fault.
 * Until then a thread that may not spin still looks for it, between short naps.
 */
bool tnr_pace_at_rest(const struct tnr_pace *pace, uint64_t now);

/* Call in each turn of a spin that found nothing. */
void tnr_pace_relax(struct tnr_pace *pace);
/* Its record of a yield, which tells by its length if the CPU is shared. */
void tnr_pace_yielded(struct tnr_pace *pace, uint64_t start, uint64_t end);
/*
 * The same, in a wait for bulk data. It gives way to any thread that wants this
 * CPU, and leaves most of the core to its other hardware thread.
 */
void tnr_pace_yield(void);

/* Sets @slow_poll_at after a scan of all pages that began at @start. */
void tnr_pace_scanned(struct tnr_pace *pace, uint64_t start);

#endif
