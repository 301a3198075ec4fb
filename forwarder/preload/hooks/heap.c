// SPDX-License-Identifier: MIT
/*
 * A heap block may be freed while it is pinned, which does no harm on a local
 * GPU. Here the allocator could unmap it without passing any hook, or hand it
 * out again. So the block is really freed only when the pin has gone. That is
 * also when the pages of an overdue loan can go, whose content nobody wants.
 */
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/pin.h"

#include <malloc.h>
#include <stdlib.h>

struct kept_block {
	struct kept_block *next;
	void *start;
	size_t size;
};

struct keep_request {
	struct tnr_request request;
	struct kept_block block;
};

/* The session thread's. A forked child frees its copies after its first pin. */
static struct kept_block *kept_blocks;

static bool is_pinned(const struct kept_block *block)
{
	uint64_t start = (uintptr_t)block->start, end = start + block->size;
	uint64_t inner = ROUND_UP(start, TNR_PAGE_SIZE);
	struct tnr_mapping *overdue;

	if (tnr_mapping_find(start, end, TNR_MAPPING_HELD | TNR_MAPPING_OURS))
		return true;
	while ((overdue = tnr_mapping_carve(inner, end - end % TNR_PAGE_SIZE,
					    TNR_MAPPING_BORROWED)) &&
	       tnr_loan_discard(overdue))
		;
	return tnr_mapping_find(start, end, TNR_MAPPING_BORROWED);
}

void tnr_heap_free_unpinned(void)
{
	struct kept_block **link = &kept_blocks, *block;

	while ((block = *link)) {
		if (is_pinned(block)) {
			link = &block->next;
			continue;
		}
		*link = block->next;
		free(block->start);
		free(block);
	}
}

static void serve_keep(struct tnr_request *request)
{
	struct kept_block *block = tnr_zalloc(sizeof(*block));

	*block = container_of(request, struct keep_request, request)->block;
	block->next = kept_blocks;
	kept_blocks = block;
	if (!is_pinned(block))
		tnr_heap_free_unpinned();
	tnr_request_complete(request, 0);
}

static bool touches_pin(void *start)
{
	return (tnr_pin_any_in_place() || tnr_loan_count()) && start &&
	       tnr_mapping_touches(start, malloc_usable_size(start),
				   TNR_MAPPING_TAKEN);
}

static __attribute__((noinline)) bool keep(void *start)
{
	struct keep_request call = {
		.request.serve = serve_keep,
		.block = { .start = start, .size = malloc_usable_size(start) },
	};

	return !tnr_request_run(&call.request);
}

TNR_HOOK(void, free, void *start)
{
	static tnr_thread_local volatile bool resolving;

	/* dlsym() frees the text of an earlier error. That one is leaked. */
	if (!entry_free.next) {
		if (resolving)
			return;
		resolving = true;
		tnr_hook_resolve(&entry_free);
		resolving = false;
	}
	if (!touches_pin(start) || !keep(start))
		TNR_NEXT(free)(start);
}

/*
 * The link's buffers come from here, and the kernel may use them on the session
 * thread at any moment. So they share no page with what that thread may hide.
 */
static void *realloc_whole_pages(void *old, size_t size)
{
	size_t old_size = old ? malloc_usable_size(old) : 0;
	void *new;

	if (size <= old_size - old_size % TNR_PAGE_SIZE &&
	    !((uintptr_t)old % TNR_PAGE_SIZE))
		return old;
	new = aligned_alloc(TNR_PAGE_SIZE, ROUND_UP(size, TNR_PAGE_SIZE));
	if (new &&old) {
		memcpy(new, old, tnr_min(size, old_size));
		hook_free(old);
	}
	return new;
}

TNR_HOOK(void *, realloc, void *old, size_t size)
{
	void *new;

	if (tnr_thread_is_ours && size)
		return realloc_whole_pages(old, size);
	if (!touches_pin(old))
		return TNR_NEXT(realloc)(old, size);
	if (size && size <= malloc_usable_size(old))
		return old;

	new = size ? malloc(size) : NULL;
	if (new)
		memcpy(new, old, malloc_usable_size(old));
	if (new || !size)
		hook_free(old);
	return new;
}

/* libc's own trimming needs no hook, since it stops at a block that is kept. */
static bool would_trim_pin(const char *end, const char *new_end)
{
	return new_end < end &&
	       tnr_mapping_touches(new_end, end - new_end, TNR_MAPPING_TAKEN);
}

TNR_HOOK(void *, sbrk, intptr_t change)
{
	const char *end = change < 0 ? TNR_NEXT(sbrk)(0) : NULL;

	if (end && would_trim_pin(end, end + change))
		return (void *)tnr_hook_return(-ENOMEM);
	return TNR_NEXT(sbrk)(change);
}

TNR_HOOK(int, brk, void *end)
{
	if (end && would_trim_pin(hook_sbrk(0), end))
		return tnr_hook_return(-ENOMEM);
	return TNR_NEXT(brk)(end);
}
