// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Pages of the application, pinned in place. A page that two memories held would
 * have two copies on the GPU host, which would silently differ. So each page has
 * one owner on this machine.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "pin.h"

#define BATCH 512UL

/* From the frame number of each pinned page to its owner. */
static DEFINE_XARRAY_FLAGS(owners, XA_FLAGS_ACCOUNT);
static atomic_long_t pinned_count;

/*
 * As with NVIDIA's driver, RLIMIT_MEMLOCK does not apply: its usual value would
 * stop every CUDA program. But the forwarder keeps a copy of each page, and
 * both together must leave a quarter of the machine's memory.
 */
static bool quota_take(unsigned long count)
{
	if (atomic_long_add_return(count, &pinned_count) <=
	    totalram_pages() / 8 * 3)
		return true;
	atomic_long_sub(count, &pinned_count);
	return false;
}

static int pin_pages(struct tnr_pin *pin, unsigned long address, bool writable)
{
	const unsigned int flags = FOLL_LONGTERM | (writable ? FOLL_WRITE : 0);
	unsigned long done;
	int count;

	for (done = 0; done < pin->count; done += count) {
		count = pin_user_pages_fast(address + (done << PAGE_SHIFT),
					    min(pin->count - done, BATCH),
					    flags, pin->pages + done);
		if (count <= 0) {
			unpin_user_pages(pin->pages, done);
			return count == -ENOMEM ? -ENOMEM : -EFAULT;
		}
		cond_resched();
	}
	pin->writable = writable;
	return 0;
}

static int own_pages(struct tnr_pin *pin)
{
	unsigned long i, frame;
	int error = 0;

	for (i = 0; i < pin->count; i++) {
		frame = page_to_pfn(pin->pages[i]);
		if (!is_zero_pfn(frame))
			error = xa_insert(&owners, frame, pin, GFP_KERNEL);
		if (error)
			break;
		cond_resched();
	}
	atomic_long_set(&pin->owned, i);
	return error;
}

struct tnr_pin *tnr_pin_create(unsigned long address, unsigned long count,
			       unsigned int flags)
{
	const bool lent = flags & TNR_PIN_LENT, edges = flags & TNR_PIN_EDGES;
	const unsigned long staying = lent ? 2 * edges : count;
	struct tnr_pin *pin;
	int error = -ENOMEM;

	if (!quota_take(staying))
		return ERR_PTR(-ENOMEM);
	pin = kvzalloc(struct_size(pin, pages, count),
		       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pin)
		goto return_quota;
	pin->count = count;
	pin->lent = lent;
	pin->edges = edges;

	/* Only a pin for writing follows private pages that are written later. */
	error = pin_pages(pin, address, true);
	if (error == -EFAULT && flags & TNR_PIN_READ_ONLY)
		error = pin_pages(pin, address, false);
	if (error)
		goto free_pin;

	error = flags & TNR_PIN_SHAREABLE ? 0 : own_pages(pin);
	if (error) {
		tnr_pin_free(pin);
		return ERR_PTR(error);
	}
	return pin;

free_pin:
	kvfree(pin);
return_quota:
	atomic_long_sub(staying, &pinned_count);
	return ERR_PTR(error);
}

unsigned long tnr_pins_among(unsigned long first, unsigned long count)
{
	unsigned long frame, found = 0;
	struct tnr_pin *owner;

	xa_for_each_range(&owners, frame, owner, first, first + count - 1)
		found++;
	return found;
}

/* The page may have been dropped meanwhile, and have another owner by now. */
static void disown_page(struct tnr_pin *pin, struct page *page)
{
	if (page)
		xa_cmpxchg(&owners, page_to_pfn(page), pin, NULL, 0);
}

void tnr_pin_drop(struct tnr_pin *pin, unsigned long index)
{
	struct page *page = pin->pages[index];

	disown_page(pin, page);
	WRITE_ONCE(pin->pages[index], NULL);
	unpin_user_pages_dirty_lock(&page, 1, true);
}

void tnr_pin_disown(struct tnr_pin *pin)
{
	unsigned long i, count = pin ? atomic_long_xchg(&pin->owned, 0) : 0;

	for (i = 0; i < count; i++) {
		disown_page(pin, READ_ONCE(pin->pages[i]));
		cond_resched();
	}
}

void tnr_pin_free(struct tnr_pin *pin)
{
	unsigned long i;

	if (!pin)
		return;

	tnr_pin_disown(pin);
	for (i = 0; i < pin->count; i++) {
		if (pin->pages[i])
			unpin_user_pages_dirty_lock(pin->pages + i, 1,
						    pin->writable);
		cond_resched();
	}
	atomic_long_sub(pin->lent ? 2 * pin->edges : pin->count, &pinned_count);
	kvfree(pin);
}
