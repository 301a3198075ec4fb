// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Decides how memory that the application has is shown to the forwarder. */
#include "access.h"
#include "borrow.h"
#include "give_back.h"
#include "loan.h"
#include "mapping.h"
#include "pin.h"
#include "registration.h"
#include "remap.h"

/* What lies in a range of the current process. */
struct survey {
	/* Referred to, if the range is consecutive pages of it. */
	struct tnr_memory *memory;
	unsigned long first;
	/* Referred to, if the range meets one that I/O kept from going back. */
	struct tnr_memory *leftover;
	/* All of it is shared files that may be pinned more than once. */
	bool shareable;
	struct tnr_remapping remapping;
};

static bool is_shareable(const struct vm_area_struct *vma, const char *prefix)
{
	struct name_snapshot name;
	bool matches;

	if (!*prefix || !vma->vm_file || !(vma->vm_flags & VM_MAYSHARE))
		return false;

	take_dentry_name_snapshot(&name, vma->vm_file->f_path.dentry);
	matches = strstarts((const char *)name.name.name, prefix);
	release_dentry_name_snapshot(&name);
	return matches;
}

static unsigned long page_at(const struct vm_area_struct *vma,
			     unsigned long address)
{
	return vma->vm_pgoff + ((address - vma->vm_start) >> PAGE_SHIFT);
}

/* Returns the memory that the forwarder has at @vma, which may be NULL. */
static struct tnr_memory *memory_of(const struct vm_area_struct *vma)
{
	struct tnr_memory *memory = vma ? tnr_mapping_memory(vma) : NULL;

	return memory && !READ_ONCE(memory->given_back) ? memory : NULL;
}

/* If there is one, it maps the page at @start or a neighbour. */
static struct tnr_memory *loan_around(unsigned long start, unsigned long end)
{
	struct tnr_memory *memory;
	int side;

	for (side = -1; side <= 1; side++) {
		memory = memory_of(
			vma_lookup(current->mm, start + side * PAGE_SIZE));
		if (memory && memory->loan && start >= memory->loan->start &&
		    end <= memory->loan->end)
			return memory;
	}
	return NULL;
}

/* Whether @vma, from @at, is the pages of @memory from @index, or its edge. */
static bool continues(struct vm_area_struct *vma, unsigned long at,
		      unsigned long end, struct tnr_memory *memory,
		      unsigned long index)
{
	if (memory && tnr_pin_page(memory->pin, index))
		return !memory_of(vma) &&
		       min(vma->vm_end, end) == at + PAGE_SIZE;
	return memory_of(vma) == memory &&
	       (!memory || page_at(vma, at) == index);
}

static int survey_range(struct survey *survey, const struct tnr_caller_op *op)
{
	const unsigned long start = op->address, end = start + op->size;
	struct vm_area_struct *vma;
	struct tnr_memory *memory, *leftover = NULL;
	unsigned long at;

	mmap_assert_locked(current->mm);

	vma = vma_lookup(current->mm, start);
	if (!vma)
		return -EFAULT;
	memory = loan_around(start, end) ?: memory_of(vma);
	if (memory && memory->loan)
		survey->first = (start - memory->loan->start) >> PAGE_SHIFT;
	else
		survey->first = page_at(vma, start);
	survey->shareable = true;

	for (at = start; at < end; at = vma->vm_end) {
		vma = vma_lookup(current->mm, at);
		if (!vma || !(vma->vm_flags & (VM_READ | VM_WRITE)) ||
		    !(vma->vm_flags & VM_WRITE || op->read_only))
			return -EFAULT;
		if (!continues(vma, at, end, memory,
			       survey->first + ((at - start) >> PAGE_SHIFT)))
			return -EBUSY;
		if (!memory_of(vma) && tnr_mapping_memory(vma))
			leftover = tnr_mapping_memory(vma);
		survey->shareable &= is_shareable(vma, op->shareable);
	}

	survey->memory = memory;
	survey->leftover = memory ? NULL : leftover;
	if (memory || leftover)
		tnr_memory_get(memory ?: leftover);
	else
		tnr_remap_prepare(&survey->remapping, vma, start, end);
	return 0;
}

/* The application may have mapped something else over an edge of a loan. */
static bool edge_is_gone(struct tnr_memory *memory, unsigned long index)
{
	struct page *page;

	if (!memory->loan || !tnr_pin_page(memory->pin, index))
		return false;
	if (get_user_pages_fast(memory->loan->start + (index << PAGE_SHIFT), 1,
				0, &page) != 1)
		return true;
	put_page(page);
	return page != tnr_pin_page(memory->pin, index);
}

static int register_known(struct tnr_registration *registration,
			  struct tnr_session *session,
			  const struct survey *survey, unsigned long count)
{
	int error = 0;

	if (survey->memory->session != session ||
	    edge_is_gone(survey->memory, survey->first) ||
	    edge_is_gone(survey->memory, survey->first + count - 1))
		error = -EBUSY;
	else if (tnr_memory_use(survey->memory))
		error = -EFAULT;
	if (error) {
		tnr_memory_put(survey->memory);
		return error;
	}

	registration->kind = TNR_NL_REGISTRATION_KNOWN;
	registration->memory = survey->memory;
	registration->first = survey->first;
	return 0;
}

static int register_pinned(struct tnr_registration *registration,
			   struct tnr_session *session,
			   const struct tnr_caller_op *op, bool shareable)
{
	const unsigned long count = op->size >> PAGE_SHIFT;
	struct tnr_pin *pin;

	pin = tnr_pin_create(op->address, count,
			     (op->read_only ? TNR_PIN_READ_ONLY : 0) |
				     (shareable ? TNR_PIN_SHAREABLE : 0));
	if (IS_ERR(pin))
		return PTR_ERR(pin);

	registration->kind = TNR_NL_REGISTRATION_PINNED;
	registration->memory = tnr_memory_create(session, count, pin);
	return PTR_ERR_OR_ZERO(registration->memory);
}

int tnr_register(struct tnr_registration *registration,
		 struct tnr_session *session, const struct tnr_caller_op *op)
{
	struct survey survey = {};
	int error;

	*registration = (struct tnr_registration){};
	if (!op->size || !PAGE_ALIGNED(op->address | op->size))
		return -EINVAL;
	if (op->address + op->size < op->address)
		return -EFAULT;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	error = survey_range(&survey, op);
	mmap_read_unlock(current->mm);
	if (error)
		return error;

	if (survey.memory)
		return register_known(registration, session, &survey,
				      op->size >> PAGE_SHIFT);
	if (survey.leftover) {
		tnr_give_back_try(survey.leftover, current->mm);
		tnr_memory_put(survey.leftover);
	}
	if (survey.remapping.original)
		error = tnr_remap(registration, session, &survey.remapping);
	else
		error = tnr_borrow(registration, session, op->address,
				   op->address + op->size);
	if (error != -EAGAIN)
		return error;
	return register_pinned(registration, session, op, survey.shareable);
}

void tnr_registration_reported(struct tnr_registration *registration)
{
	if (registration->kind != TNR_NL_REGISTRATION_PINNED &&
	    registration->kind != TNR_NL_REGISTRATION_KNOWN)
		tnr_access_open(registration->memory);
	if (registration->kind != TNR_NL_REGISTRATION_PINNED)
		tnr_memory_unuse(registration->memory);
	tnr_memory_put(registration->memory);
}
