// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What becomes of memory when its session fails. An application that spins on
 * memory makes no system call that could fail. So the forwarder says in advance
 * which bytes will end the spin, and they are stored even if it is dead by then.
 */
#include <linux/highmem.h>

#include "access.h"
#include "pin.h"
#include "loss_write.h"

int tnr_loss_write_add(struct tnr_memory *memory, u64 offset,
		       const u8 *loss_write)
{
	u8 *copy = NULL, *old = NULL;

	if (loss_write) {
		if (offset >
		    (memory->count << PAGE_SHIFT) - TNR_NL_LOSS_WRITE_SIZE)
			return -EINVAL;
		copy = kmemdup(loss_write, TNR_NL_LOSS_WRITE_SIZE, GFP_KERNEL);
		if (!copy)
			return -ENOMEM;
	}

	mutex_lock(&memory->session->lock);
	if (copy)
		old = xa_store(&memory->loss_writes, offset, copy, GFP_KERNEL);
	if (!xa_is_err(old))
		memory->kept = true;
	mutex_unlock(&memory->session->lock);

	kfree(xa_is_err(old) ? copy : old);
	return xa_err(old);
}

void tnr_loss_writes_free(struct tnr_memory *memory)
{
	unsigned long offset;
	u8 *loss_write;

	xa_for_each(&memory->loss_writes, offset, loss_write)
		kfree(loss_write);
	xa_destroy(&memory->loss_writes);
}

static void store(struct tnr_memory *memory, unsigned long offset,
		  const u8 *loss_write)
{
	size_t size, left = TNR_NL_LOSS_WRITE_SIZE;
	unsigned long index;
	struct page *page;

	if (memory->pin && !memory->pin->writable)
		return;

	for (; left; left -= size, offset += size, loss_write += size) {
		index = offset >> PAGE_SHIFT;
		size = min_t(size_t, left, PAGE_SIZE - offset_in_page(offset));
		if (memory->pin)
			page = memory->pin->pages[index];
		else
			page = tnr_memory_page(memory, index, __GFP_NOFAIL);
		memcpy_to_page(page, offset_in_page(offset), loss_write, size);
	}
}

void tnr_loss_writes_execute(struct tnr_session *session)
{
	struct tnr_memory *memory;
	unsigned long id, offset;
	u8 *loss_write;

	lockdep_assert_held(&session->lock);

	xa_for_each(&session->memories, id, memory) {
		xa_for_each(&memory->loss_writes, offset, loss_write)
			store(memory, offset, loss_write);
	}
	/* Only now, so that no thread runs on and finds a loss write missing. */
	xa_for_each(&session->memories, id, memory)
		tnr_access_fix(memory, memory->kept ? TNR_NL_ACCESS_WRITE :
						      TNR_NL_ACCESS_LOST);
}
