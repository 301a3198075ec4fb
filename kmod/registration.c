// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Decides how memory that the application has is shown to the forwarder. */
#include "access.h"
#include "mapping.h"
#include "pin.h"
#include "registration.h"
#include "remap.h"

/* What lies in a range of the current process. */
struct survey {
	/* Referred to, if the range is consecutive pages of it. */
	struct tnr_memory *memory;
	unsigned long first;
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

static int survey_range(struct survey *survey, const struct tnr_caller_op *op)
{
	const unsigned long start = op->address, end = start + op->size;
	struct vm_area_struct *vma;
	struct tnr_memory *memory;
	unsigned long at;

	mmap_assert_locked(current->mm);

	vma = vma_lookup(current->mm, start);
	if (!vma)
		return -EFAULT;
	memory = tnr_mapping_memory(vma);
	survey->first = page_at(vma, start);
	survey->shareable = true;

	for (at = start; at < end; at = vma->vm_end) {
		vma = vma_lookup(current->mm, at);
		if (!vma || !(vma->vm_flags & (VM_READ | VM_WRITE)) ||
		    !(vma->vm_flags & VM_WRITE || op->read_only))
			return -EFAULT;
		if (tnr_mapping_memory(vma) != memory)
			return -EBUSY;
		if (memory && page_at(vma, at) - survey->first !=
				      (at - start) >> PAGE_SHIFT)
			return -EBUSY;
		survey->shareable &= is_shareable(vma, op->shareable);
	}

	survey->memory = memory;
	if (memory)
		tnr_memory_get(memory);
	else
		tnr_remap_prepare(&survey->remapping, vma, start, end);
	return 0;
}

static int register_known(struct tnr_registration *registration,
			  struct tnr_session *session,
			  const struct survey *survey)
{
	int error = 0;

	if (survey->memory->session != session)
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

	pin = tnr_pin_create(op->address, count, op->read_only, shareable);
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
		return register_known(registration, session, &survey);
	if (survey.remapping.original) {
		error = tnr_remap(registration, session, &survey.remapping);
		if (error != -EAGAIN)
			return error;
	}
	return register_pinned(registration, session, op, survey.shareable);
}

void tnr_registration_reported(struct tnr_registration *registration)
{
	if (registration->kind == TNR_NL_REGISTRATION_REMAPPED)
		tnr_access_open(registration->memory);
	if (registration->kind != TNR_NL_REGISTRATION_PINNED)
		tnr_memory_unuse(registration->memory);
	tnr_memory_put(registration->memory);
}
