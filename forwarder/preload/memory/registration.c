// SPDX-License-Identifier: MIT
#include "forwarder/preload/memory/registration.h"
#include "forwarder/preload/lines.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/pin.h"
#include "lib/base/log.h"
#include "lib/base/tuning.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* A thread's stack has a guard below it. These are the usual sizes, or more. */
#define MAX_GUARD_SIZE (64UL << 10)
#define MAX_STACK_SIZE (8UL << 20)

static atomic_uint forks;

unsigned int tnr_registration_forks(void)
{
	return forks;
}

void tnr_registration_note_fork(void)
{
	forks++;
}

static int register_known(const struct tnr_mapping *mapping, uint64_t start,
			  uint64_t end, struct tnr_registration *registration)
{
	struct tnr_pages *pages = mapping->pages;
	uint64_t first = tnr_mapping_page(mapping, start);

	if (pages->pin && !pages->loan)
		return -EBUSY;
	for (uint64_t at = start; at < end; at = mapping->span.end) {
		mapping = tnr_mapping_find(
			at, at + 1, TNR_MAPPING_OURS | TNR_MAPPING_PINNED);
		if (!mapping || mapping->pages != pages ||
		    tnr_mapping_page(mapping, at) !=
			    first + (at - start) / TNR_PAGE_SIZE)
			return -EBUSY;
	}
	registration->kind = TNR_REGISTRATION_KNOWN;
	registration->memory = &pages->memory;
	registration->first_page = first;
	return 0;
}

static bool any_resident(uint8_t *view, uint64_t pages)
{
	uint8_t resident[4096];
	uint64_t count;

	for (; pages; pages -= count, view += count * TNR_PAGE_SIZE) {
		count = tnr_min(pages, sizeof(resident));
		if (mincore(view, count * TNR_PAGE_SIZE, resident) ||
		    tnr_run_length(resident, count, 0) < count)
			return true;
	}
	return false;
}

static bool any_swapped(const uint8_t *view)
{
	unsigned long start, end, kilobytes = 1;
	bool found = false;
	struct sysinfo system;
	struct tnr_lines smaps;
	const char *line;

	if (!sysinfo(&system) && system.freeswap == system.totalswap)
		return false;

	if (!tnr_lines_open(&smaps, "/proc/thread-self/smaps"))
		return true;
	while ((line = tnr_lines_next(&smaps))) {
		if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
			found = start == (uintptr_t)view;
		else if (found && sscanf(line, "Swap: %lu", &kilobytes) == 1)
			break;
	}
	tnr_lines_close(&smaps);
	return kilobytes;
}

/* The mapping stays as it is and gains a view, so nothing has to be copied. */
static bool remap(struct tnr_mapping *model,
		  struct tnr_registration *registration)
{
	uint64_t size = tnr_mapping_size(model), count = size / TNR_PAGE_SIZE;
	uint8_t *view = tnr_memory_make_view(tnr_mapping_base(model), size);

	if (!view)
		return false;

	model->span.kind = TNR_MAPPING_GUARDED;
	model->max_prot = PROT_READ | PROT_WRITE;
	model->pages = tnr_memory_wrap(view, count, NULL);
	if (tnr_memory_guard(model)) {
		tnr_memory_free(model->pages);
		return false;
	}

	registration->kind = TNR_REGISTRATION_REMAPPED;
	registration->memory = &model->pages->memory;
	/* Pages can now only move from memory to swap, hence this order. */
	registration->has_content = any_resident(view, count) ||
				    any_swapped(view);
	return true;
}

/* libc puts a thread's descriptor at the top of its stack. */
void tnr_registration_begin(uint64_t address, uint64_t size,
			    struct tnr_registrant *registrant)
{
	extern void *__libc_stack_end;
	uint64_t top = gettid() == getpid() ? (uintptr_t)__libc_stack_end : 0;
	uint64_t here = (uintptr_t)__builtin_frame_address(0);
	bool own;

	/* A forked thread is the first of its process, and keeps its stack. */
	if (pthread_self() > here)
		top = pthread_self();
	/* From a coroutine's stack, anything may lie on the way to the top. */
	own = address + size > here && address <= top &&
	      !tnr_syscall(SYS_msync, here - here % TNR_PAGE_SIZE, top - here,
			   MS_ASYNC);
	if (own)
		tnr_segv_use_other_stack();
	registrant->on_own_stack = own;
	registrant->named = tnr_registering;
	if (!registrant->patient_until)
		registrant->patient_until = tnr_now() + TNR_LOAN_PATIENCE;
}

static bool looks_like_stack(const struct tnr_range *range)
{
	const struct tnr_area *area = range->areas;
	struct tnr_area below;

	if (!strcmp(area->name, "[stack]"))
		return true;
	return tnr_area_is_anonymous(area) && !area->name[0] &&
	       range->end - area->start <= MAX_STACK_SIZE &&
	       !tnr_area_find(area->start - 1, &below) && !below.prot &&
	       tnr_area_is_anonymous(&below) &&
	       below.end - below.start <= MAX_GUARD_SIZE;
}

/*
 * A stack is never borrowed: if a function returned without unregistering, the
 * kernel and our own requests would need its pages.
 */
static int borrow_or_pin(struct tnr_range *range,
			 const struct tnr_registrant *registrant,
			 struct tnr_registration *registration)
{
	unsigned int generation = tnr_mapping_generation();
	bool hurry = tnr_loan_count() > TNR_FEW_LOANS;
	int error = tnr_range_read(range, hurry);

	if (error)
		return error;
	if (registrant->on_own_stack)
		return tnr_pin_create(range, registration);

	if (!looks_like_stack(range)) {
		bool whole[2];

		tnr_named_whole(range, registrant->named, whole);
		error = tnr_loan_create(range, whole, registration);
		if (!error ||
		    (error == -EAGAIN && tnr_now() < registrant->patient_until))
			return error;
		error = 0;
		if (generation != tnr_mapping_generation())
			error = tnr_range_read(range, hurry);
	} else if (!tnr_userfault_in_use()) {
		tnr_log("cannot register another thread's stack without userfaultfd");
		return -EBUSY;
	}
	return error ?: tnr_pin_create(range, registration);
}

int tnr_register_range(uint64_t address, uint64_t size,
		       const struct tnr_registrant *registrant,
		       struct tnr_registration *registration)
{
	uint64_t start = address - address % TNR_PAGE_SIZE;
	uint64_t end = ROUND_UP(address + size, TNR_PAGE_SIZE);
	struct tnr_range range = { .start = start, .end = end };
	struct tnr_mapping *mapping, model;
	int error;

	if (!size || address + size < address || end <= start)
		return -EFAULT;
	if (tnr_mapping_find(start, end, TNR_MAPPING_ABANDONED))
		return -EFAULT;

	mapping = tnr_mapping_find(start, end,
				   TNR_MAPPING_OURS | TNR_MAPPING_PINNED);
	if (mapping)
		return register_known(mapping, start, end, registration);

	while ((mapping =
			tnr_mapping_find(start, end, TNR_MAPPING_REMAPPABLE))) {
		model = *mapping;
		tnr_mapping_remove(mapping);
		if (model.span.start == start && model.span.end == end &&
		    model.forks == forks && remap(&model, registration))
			return 0;
	}
	error = borrow_or_pin(&range, registrant, registration);
	free(range.areas);
	return error;
}
