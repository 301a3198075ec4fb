// SPDX-License-Identifier: MIT
/*
 * Memory is shared memory of which the core has one mapping, the view. Those of
 * the application are made from the view by mremap() with an old size of 0, so
 * no descriptor stays open for it.
 */
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/file.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/io.h"
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/pin.h"
#include "forwarder/preload/service.h"
#include "lib/base/limit.h"
#include "lib/base/log.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* How far a fault that the core need not hear of reaches ahead. */
#define GRANT_AHEAD 128
#define MAX_PAGES (1ULL << 34)

struct tnr_loss_write {
	struct tnr_loss_write *next;
	uint64_t offset;
	uint8_t bytes[TNR_LOSS_WRITE_SIZE];
};

struct waiter {
	struct waiter *next;
	const struct tnr_pages *pages;
	uint64_t page;
	uint64_t address;
	struct tnr_request *request;
};

static const struct tnr_guard *guard;
static atomic_bool serves_kernel;
static LIST_HEAD(, tnr_pages) all_pages, orphans;
static struct waiter *waiters;
/* A mapping of this empty file gives SIGBUS, and EFAULT in a system call. */
static int empty_file;

static const struct tnr_guard *choose_guard(struct tnr_loop *loop)
{
	const char *forced = getenv("TNR_FAULTS") ?: "";
	const struct tnr_guard *chosen = NULL;

	if (strcmp(forced, "signal")) {
		if (strcmp(forced, "user"))
			chosen = tnr_userfault_create(loop, true);
		if (!chosen)
			chosen = tnr_userfault_create(loop, false);
	}
	tnr_debug("faults arrive by %s",
		  !chosen		? "SIGSEGV" :
		  chosen->serves_kernel ? "userfaultfd" :
					  "userfaultfd, from user mode only");
	return chosen ?: tnr_segv_create();
}

int tnr_memory_init(struct tnr_loop *loop)
{
	empty_file = memfd_create("tnr-lost", MFD_CLOEXEC);
	if (empty_file < 0)
		return -errno;

	LIST_INIT(&all_pages);
	LIST_INIT(&orphans);
	waiters = NULL;
	guard = choose_guard(loop);
	serves_kernel = guard->serves_kernel;
	return 0;
}

bool tnr_memory_serves_kernel(void)
{
	return serves_kernel;
}

/* ---- Waiting threads ---- */

static void wake(const struct tnr_pages *pages, uint64_t first, uint64_t end)
{
	struct waiter **link = &waiters, *waiter;

	while ((waiter = *link)) {
		if (waiter->pages != pages || waiter->page < first ||
		    waiter->page >= end) {
			link = &waiter->next;
			continue;
		}
		*link = waiter->next;
		guard->wake(waiter->address, waiter->request);
		free(waiter);
	}
}

static void add_waiter(const struct waiter *model)
{
	struct waiter *waiter;

	/* A thread that takes signals faults again after each. */
	for (waiter = waiters; waiter; waiter = waiter->next)
		if (waiter->address == model->address &&
		    waiter->request == model->request)
			return;

	waiter = tnr_zalloc(sizeof(*waiter));
	*waiter = *model;
	waiter->next = waiters;
	waiters = waiter;
}

void tnr_memory_fault(uint64_t address, bool write, struct tnr_request *request)
{
	struct waiter waiter = { .address = address - address % TNR_PAGE_SIZE,
				 .request = request };
	struct tnr_mapping *mapping =
		tnr_mapping_find(address, address + 1, TNR_MAPPING_GUARDED);
	struct tnr_pages *pages;
	uint64_t page, count;
	uint8_t access;

	if (!mapping) {
		guard->wake(waiter.address, request);
		return;
	}
	waiter.pages = pages = mapping->pages;
	waiter.page = page = tnr_mapping_page(mapping, address);
	access = pages->access[page];

	if (access >= (write ? TNR_ACCESS_WRITE : TNR_ACCESS_READ)) {
		count = tnr_min(GRANT_AHEAD,
				tnr_mapping_end_page(mapping) - page);
		count = tnr_run_length(pages->access + page, count, access);
		guard->grant(mapping, page, count, access);
		guard->wake(waiter.address, request);
		return;
	}

	add_waiter(&waiter);
	if (tnr_service_session)
		tnr_session_fault(tnr_service_session, &pages->memory, page,
				  write);
}

/* ---- Mappings ---- */

static void keep_from_children(void *address, uint64_t size)
{
	madvise(address, size, MADV_DONTFORK);
	madvise(address, size, MADV_DONTDUMP);
}

/* Old bytes must never be read, so without SIGBUS it has to be SIGSEGV. */
static void lose(uint64_t start, uint64_t end)
{
	struct tnr_mapping *mapping;

	while ((mapping = tnr_mapping_carve(start, end, TNR_MAPPING_GUARDED))) {
		void *base = tnr_mapping_base(mapping);
		uint64_t size = tnr_mapping_size(mapping);

		if (mmap(base, size, mapping->span.prot, MAP_SHARED | MAP_FIXED,
			 empty_file, 0) == MAP_FAILED)
			mprotect(base, size, PROT_NONE);
		tnr_mapping_set(mapping,
				TNR_MAPPING_LOST | (mapping->span.kind &
						    TNR_MAPPING_BORROWED),
				mapping->span.prot);
	}
}

/* Replaces whatever is there by the memory's pages, with nothing enforced. */
int tnr_memory_map_unguarded(const struct tnr_mapping *mapping)
{
	uint8_t *source = mapping->pages->memory.view +
			  mapping->first_page * TNR_PAGE_SIZE;

	if (mremap(source, 0, tnr_mapping_size(mapping),
		   MREMAP_MAYMOVE | MREMAP_FIXED,
		   tnr_mapping_base(mapping)) == MAP_FAILED)
		return -errno;
	return 0;
}

/* @mapping is a copy, because losing pages splits the original. */
static void catch_up(const struct tnr_mapping *mapping)
{
	uint64_t page = mapping->first_page, count;
	uint64_t end = tnr_mapping_end_page(mapping);
	const uint8_t *access = mapping->pages->access;

	for (; page < end; page += count) {
		count = tnr_run_length(access + page, end - page, access[page]);
		if (access[page] == TNR_ACCESS_LOST)
			lose(tnr_mapping_address(mapping, page),
			     tnr_mapping_address(mapping, page + count));
		else if (access[page] != TNR_ACCESS_NONE)
			guard->grant(mapping, page, count, access[page]);
	}
}

int tnr_memory_attach(const struct tnr_mapping *mapping)
{
	return guard->attach(mapping);
}

int tnr_memory_freeze(const struct tnr_mapping *mapping)
{
	return guard->freeze(mapping);
}

void tnr_memory_unguard(const struct tnr_mapping *mapping)
{
	guard->detach(mapping);
}

int tnr_memory_guard(const struct tnr_mapping *model)
{
	struct tnr_mapping *mapping;
	int error;

	if (!tnr_mapping_has_room(1))
		return -ENOMEM;

	/* First, since a thread may fault as soon as the guard is attached. */
	mapping = tnr_mapping_add(model);
	error = guard->attach(mapping);
	if (error) {
		tnr_mapping_remove(mapping);
		return error;
	}
	keep_from_children(tnr_mapping_base(model), tnr_mapping_size(model));
	catch_up(model);
	return 0;
}

int tnr_memory_map(const struct tnr_mapping *model)
{
	return tnr_memory_map_unguarded(model) ?: tnr_memory_guard(model);
}

int tnr_memory_reprotect(struct tnr_mapping *mapping, int prot)
{
	if (prot & ~mapping->max_prot)
		return -EACCES;

	tnr_mapping_set(mapping, mapping->span.kind, prot);
	if (mapping->span.kind & TNR_MAPPING_LOST)
		return tnr_syscall(SYS_mprotect, mapping->span.start,
				   tnr_mapping_size(mapping), prot);
	return guard->reprotect(mapping);
}

void tnr_memory_unmapped(struct tnr_mapping *mapping)
{
	if (mapping->pages)
		wake(mapping->pages, mapping->first_page,
		     tnr_mapping_end_page(mapping));
	tnr_mapping_remove(mapping);
}

/* ---- Access ---- */

static void change(struct tnr_pages *pages, uint64_t first, uint64_t end,
		   enum tnr_access access)
{
	struct tnr_mapping *mapping;
	uint64_t now;

	/* A split adds at the head of the list, so it does not upset this. */
	LIST_FOREACH(mapping, &pages->mappings, link) {
		uint64_t from = tnr_max(first, mapping->first_page);
		uint64_t to = tnr_min(end, tnr_mapping_end_page(mapping));

		if (from >= to || !(mapping->span.kind & TNR_MAPPING_GUARDED))
			continue;
		if (access == TNR_ACCESS_LOST)
			lose(tnr_mapping_address(mapping, from),
			     tnr_mapping_address(mapping, to));
		else
			guard->change(mapping, from, to - from, access);
	}
	now = tnr_now();
	for (uint64_t page = first; page < end; page++)
		if (pages->access[page] == TNR_ACCESS_WRITE)
			pages->writable_until[page] = now;
	memset(pages->access + first, access, end - first);
}

/* Whether I/O holds pages that have had @reach. */
static bool is_held(const struct tnr_pages *pages, uint64_t first, uint64_t end,
		    enum tnr_access reach)
{
	const struct tnr_mapping *mapping;
	uint64_t until = 0;

	for (uint64_t page = first; reach == TNR_ACCESS_WRITE && page < end;
	     page++)
		until = tnr_max(until, pages->writable_until[page]);
	tnr_io_look();
	LIST_FOREACH(mapping, &pages->mappings, link) {
		uint64_t from = tnr_max(first, mapping->first_page);
		uint64_t to = tnr_min(end, tnr_mapping_end_page(mapping));

		if (from < to && mapping->span.kind & TNR_MAPPING_GUARDED &&
		    tnr_io_holds(tnr_mapping_address(mapping, from),
				 tnr_mapping_address(mapping, to), until))
			return true;
	}
	return false;
}

/* I/O can have pinned a page only with an access that the page has had. */
static bool update_reach(struct tnr_pages *pages, uint64_t first, uint64_t end,
			 enum tnr_access access)
{
	uint8_t *reach = pages->reach, most = access;
	uint64_t from = end, to = first;

	for (uint64_t page = first, count; page < end; page += count) {
		count = tnr_run_length(reach + page, end - page, reach[page]);
		if (reach[page] < access)
			memset(reach + page, access, count);
		if (reach[page] <= access)
			continue;
		most = tnr_max(most, reach[page]);
		from = tnr_min(from, page);
		to = page + count;
	}
	if (from >= to)
		return false;
	if (is_held(pages, from, to, most))
		return true;
	memset(reach + from, access, to - from);
	return false;
}

bool tnr_memory_protect(struct tnr_port *port tnr_unused,
			struct tnr_memory *memory, uint64_t first,
			uint64_t count, enum tnr_access access)
{
	struct tnr_pages *pages = tnr_pages_of(memory);
	uint64_t from, to = first + count;

	if (!pages->access)
		return false;

	from = first + tnr_run_length(pages->access + first, count, access);
	while (to > from && pages->access[to - 1] == access)
		to--;
	if (from < to)
		change(pages, from, to, access);
	wake(pages, first, first + count);
	return access != TNR_ACCESS_LOST &&
	       update_reach(pages, first, first + count, access);
}

/* ---- Lifetime ---- */

struct tnr_pages *tnr_memory_wrap(void *view, uint64_t count,
				  struct tnr_pin *pin)
{
	struct tnr_pages *pages = tnr_zalloc(sizeof(*pages));

	pages->memory.view = view;
	pages->memory.pages = count;
	pages->pin = pin;
	if (!pin) {
		pages->access = tnr_zalloc(count);
		pages->reach = tnr_zalloc(count);
		pages->writable_until = tnr_zalloc(count * sizeof(uint64_t));
	}
	LIST_INSERT_HEAD(&all_pages, pages, link);
	return pages;
}

void *tnr_memory_make_view(void *address, uint64_t size)
{
	void *view = mremap(address, 0, size, MREMAP_MAYMOVE);

	if (view == MAP_FAILED)
		return NULL;
	if (mprotect(view, size, PROT_READ | PROT_WRITE)) {
		munmap(view, size);
		return NULL;
	}
	keep_from_children(view, size);
	return view;
}

struct tnr_memory *tnr_memory_create(struct tnr_port *port tnr_unused,
				     uint64_t count)
{
	uint64_t size = count * TNR_PAGE_SIZE;
	void *view = MAP_FAILED;
	int fd;

	if (count > MAX_PAGES)
		return NULL;
	fd = memfd_create("tnr-memory", MFD_CLOEXEC);
	if (fd >= 0 && !ftruncate(fd, size))
		view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			    0);
	else
		tnr_limit_explain(errno);
	if (fd >= 0)
		close(fd);
	if (view == MAP_FAILED)
		return NULL;

	keep_from_children(view, size);
	return &tnr_memory_wrap(view, count, NULL)->memory;
}

static void set_orphaned(struct tnr_pages *pages, bool orphaned)
{
	pages->orphaned = orphaned;
	LIST_REMOVE(pages, link);
	if (orphaned)
		LIST_INSERT_HEAD(&orphans, pages, link);
	else
		LIST_INSERT_HEAD(&all_pages, pages, link);
}

void tnr_memory_get(struct tnr_pages *pages)
{
	pages->users++;
	if (pages->orphaned)
		set_orphaned(pages, false);
}

void tnr_memory_put(struct tnr_pages *pages)
{
	if (!--pages->users && !pages->pin && tnr_service_session)
		set_orphaned(pages, true);
}

void tnr_memory_report_unmapped(void)
{
	struct tnr_pages *pages;

	while ((pages = LIST_FIRST(&orphans))) {
		set_orphaned(pages, false);
		if (tnr_service_session)
			tnr_session_unmapped(tnr_service_session,
					     &pages->memory);
	}
}

/* Leaves the application with mappings that no longer need us. */
static void cut_loose(struct tnr_pages *pages, bool usable)
{
	struct tnr_mapping *mapping;

	while ((mapping = LIST_FIRST(&pages->mappings))) {
		if (usable && !tnr_memory_map_unguarded(mapping))
			mprotect(tnr_mapping_base(mapping),
				 tnr_mapping_size(mapping), mapping->span.prot);
		else
			lose(mapping->span.start, mapping->span.end);
		tnr_memory_unmapped(mapping);
	}
}

void tnr_memory_free(struct tnr_pages *pages)
{
	struct tnr_loss_write *entry;

	if (pages->loan)
		tnr_loan_release(pages->loan);
	if (pages->pin) {
		tnr_pin_release(pages);
	} else {
		cut_loose(pages, false);
		munmap(pages->memory.view, pages->memory.pages * TNR_PAGE_SIZE);
	}
	if (pages->users)
		tnr_file_disarm_all(pages);

	while ((entry = pages->loss_writes)) {
		pages->loss_writes = entry->next;
		free(entry);
	}
	LIST_REMOVE(pages, link);
	free(pages->writable_until);
	free(pages->reach);
	free(pages->access);
	free(pages);
}

/* When the session ends, tnr_memory_fail_all() must see the memory first. */
void tnr_memory_destroy(struct tnr_port *port tnr_unused,
			struct tnr_memory *memory)
{
	if (tnr_service_session)
		tnr_memory_free(tnr_pages_of(memory));
}

void tnr_memory_free_all(void)
{
	tnr_memory_report_unmapped();
	while (!LIST_EMPTY(&all_pages))
		tnr_memory_free(LIST_FIRST(&all_pages));
}

/* ---- Failure ---- */

void tnr_memory_on_loss(struct tnr_port *port tnr_unused,
			struct tnr_memory *memory, uint64_t offset,
			const void *bytes)
{
	struct tnr_pages *pages = tnr_pages_of(memory);
	struct tnr_loss_write *entry = pages->loss_writes;

	pages->survives_loss = true;
	while (entry && entry->offset != offset)
		entry = entry->next;

	if (!bytes || !tnr_fits(offset, TNR_LOSS_WRITE_SIZE,
				memory->pages * TNR_PAGE_SIZE))
		return;
	if (!entry) {
		entry = tnr_zalloc(sizeof(*entry));
		entry->offset = offset;
		entry->next = pages->loss_writes;
		pages->loss_writes = entry;
	}
	memcpy(entry->bytes, bytes, TNR_LOSS_WRITE_SIZE);
}

static void store_loss_writes(struct tnr_pages *pages)
{
	struct tnr_loss_write *entry;

	while ((entry = pages->loss_writes)) {
		memcpy(pages->memory.view + entry->offset, entry->bytes,
		       TNR_LOSS_WRITE_SIZE);
		pages->loss_writes = entry->next;
		free(entry);
	}
}

/* Whoever sees a loss write goes on to other memory, so that is lost first. */
void tnr_memory_fail_all(void)
{
	struct tnr_pages *pages;

	LIST_FOREACH(pages, &all_pages, link) {
		if (pages->loan)
			tnr_loan_lose(pages->loan);
		else if (!pages->pin && !pages->survives_loss)
			cut_loose(pages, false);
	}
	LIST_FOREACH(pages, &all_pages, link)
		store_loss_writes(pages);
	LIST_FOREACH(pages, &all_pages, link)
		if (!pages->pin)
			cut_loose(pages, true);
}
