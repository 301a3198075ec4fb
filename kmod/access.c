// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The access that the application has to each page.
 *
 * The invariant is that no page table entry allows more than its page's access.
 * mapping.c makes entries only under memory->lock, and never lets the kernel
 * make or upgrade one. So changing the bits and zapping under that lock is all
 * that it takes to lower the access, and raising it takes only the bits.
 */
#include <linux/delay.h>

#include "access.h"

/* How long a page is kept for a thread that has been woken for it. */
#define OWED_MS 5

int tnr_access_init(struct tnr_memory *memory)
{
	const size_t words = BITS_TO_LONGS(memory->count);
	struct tnr_page_bits *bits = &memory->bits;

	/* The struct is as long as one word of each of its bitmaps. */
	bits->readable = kvcalloc(words, sizeof(*bits),
				  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!bits->readable)
		return -ENOMEM;

	bits->writable = bits->readable + words;
	bits->lost = bits->writable + words;
	bits->mapped = bits->lost + words;
	bits->shown = bits->mapped + words;
	bits->exposed = bits->shown + words;
	bits->asked = bits->exposed + words;
	bits->owed = bits->asked + words;
	init_waitqueue_head(&memory->faulters);
	return 0;
}

void tnr_access_exit(struct tnr_memory *memory)
{
	kvfree(memory->bits.readable);
}

bool tnr_access_ask(struct tnr_memory *memory, unsigned long index, bool write)
{
	struct tnr_outbox *outbox = &memory->session->outbox;
	struct sk_buff *message;

	lockdep_assert_held(&memory->lock);

	/* After mlockall(), the remapper's own mmap() touches every page. */
	if (test_bit(index, memory->bits.lost) || memory->remapper == current ||
	    tnr_outbox_is_flooded(outbox))
		return false;
	if (__test_and_set_bit(index, memory->bits.asked) || memory->remapper)
		return true;

	message = tnr_message_new(TNR_NL_MSG_FAULT);
	tnr_message_put_u64(message, TNR_NL_A_MEMORY, memory->id);
	tnr_message_put_u64(message, TNR_NL_A_PAGE, index);
	if (write)
		nla_put_flag(message, TNR_NL_A_WRITE);
	tnr_outbox_post(outbox, message);
	return true;
}

/* Wakes those who have asked for the pages. Whoever lacks access asks again. */
static void answer(struct tnr_memory *memory, unsigned long index,
		   unsigned long end)
{
	bool any = false;

	for_each_set_bit_from(index, memory->bits.asked, end) {
		__clear_bit(index, memory->bits.asked);
		if (test_bit(index, memory->bits.readable))
			__set_bit(index, memory->bits.owed);
		any = true;
	}
	if (any) {
		memory->owed_until = ktime_add_ms(ktime_get(), OWED_MS);
		/* The wait queue's lock orders the bits for the waiters. */
		wake_up_all(&memory->faulters);
	}
}

void tnr_access_open(struct tnr_memory *memory)
{
	mutex_lock(&memory->lock);
	memory->remapper = NULL;
	answer(memory, 0, memory->count);
	mutex_unlock(&memory->lock);
}

void tnr_access_zap(struct tnr_memory *memory, unsigned long first,
		    unsigned long count)
{
	lockdep_assert_held(&memory->lock);

	WRITE_ONCE(memory->zapper, current);
	unmap_mapping_range(memory->file->f_mapping, first << PAGE_SHIFT,
			    count << PAGE_SHIFT, 0);
	WRITE_ONCE(memory->zapper, NULL);
	bitmap_clear(memory->bits.mapped, first, count);
}

/* One zap for all that are set in @which, since each costs a TLB shootdown. */
static void zap_span(struct tnr_memory *memory, const unsigned long *which,
		     unsigned long first, unsigned long end)
{
	first = find_next_bit(which, end, first);
	if (first < end)
		tnr_access_zap(memory, first,
			       find_last_bit(which, end) + 1 - first);
}

/* Those in @which are unmapped, so any reference but ours may be I/O's. */
static bool has_io(struct tnr_memory *memory, const unsigned long *which,
		   unsigned long index, unsigned long end)
{
	bool any = false;

	/* Pairs with fast GUP, which takes its reference, then rereads the entry. */
	smp_mb();
	for_each_set_bit_from(index, which, end) {
		if (page_count(xa_load(&memory->pages, index)) > 1) {
			any = true;
		} else {
			__clear_bit(index, memory->bits.shown);
			__clear_bit(index, memory->bits.exposed);
		}
	}
	return any;
}

bool tnr_access_zap_all(struct tnr_memory *memory)
{
	tnr_access_zap(memory, 0, memory->count);
	return has_io(memory, memory->bits.shown, 0, memory->count);
}

static void assign(unsigned long *bitmap, unsigned long first,
		   unsigned long count, bool value)
{
	if (value)
		bitmap_set(bitmap, first, count);
	else
		bitmap_clear(bitmap, first, count);
}

static bool apply(struct tnr_memory *memory, unsigned long first,
		  unsigned long count, enum tnr_nl_access access)
{
	const bool writable = access == TNR_NL_ACCESS_WRITE;
	const bool readable = access == TNR_NL_ACCESS_READ || writable;
	struct tnr_page_bits *bits = &memory->bits;
	const unsigned long end = first + count;

	assign(bits->readable, first, count, readable);
	assign(bits->writable, first, count, writable);
	assign(bits->lost, first, count, access == TNR_NL_ACCESS_LOST);
	answer(memory, first, end);
	if (writable)
		return false;

	zap_span(memory, readable ? bits->exposed : bits->mapped, first, end);
	return has_io(memory, readable ? bits->exposed : bits->shown, first,
		      end);
}

/* Whether @access would take from a page something that is still owed. */
static bool takes_owed(struct tnr_memory *memory, unsigned long index,
		       unsigned long end, enum tnr_nl_access access)
{
	if (access != TNR_NL_ACCESS_NONE && access != TNR_NL_ACCESS_READ)
		return false;

	for_each_set_bit_from(index, memory->bits.owed, end) {
		if (ktime_after(ktime_get(), memory->owed_until))
			__clear_bit(index, memory->bits.owed);
		else if (tnr_access_allows(memory, index,
					   access == TNR_NL_ACCESS_READ))
			return true;
	}
	return false;
}

bool tnr_access_set(struct tnr_memory *memory, unsigned long first,
		    unsigned long count, enum tnr_nl_access access)
{
	bool io = false;

	mutex_lock(&memory->lock);
	/* Polled: a wake-up would preempt the thread just short of its access. */
	while (takes_owed(memory, first, first + count, access)) {
		mutex_unlock(&memory->lock);
		usleep_range(20, 50);
		mutex_lock(&memory->lock);
	}
	if (!memory->access_is_final)
		io = apply(memory, first, count, access);
	mutex_unlock(&memory->lock);
	return io;
}

bool tnr_access_set_final(struct tnr_memory *memory, enum tnr_nl_access access)
{
	bool first;

	mutex_lock(&memory->lock);
	first = !memory->access_is_final;
	if (first)
		apply(memory, 0, memory->count, access);
	/* What else lies there, such as malloc()'s headers, must outlive the GPU. */
	if (first && memory->loan) {
		apply(memory, 0, 1, TNR_NL_ACCESS_WRITE);
		apply(memory, memory->count - 1, 1, TNR_NL_ACCESS_WRITE);
	}
	memory->access_is_final = true;
	mutex_unlock(&memory->lock);
	return first;
}
