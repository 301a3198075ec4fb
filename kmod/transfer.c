// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Stores to, and copies from, pages that are pinned in place, all at one instant.
 *
 * A file's page is hidden meanwhile: locked and unmapped, so that whoever
 * touches it, in any process, waits in a fault. Nothing hides an anonymous page.
 * For a few of those all CPUs are stopped, and for many the process's threads.
 */
#include <linux/highmem.h>
#include <linux/pagemap.h>
#include <linux/uaccess.h>

#include "gate.h"
#include "memory.h"
#include "pin.h"
#include "rendezvous.h"
#include "transfer.h"

/* The most pages for which all CPUs are stopped: a few hundred microseconds. */
#define MAX_STOPPED_PAGES 256
#define WORDS (PAGE_SIZE / sizeof(u64))

struct item {
	/* Referred to. */
	struct page *page;
	void __user *copy, *masks;
	bool hidden;
};

/* An item's bytes in the kernel, where reaching them cannot fault. */
struct parcel {
	const struct item *item;
	u64 words[WORDS];
	u8 masks[WORDS];
};

struct batch {
	struct item *items;
	size_t count, unhidden;
	/* The head pages that it has locked, by frame. */
	struct xarray locked;
	/* Enough for the unhidden items, if the CPUs are stopped for them. */
	struct parcel *parcels;
};

static int find_page(struct item *item, struct tnr_memory *memory, u64 index)
{
	struct page *page = NULL;

	lockdep_assert_held(&memory->lock);

	if (index < memory->count)
		page = tnr_pin_page(memory->pin, index);
	if (!page)
		return -EINVAL;
	/* The view's copy of a read-only page stands in for it. */
	if (!memory->pin->writable && xa_load(&memory->pages, index))
		page = xa_load(&memory->pages, index);
	else if (!memory->pin->writable && item->masks)
		return -EROFS;

	get_page(page);
	item->page = page;
	return 0;
}

static int read_item(struct item *item, struct tnr_session *session,
		     const struct tnr_nl_transfer __user *user)
{
	struct tnr_nl_transfer transfer;
	struct tnr_memory *memory;
	int error;

	if (copy_from_user(&transfer, user, sizeof(transfer)))
		return -EFAULT;
	memory = tnr_memory_find(session, transfer.memory);
	if (!memory)
		return -ENOENT;

	item->copy = u64_to_user_ptr(transfer.copy);
	item->masks = u64_to_user_ptr(transfer.masks);
	mutex_lock(&memory->lock);
	error = find_page(item, memory, transfer.page);
	mutex_unlock(&memory->lock);
	tnr_memory_put(memory);
	return error;
}

/* It never waits: a page that it cannot lock is treated as an anonymous one. */
static bool lock_file_page(struct batch *batch, struct page *page)
{
	struct page *head = compound_head(page);

	if (xa_load(&batch->locked, page_to_pfn(head)))
		return true;
	/* Faults on pages that are on no list, such as a driver's, ignore the lock. */
	if (PageAnon(head) || !PageLRU(head) || !trylock_page(head))
		return false;
	if (head->mapping && !xa_insert(&batch->locked, page_to_pfn(head), head,
					GFP_NOWAIT | __GFP_NOWARN))
		return true;
	unlock_page(head);
	return false;
}

static bool follows(const struct item *item, const struct item *before)
{
	return item->hidden &&
	       compound_head(item->page)->mapping ==
		       compound_head(before->page)->mapping &&
	       tnr_page_index(item->page) == tnr_page_index(before->page) + 1;
}

static void hide_file_pages(struct batch *batch)
{
	struct item *item, *next, *end = batch->items + batch->count;

	for (item = batch->items; item < end; item++) {
		item->hidden = lock_file_page(batch, item->page);
		batch->unhidden += !item->hidden;
		cond_resched();
	}
	/* In runs, since each costs a TLB shootdown. */
	for (item = batch->items; item < end; item = next) {
		next = item + 1;
		if (!item->hidden)
			continue;
		while (next < end && follows(next, next - 1))
			next++;
		unmap_mapping_range(compound_head(item->page)->mapping,
				    (loff_t)tnr_page_index(item->page)
					    << PAGE_SHIFT,
				    (next - item) << PAGE_SHIFT, 0);
	}
}

static void show_file_pages(struct batch *batch)
{
	unsigned long frame;
	struct page *head;

	xa_for_each(&batch->locked, frame, head)
		unlock_page(head);
	xa_destroy(&batch->locked);
}

/* I/O may be using the word, so it stays whole, and its other bytes are safe. */
static void store_bytes(u64 *word, u64 value, u8 bytes)
{
	u64 old, mask = 0;
	int i;

	if (bytes == U8_MAX) {
		WRITE_ONCE(*word, value);
		return;
	}
	for (i = 0; i < sizeof(u64); i++)
		((u8 *)&mask)[i] = bytes & BIT(i) ? U8_MAX : 0;
	do {
		old = READ_ONCE(*word);
	} while (cmpxchg64(word, old, (old & ~mask) | (value & mask)) != old);
}

static int parcel_fill(struct parcel *parcel, const struct item *item)
{
	parcel->item = item;
	if (item->masks &&
	    (copy_from_user(parcel->words, item->copy, PAGE_SIZE) ||
	     copy_from_user(parcel->masks, item->masks, WORDS)))
		return -EFAULT;
	return 0;
}

static void parcel_transfer(struct parcel *parcel)
{
	u64 *words = kmap_local_page(parcel->item->page);
	unsigned int i;

	for (i = 0; i < WORDS; i++) {
		if (!parcel->item->masks)
			parcel->words[i] = READ_ONCE(words[i]);
		else if (parcel->masks[i])
			store_bytes(words + i, parcel->words[i],
				    parcel->masks[i]);
	}
	kunmap_local(words);
}

static int parcel_deliver(const struct parcel *parcel)
{
	const struct item *item = parcel->item;

	if (!item->masks && copy_to_user(item->copy, parcel->words, PAGE_SIZE))
		return -EFAULT;
	return 0;
}

/* Does the items that are @hidden, or the others, one by one. */
static int transfer_each(struct batch *batch, bool hidden)
{
	struct parcel *parcel = batch->parcels;
	int error = 0;
	size_t i;

	for (i = 0; i < batch->count && !error; i++) {
		if (batch->items[i].hidden != hidden)
			continue;
		error = parcel_fill(parcel, &batch->items[i]);
		if (error)
			break;
		parcel_transfer(parcel);
		error = parcel_deliver(parcel);
		cond_resched();
	}
	return error;
}

static int transfer_parcels(void *argument)
{
	struct batch *batch = argument;
	size_t i;

	for (i = 0; i < batch->unhidden; i++)
		parcel_transfer(&batch->parcels[i]);
	return 0;
}

static int transfer_with_cpus_stopped(struct batch *batch)
{
	struct parcel *parcel = batch->parcels;
	size_t i;

	for (i = 0; i < batch->count; i++) {
		if (!batch->items[i].hidden &&
		    parcel_fill(parcel++, &batch->items[i]))
			return -EFAULT;
	}
	tnr_rendezvous(transfer_parcels, batch);
	for (i = 0; i < batch->unhidden; i++) {
		if (parcel_deliver(&batch->parcels[i]))
			return -EFAULT;
	}
	return 0;
}

static int transfer_behind_gate(struct batch *batch,
				struct tnr_session *session)
{
	struct tnr_gate *gate = tnr_gate_close(session);
	int error;

	if (IS_ERR(gate))
		return PTR_ERR(gate);
	error = transfer_each(batch, false);
	tnr_gate_open(gate);
	return error;
}

static int transfer_all(struct batch *batch, struct tnr_session *session)
{
	int error;

	batch->parcels = kvmalloc_array(clamp_t(size_t, batch->count, 1,
						MAX_STOPPED_PAGES),
					sizeof(*batch->parcels), GFP_KERNEL);
	if (!batch->parcels)
		return -ENOMEM;

	hide_file_pages(batch);
	error = transfer_each(batch, true);
	if (!error && batch->unhidden > MAX_STOPPED_PAGES)
		error = transfer_behind_gate(batch, session);
	else if (!error && batch->unhidden)
		error = transfer_with_cpus_stopped(batch);
	show_file_pages(batch);
	kvfree(batch->parcels);
	return error;
}

int tnr_transfer(struct tnr_session *session,
		 const struct tnr_nl_transfers *transfers)
{
	const struct tnr_nl_transfer __user *user =
		u64_to_user_ptr(transfers->address);
	struct batch batch = { .count = transfers->count };
	int error = 0;
	size_t i;

	xa_init(&batch.locked);
	batch.items = kvcalloc(batch.count, sizeof(*batch.items),
			       GFP_KERNEL | __GFP_NOWARN);
	if (!batch.items)
		return -ENOMEM;

	for (i = 0; i < batch.count && !error; i++) {
		error = read_item(&batch.items[i], session, user + i);
		cond_resched();
	}
	if (!error)
		error = transfer_all(&batch, session);

	for (i = 0; i < batch.count && batch.items[i].page; i++)
		put_page(batch.items[i].page);
	kvfree(batch.items);
	return error;
}
