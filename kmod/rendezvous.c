// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Stops all CPUs for some microseconds. It has to be all, because any of them
 * could start to run a thread of the application.
 *
 * An interrupt gathers them much faster than stop_machine(), which waits until
 * each can schedule. But a CPU that has interrupts off may be waiting for one
 * that has arrived. So those give up after a while, and stop_machine() takes over.
 */
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/sched/clock.h>
#include <linux/stop_machine.h>

#include "rendezvous.h"

#define PATIENCE_NS NSEC_PER_MSEC
/* Any user can cause these, so they get one part in so many of the time. */
#define TIME_SHARE 16
/* Those that come in a burst do not wait until they have used up this much. */
#define CREDIT_US (10 * USEC_PER_MSEC)

#define OVER (INT_MIN / 2)

struct rendezvous {
	int (*run)(void *argument);
	void *argument;
	/* The CPUs that have yet to arrive. Negative once they may go. */
	atomic_t missing;
	bool done;
};

/* Allows one at a time, and guards paid_until. */
static DEFINE_MUTEX(rendezvous_lock);
static ktime_t paid_until;

static void arrive(void *argument)
{
	struct rendezvous *rendezvous = argument;
	const u64 deadline = local_clock() + PATIENCE_NS;
	int missing = atomic_dec_return(&rendezvous->missing);

	if (!missing) {
		rendezvous->run(rendezvous->argument);
		rendezvous->done = true;
		/* Pairs with the read below. */
		atomic_set_release(&rendezvous->missing, OVER);
	}
	while ((missing = atomic_read_acquire(&rendezvous->missing)) >= 0) {
		if (missing && local_clock() > deadline)
			atomic_cmpxchg(&rendezvous->missing, missing, OVER);
		cpu_relax();
	}
}

void tnr_rendezvous(int (*run)(void *argument), void *argument)
{
	struct rendezvous rendezvous = { .run = run, .argument = argument };
	ktime_t start;
	s64 debt;

	mutex_lock(&rendezvous_lock);
	debt = ktime_us_delta(paid_until, ktime_get()) - CREDIT_US;
	if (debt > 0)
		fsleep(debt);

	cpus_read_lock();
	start = ktime_get();
	atomic_set(&rendezvous.missing, num_online_cpus());
	on_each_cpu(arrive, &rendezvous, true);
	cpus_read_unlock();
	if (!rendezvous.done)
		stop_machine(run, argument, NULL);

	/* A longer one was held up by others, such as a hypervisor. */
	paid_until = ktime_add_us(max(paid_until, start),
				  min_t(s64, ktime_us_delta(ktime_get(), start),
					CREDIT_US) *
					  TIME_SHARE);
	mutex_unlock(&rendezvous_lock);
}
