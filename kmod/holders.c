// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Finds out whether I/O holds pages of the application. It would go on using
 * them after they have been replaced. Older kernels take plain references for
 * direct I/O, so every reference has to be explained, not only every pin.
 */
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/sched/signal.h>
#include <linux/workqueue.h>

#include "holders.h"

/* A huge page counts as a whole, and other registrations may have parts of it. */
static bool has_other_holder(struct page *head)
{
	const unsigned long pages = compound_nr(head);
	const unsigned long pins = tnr_pins_among(page_to_pfn(head), pages);

	return page_count(head) !=
	       tnr_page_mm_references(head) +
		       pins * (pages > 1 ? 1 : GUP_PIN_COUNTING_BIAS);
}

/* Each CPU keeps references to a few pages that are on their way to a list. */
static long drain_this_cpu(void *unused)
{
	tnr_lru_add_drain();
	return 0;
}

static void drain_all_cpus(void)
{
	int cpu;

	cpus_read_lock();
	for_each_online_cpu(cpu) work_on_cpu(cpu, drain_this_cpu, NULL);
	cpus_read_unlock();
}

static bool await_page(struct page *head, unsigned int milliseconds)
{
	ktime_t deadline = 0;

	if (has_other_holder(head))
		drain_this_cpu(NULL);
	while (has_other_holder(head)) {
		if (fatal_signal_pending(current) ||
		    (deadline && ktime_after(ktime_get(), deadline)))
			return false;
		if (deadline)
			usleep_range(500, 1000);
		drain_all_cpus();
		deadline = deadline ?: ktime_add_ms(ktime_get(), milliseconds);
	}
	return true;
}

bool tnr_holders_await(const struct tnr_pin *pin, unsigned long first,
		       unsigned long end, unsigned int milliseconds)
{
	struct page *head, *last = NULL;

	for (; first < end; first++, last = head) {
		head = compound_head(pin->pages[first]);
		if (head != last && !await_page(head, milliseconds))
			return false;
		cond_resched();
	}
	return true;
}
