// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What becomes of memory when its session fails. An application that spins on
 * memory makes no system call that could fail. So the forwarder says in advance
 * which bytes will end the spin, and they are stored even if it has died.
 */
#include <linux/highmem.h>

#include "access.h"
#include "loss_write.h"
#include "pin.h"

int tnr_loss_write_add(struct tnr_memory *memory, u64 offset, const u8 *bytes)
{
	u8 *copy = NULL, *old = NULL;

	if (bytes) {
		if (offset >
		    (memory->count << PAGE_SHIFT) - TNR_NL_LOSS_WRITE_SIZE)
			return -EINVAL;
		copy = kmemdup(bytes, TNR_NL_LOSS_WRITE_SIZE, GFP_KERNEL);
		if (!copy)
			return -ENOMEM;
	}

	mutex_lock(&memory->session->lock);
	if (copy)
		old = xa_store(&memory->loss_writes, offset, copy, GFP_KERNEL);
	if (!xa_is_err(old))
		memory->survives_loss = true;
	mutex_unlock(&memory->session->lock);

	kfree(xa_is_err(old) ? copy : old);
	return xa_err(old);
}

void tnr_loss_writes_free(struct tnr_memory *memory)
{
	unsigned long offset;
	u8 *bytes;

	xa_for_each(&memory->loss_writes, offset, bytes)
		kfree(bytes);
	xa_destroy(&memory->loss_writes);
}

static void store(struct tnr_memory *memory, unsigned long offset,
		  const u8 *bytes)
{
	size_t size, left = TNR_NL_LOSS_WRITE_SIZE;
	unsigned long index;
	struct page *page;

	if (memory->pin && !memory->pin->writable)
		return;

	for (; left; left -= size, offset += size, bytes += size) {
		index = offset >> PAGE_SHIFT;
		size = min_t(size_t, left, PAGE_SIZE - offset_in_page(offset));
		page = tnr_pin_page(memory->pin, index);
		if (!page)
			page = tnr_memory_page(memory, index, __GFP_NOFAIL);
		memcpy_to_page(page, offset_in_page(offset), bytes, size);
	}
}

void tnr_loss_writes_execute(struct tnr_session *session)
{
	struct tnr_memory *memory;
	unsigned long id, offset;
	u8 *bytes;

	lockdep_assert_held(&session->lock);

	xa_for_each(&session->memories, id, memory) {
		xa_for_each(&memory->loss_writes, offset, bytes)
			store(memory, offset, bytes);
	}
	/* Only now, so that no thread runs on and misses a loss write. */
	xa_for_each(&session->memories, id, memory)
		tnr_access_set_final(memory, memory->survives_loss ?
						     TNR_NL_ACCESS_WRITE :
						     TNR_NL_ACCESS_LOST);
}
