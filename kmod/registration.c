// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Decides how memory that the application already has is shown to the forwarder. */
#include "access.h"
#include "remap.h"
#include "registration.h"
#include "mapping.h"
#include "pin.h"

/* What lies in a range of the current process. */
struct survey {
	/* Referred to, if the range is consecutive pages of it. */
	struct tnr_memory *memory;
	unsigned long first;
	/* All of it is shared files that may be pinned more than once. */
	bool shareable;
	struct tnr_adoption adoption;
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

static int survey_range(struct survey *survey, const struct tnr_errand *errand)
{
	const unsigned long start = errand->address, end = start + errand->size;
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
		    !(vma->vm_flags & VM_WRITE || errand->read_only))
			return -EFAULT;
		if (tnr_mapping_memory(vma) != memory)
			return -EBUSY;
		if (memory && page_at(vma, at) - survey->first !=
				      (at - start) >> PAGE_SHIFT)
			return -EBUSY;
		survey->shareable &= is_shareable(vma, errand->shareable);
	}

	survey->memory = memory;
	if (memory)
		tnr_memory_get(memory);
	else
		tnr_adoption_prepare(&survey->adoption, vma, start, end);
	return 0;
}

static int claim_known(struct tnr_claim *claim, struct tnr_session *session,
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

	claim->kind = TNR_NL_CLAIM_KNOWN;
	claim->memory = survey->memory;
	claim->first = survey->first;
	return 0;
}

static int claim_pinned(struct tnr_claim *claim, struct tnr_session *session,
			const struct tnr_errand *errand, bool shareable)
{
	const unsigned long count = errand->size >> PAGE_SHIFT;
	struct tnr_pin *pin;

	pin = tnr_pin_create(errand->address, count, errand->read_only,
			     shareable);
	if (IS_ERR(pin))
		return PTR_ERR(pin);

	claim->kind = TNR_NL_CLAIM_PINNED;
	claim->memory = tnr_memory_create(session, count, pin);
	return PTR_ERR_OR_ZERO(claim->memory);
}

int tnr_claim_make(struct tnr_claim *claim, struct tnr_session *session,
		   const struct tnr_errand *errand)
{
	struct survey survey = {};
	int error;

	*claim = (struct tnr_claim){};
	if (!errand->size || !PAGE_ALIGNED(errand->address | errand->size))
		return -EINVAL;
	if (errand->address + errand->size < errand->address)
		return -EFAULT;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	error = survey_range(&survey, errand);
	mmap_read_unlock(current->mm);
	if (error)
		return error;

	if (survey.memory)
		return claim_known(claim, session, &survey);
	if (survey.adoption.original) {
		error = tnr_adopt(claim, session, &survey.adoption);
		if (error != -EAGAIN)
			return error;
	}
	return claim_pinned(claim, session, errand, survey.shareable);
}

void tnr_claim_reported(struct tnr_claim *claim)
{
	if (claim->kind == TNR_NL_CLAIM_ADOPTED)
		tnr_access_open(claim->memory);
	if (claim->kind != TNR_NL_CLAIM_PINNED)
		tnr_memory_unuse(claim->memory);
	tnr_memory_put(claim->memory);
}
