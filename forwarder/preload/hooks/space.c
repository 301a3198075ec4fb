// SPDX-License-Identifier: MIT
/*
 * The application's changes to its address space. One that touches a mapping of
 * ours is made on the session thread, so that the core has heard of it when the
 * call returns, and never acts on an address that has changed hands.
 */
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/pin.h"
#include "forwarder/preload/memory/registration.h"
#include "forwarder/preload/file.h"
#include "forwarder/preload/service.h"
#include "lib/base/log.h"
#include "uapi/tnr_layout.h"

#include <sys/mman.h>

#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define OUR_PAGES (TNR_MAPPING_OURS | TNR_MAPPING_BORROWED)

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

struct change {
	struct tnr_request request;
	long (*make)(const struct change *change);
	uint64_t start;
	uint64_t end;
	int prot;
	int flags;
	uint64_t offset;
	unsigned int forks;
	struct tnr_identity identity;
};

/*
 * So early, the mappings reach down to about this library's, with no large hole
 * among them. To reserve the rest makes later ones go below TNR_MAPPINGS_END.
 */
static __attribute__((constructor)) void limit_addresses(void)
{
	uintptr_t here = (uintptr_t)limit_addresses;

	if (here > TNR_MAPPINGS_END)
		tnr_syscall(SYS_mmap, NULL, here - TNR_MAPPINGS_END, PROT_NONE,
			    RESERVATION, -1, 0);
}

/* ---- On the session thread ---- */

/* Once any of it has changed, it is no longer a whole mapping. */
static void forget_remappable(uint64_t start, uint64_t end)
{
	struct tnr_mapping *mapping;

	while ((mapping = tnr_mapping_find(start, end, TNR_MAPPING_REMAPPABLE)))
		tnr_mapping_remove(mapping);
}

static void forget(struct tnr_mapping *mapping)
{
	if (mapping->loan)
		tnr_loan_unmapped(mapping);
	tnr_memory_unmapped(mapping);
}

/* Prepares for a mapping over the range, which stays reserved meanwhile. */
static long vacate(const struct change *change)
{
	uint64_t start = change->start, end = change->end;
	struct tnr_mapping *mapping;

	if (tnr_mapping_find(start, end, TNR_MAPPING_HELD)) {
		tnr_log("cannot map over memory that is still registered with the GPU");
		return -EBUSY;
	}

	forget_remappable(start, end);
	while ((mapping = tnr_mapping_carve(start, end, OUR_PAGES))) {
		if (mmap(tnr_mapping_base(mapping), tnr_mapping_size(mapping),
			 PROT_NONE, RESERVATION | MAP_FIXED, -1,
			 0) == MAP_FAILED)
			return -errno;
		forget(mapping);
	}
	return 0;
}

static long unmap_unpinned(uint64_t start, uint64_t end)
{
	struct tnr_mapping *mapping;

	if (start < end && munmap((void *)start, end - start))
		return -errno;
	while ((mapping = tnr_mapping_carve(start, end, OUR_PAGES)))
		forget(mapping);
	return 0;
}

static long unmap(const struct change *change)
{
	uint64_t at = change->start, end = change->end;
	struct tnr_mapping *pinned;
	long error = 0;

	forget_remappable(at, end);
	while (!error &&
	       (pinned = tnr_mapping_carve(at, end, TNR_MAPPING_HELD))) {
		tnr_mapping_set(pinned, TNR_MAPPING_ABANDONED,
				pinned->span.prot);
		error = unmap_unpinned(at, pinned->span.start);
		at = pinned->span.end;
	}
	return error ?: unmap_unpinned(at, end);
}

/* x86 has no pages that can only be written. */
static int effective_prot(int prot)
{
	return prot & PROT_WRITE ? prot | PROT_READ : prot;
}

static long protect_plainly(uint64_t start, uint64_t end, int prot)
{
	return tnr_syscall(SYS_mprotect, start, end - start, prot);
}

static long protect_mapping(struct tnr_mapping *mapping, int prot)
{
	const struct tnr_span *span = &mapping->span;
	long error;

	if (span->kind & TNR_MAPPING_OURS) {
		error = tnr_memory_reprotect(mapping, prot);
	} else if (span->kind & TNR_MAPPING_HELD) {
		tnr_pin_note_mprotect(mapping->pages);
		error = protect_plainly(span->start, span->end,
					prot | span->prot);
	} else {
		error = protect_plainly(span->start, span->end, prot);
	}
	if (!error && mapping->loan)
		tnr_loan_reprotect(mapping, prot);
	return error;
}

static long protect(const struct change *change)
{
	uint64_t at = change->start, end = change->end;
	int prot = change->prot;
	struct tnr_mapping *mapping;
	long error;

	forget_remappable(at, end);
	while ((mapping = tnr_mapping_carve(at, end, TNR_MAPPING_ANY))) {
		const struct tnr_span *span = &mapping->span;

		error = protect_plainly(at, span->start, prot) ?:
				protect_mapping(mapping, effective_prot(prot));
		if (error)
			return error;
		at = span->end;
	}
	return protect_plainly(at, end, prot);
}

static bool discards(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED ||
	       advice == MADV_FREE || advice == MADV_REMOVE ||
	       advice == MADV_GUARD_INSTALL;
}

/* A flag goes to the application's own areas, which a loan has parked. */
static long advise(const struct change *change)
{
	uint64_t at = change->start, end = change->end;
	int advice = change->prot;
	struct tnr_mapping *mapping;
	long error = 0;

	for (uint64_t next = at;
	     !error &&
	     (mapping = tnr_mapping_carve(next, end, TNR_MAPPING_TAKEN));
	     next = mapping->span.end) {
		if (!mapping->loan)
			continue;
		if (discards(advice))
			return -EINVAL;
		error = tnr_syscall(SYS_madvise, at, mapping->span.start - at, advice) ?:
				tnr_loan_advise(mapping, advice);
		at = mapping->span.end;
	}
	return error ?: tnr_syscall(SYS_madvise, at, end - at, advice);
}

static long note_remappable(const struct change *change)
{
	struct tnr_mapping model = {
		.span = { .start = change->start,
			  .end = change->end,
			  .kind = TNR_MAPPING_REMAPPABLE,
			  .prot = READ_WRITE },
		.forks = change->forks,
	};

	if (tnr_mapping_has_room(1) &&
	    !tnr_mapping_find(change->start, change->end, TNR_MAPPING_ANY))
		tnr_mapping_add(&model);
	return 0;
}

static long note_remapped(const struct change *change)
{
	forget_remappable(change->start, change->end);
	return 0;
}

/* Returns the address, or a negative errno. */
static long place(const struct change *change, struct tnr_mapping *model)
{
	int placement = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
	uint64_t size = change->end - change->start;
	long start, error;

	if ((change->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED) {
		error = vacate(change);
		if (error)
			return error;
	}
	start = tnr_syscall(SYS_mmap, change->start, size, PROT_NONE,
			    RESERVATION | (change->flags & placement), -1, 0);
	if (start < 0)
		return start;

	model->span = (struct tnr_span){
		.start = start,
		.end = start + size,
		.kind = TNR_MAPPING_GUARDED,
		.prot = effective_prot(change->prot) & model->max_prot,
	};
	error = tnr_memory_map(model);
	if (error)
		munmap((void *)start, size);
	return error ?: start;
}

static long map_armed(const struct change *change, const struct tnr_file *file)
{
	struct tnr_mapping model = {
		.pages = file->armed,
		.first_page = file->first,
		.max_prot = file->writable ? READ_WRITE : PROT_READ,
	};

	if (!file->armed || change->offset ||
	    (change->end - change->start) / TNR_PAGE_SIZE > file->count)
		return -EINVAL;
	return place(change, &model);
}

static long map_uvm(const struct change *change, const struct tnr_file *file)
{
	struct tnr_file_name name = tnr_file_name(file);
	struct tnr_mapping model = { .max_prot = READ_WRITE };
	uint64_t size = change->end - change->start;
	struct tnr_memory *memory;
	long start;

	if (change->start != change->offset ||
	    (change->prot & READ_WRITE) != READ_WRITE)
		return -EINVAL;
	memory = tnr_memory_create(NULL, size / TNR_PAGE_SIZE);
	if (!memory)
		return -ENOMEM;

	model.pages = tnr_pages_of(memory);
	start = place(change, &model);
	if (start != (long)change->offset) {
		tnr_memory_free(model.pages);
		if (start < 0)
			return start;
		munmap((void *)start, size);
		return -EINVAL;
	}

	/* What was there before has to go first, on the GPU host too. */
	tnr_memory_report_unmapped();
	if (tnr_service_session)
		tnr_session_mapped(tnr_service_session, &name, memory, start);
	return start;
}

static long map_device(const struct change *change)
{
	const struct tnr_file *file;

	tnr_file_collect_closed();
	file = tnr_file_find(&change->identity);
	if (!file)
		return -EIO;
	if (file->identity.node == TNR_NODE_UVM)
		return map_uvm(change, file);
	return map_armed(change, file);
}

static void serve_change(struct tnr_request *request)
{
	struct change *change = container_of(request, struct change, request);
	long result = change->make(change);

	tnr_memory_report_unmapped();
	tnr_request_complete(request, result);
}

/* ---- On application threads ---- */

/* Returns -ESHUTDOWN if libc should have the call after all. */
static long submit(struct change *change, const void *address, size_t size)
{
	change->request.serve = serve_change;
	change->start = (uintptr_t)address;
	change->end = change->start + ROUND_UP(size, TNR_PAGE_SIZE);
	if (change->start % TNR_PAGE_SIZE || change->end <= change->start)
		return -EINVAL;
	return tnr_request_run(&change->request);
}

static long submit_if_ours(long (*make)(const struct change *change),
			   const void *address, size_t size, int prot)
{
	struct change change;

	if (!tnr_mapping_touches(address, size, TNR_MAPPING_ANY))
		return -ESHUTDOWN;
	change = (struct change){ .make = make, .prot = prot };
	return submit(&change, address, size);
}

static void *mmap_device(struct change *change, void *address, size_t size,
			 int fd)
{
	long result;

	if ((change->flags & MAP_TYPE) == MAP_PRIVATE)
		return (void *)tnr_hook_return(-EINVAL);
	/* A mere hint need not be aligned. */
	if (!(change->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)))
		address = (char *)address - (uintptr_t)address % TNR_PAGE_SIZE;

	change->make = map_device;
	result = tnr_file_introduce(fd, &change->identity) ?:
			 submit(change, address, size);
	return (void *)tnr_hook_return(result == -ESHUTDOWN ? -EIO : result);
}

static bool is_remappable(int prot, int flags)
{
	int relevant = MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB;

	return (flags & relevant) == (MAP_SHARED | MAP_ANONYMOUS) &&
	       prot == READ_WRITE && !tnr_thread_is_ours;
}

TNR_HOOK(void *, mmap, void *address, size_t size, int prot, int flags, int fd,
	 off_t offset)
{
	struct change change = { .prot = prot,
				 .flags = flags,
				 .offset = offset,
				 .forks = tnr_registration_forks() };
	bool from_file = !(flags & MAP_ANONYMOUS);
	void *result;
	long error;

	tnr_area_note_prot(prot);
	if (from_file && tnr_descriptor_any_seen() &&
	    tnr_descriptor_identify(fd, &change.identity))
		return mmap_device(&change, address, size, fd);

	if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED) {
		error = submit_if_ours(vacate, address, size, 0);
		if (error && error != -ESHUTDOWN)
			return (void *)tnr_hook_return(error);
	}

	result = TNR_NEXT(mmap)(address, size, prot, flags, fd, offset);
	if (result == MAP_FAILED) {
		if (from_file && tnr_descriptor_identify(fd, &change.identity))
			return mmap_device(&change, address, size, fd);
	} else if (is_remappable(prot, flags) && tnr_request_is_served()) {
		change.make = note_remappable;
		submit(&change, result, size);
	}
	return result;
}
TNR_HOOK_ALIAS(mmap64, mmap);

TNR_HOOK(int, munmap, void *address, size_t size)
{
	long result = submit_if_ours(unmap, address, size, 0);

	if (result == -ESHUTDOWN)
		return TNR_NEXT(munmap)(address, size);
	return tnr_hook_return(result);
}

TNR_HOOK(int, mprotect, void *address, size_t size, int prot)
{
	long result;

	tnr_area_note_prot(prot);
	result = submit_if_ours(protect, address, size, prot);
	if (result == -ESHUTDOWN)
		return TNR_NEXT(mprotect)(address, size, prot);
	return tnr_hook_return(result);
}

TNR_HOOK(void *, mremap, void *old, size_t old_size, size_t size, int flags,
	 void *address)
{
	/* With an old size of 0 it makes a second mapping. */
	size_t source_size = old_size ?: size;
	long error = 0;

	if (tnr_mapping_touches(old, source_size,
				TNR_MAPPING_OURS | TNR_MAPPING_TAKEN))
		return (void *)tnr_hook_return(-EFAULT);

	submit_if_ours(note_remapped, old, source_size, 0);
	if (flags & MREMAP_FIXED)
		error = submit_if_ours(vacate, address, size, 0);
	if (error && error != -ESHUTDOWN)
		return (void *)tnr_hook_return(error);
	return TNR_NEXT(mremap)(old, old_size, size, flags, address);
}

static bool sets_flag(int advice)
{
	return advice == MADV_NORMAL || advice == MADV_RANDOM ||
	       advice == MADV_SEQUENTIAL ||
	       (advice >= MADV_DONTFORK && advice <= MADV_KEEPONFORK);
}

TNR_HOOK(int, madvise, void *address, size_t size, int advice)
{
	long result = -ESHUTDOWN;

	if (tnr_mapping_touches(address, size, TNR_MAPPING_TAKEN)) {
		/* As for locked memory. Our pages would keep their bytes. */
		if (discards(advice) &&
		    tnr_mapping_touches(address, size, TNR_MAPPING_BORROWED))
			return tnr_hook_return(-EINVAL);
		/* On the session thread, a pinned page is never hidden. */
		if (discards(advice) || sets_flag(advice))
			result = submit_if_ours(advise, address, size, advice);
	}
	if (result != -ESHUTDOWN)
		return tnr_hook_return(result);

	/* A child would see old bytes, and a hole be a write nobody hears of. */
	if ((advice == MADV_DOFORK || advice == MADV_REMOVE) &&
	    tnr_mapping_touches(address, size, TNR_MAPPING_GUARDED))
		return tnr_hook_return(advice == MADV_DOFORK ? 0 : -EINVAL);
	return TNR_NEXT(madvise)(address, size, advice);
}
