// SPDX-License-Identifier: MIT
/*
 * A heap block may be freed while it is pinned, which does no harm on a local
 * GPU. Here the allocator could unmap it without passing any hook, or hand it
 * out again. So the block is really freed only when the pin has gone.
 */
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
	uint64_t start = (uintptr_t)block->start;

	return tnr_mapping_find(start, start + block->size, TNR_MAPPING_HELD);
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
	return tnr_pin_any_in_place() && start &&
	       tnr_mapping_touches(start, malloc_usable_size(start),
				   TNR_MAPPING_HELD);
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

TNR_HOOK(void *, realloc, void *old, size_t size)
{
	void *new;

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
