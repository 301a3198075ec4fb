// SPDX-License-Identifier: MIT
/*
 * Every page is hidden, then all are read or written, and then all are shown. To
 * copy pages out, it is enough that nobody writes them.
 *
 *			to copy out		to store
 *   userfaultfd	write-protect		trap, and move the pages away
 *   otherwise		PROT_READ		PROT_NONE, and move them away
 *
 * userfaultfd takes anonymous memory and tmpfs. Moving keeps the very pages, so
 * I/O that has pinned them goes on. Only a privileged userfaultfd makes a system
 * call wait; otherwise it gets EFAULT, on which the hooks try again.
 *
 * Anything at all may share these pages, our own heap blocks too. So while they
 * are hidden, this thread touches only its stack and a mapping of its own, and
 * neither allocates nor locks.
 */
#include "forwarder/preload/memory/instant.h"
#include "forwarder/preload/memory/gate.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/pin.h"
#include "forwarder/preload/service.h"
#include "lib/base/log.h"
#include "lib/pages/page.h"

#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2UL << 20)
#define GIANT_PAGE_SIZE (1UL << 30)
/* So many need no new mapping. */
#define FEW_STEPS 16

struct step {
	_Alignas(TNR_LINE_SIZE) uint8_t bytes[TNR_PAGE_SIZE];
	uint64_t masks[TNR_PAGE_LINES];
	bool stores;
	/* The core's address of the page, and the application's or 0. */
	uint8_t *live;
	uint64_t address;
	/* Of the application's mapping. */
	uint64_t area_start;
	int prot;
	bool anonymous;

	/* What this step has hidden, of itself and those after it. */
	uint64_t start, size;
	bool trapped;
	/* Where those pages are meanwhile, or 0 if in place. */
	uint64_t moved;
};

atomic_uint tnr_instant_sequence;

__attribute__((no_stack_protector)) unsigned int tnr_instant_await(void)
{
	unsigned int sequence;
	long call;

	/* Not by tnr_syscall(), which unless inlined reads the stack's canary. */
	while ((sequence = tnr_instant_sequence) & 1) {
		call = SYS_sched_yield;
		__asm__ volatile("syscall"
				 : "+a"(call)
				 :
				 : "rcx", "r11", "memory");
	}
	return sequence;
}

/* The sooner the handler is there, the fewer threads have blocked its signal. */
void tnr_instant_prepare(const struct tnr_area *area)
{
	if (!area->shared && area->inode)
		tnr_segv_install();
}

static int set_prot(uint64_t start, uint64_t size, int prot)
{
	return tnr_syscall(SYS_mprotect, start, size, prot);
}

/* Huge pages move only by leaving a hole, where any access is a SIGSEGV too. */
static long move_and_plug(uint64_t start, uint64_t size)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	long room =
		tnr_syscall(SYS_mmap, NULL, 2 * size, PROT_NONE, flags, -1, 0);
	uint64_t to = ROUND_UP((uint64_t)room, size);
	bool moved;

	if (room < 0)
		return room;
	moved = tnr_area_move_back(start, size, to);
	if (moved && tnr_syscall(SYS_mmap, start, size, PROT_NONE,
				 flags | MAP_FIXED_NOREPLACE, -1, 0) < 0) {
		tnr_log("another thread has mapped over registered memory");
		abort();
	}
	tnr_syscall(SYS_munmap, room, to - room);
	tnr_syscall(SYS_munmap, to + size, room + size - to);
	if (!moved)
		tnr_syscall(SYS_munmap, to, size);
	return moved ? (long)to : -EINVAL;
}

static bool hide_by_trap(struct step *step, bool reads_too)
{
	enum tnr_trap trap = !reads_too	     ? TNR_TRAP_WRITES :
			     step->anonymous ? TNR_TRAP_EMPTY :
					       TNR_TRAP_EMPTY_FILE;
	long moved = 0;

	if (tnr_userfault_trap(step->start, step->size, trap))
		return false;
	if (reads_too)
		moved = tnr_area_move_away(step->start, step->size, 0);
	if (moved < 0) {
		tnr_userfault_release(step->start, step->size);
		return false;
	}
	step->trapped = true;
	step->moved = moved;
	return true;
}

static bool hide_by_signal(struct step *step, bool reads_too)
{
	long moved;

	tnr_segv_install();
	if (set_prot(step->start, step->size,
		     reads_too ? PROT_NONE : step->prot & ~PROT_WRITE))
		return false;
	/* A shared page has a second mapping already. */
	if (!reads_too || (uintptr_t)step->live != step->address)
		return true;

	moved = tnr_area_move_away(step->start, step->size, 0);
	if (moved == -EINVAL &&
	    (step->size == HUGE_PAGE_SIZE || step->size == GIANT_PAGE_SIZE))
		moved = move_and_plug(step->start, step->size);
	if (moved < 0) {
		set_prot(step->start, step->size, step->prot);
		return false;
	}
	step->moved = moved;
	set_prot(moved, step->size, step->prot);
	return true;
}

static bool hide_range(struct step *step, uint64_t start, uint64_t size,
		       bool reads_too, bool may_signal)
{
	step->start = start;
	step->size = size;
	if (hide_by_trap(step, reads_too) ||
	    (may_signal && hide_by_signal(step, reads_too)))
		return true;
	step->size = 0;
	return false;
}

/* The run may have been split into several areas, or lie in a huge page. */
static bool hide(struct step *step, size_t run, bool reads_too)
{
	static const uint64_t sizes[] = { TNR_PAGE_SIZE, HUGE_PAGE_SIZE,
					  GIANT_PAGE_SIZE };
	uint64_t at = step->address;

	if (run > 1 && hide_range(step, at, run * TNR_PAGE_SIZE, reads_too,
				  !step->anonymous || !tnr_userfault_in_use()))
		return true;
	for (size_t i = 0; i < (step->anonymous ? 1 : ARRAY_SIZE(sizes)); i++)
		if (at - at % sizes[i] >= step->area_start &&
		    hide_range(step, at - at % sizes[i], sizes[i], reads_too,
			       true))
			return true;
	return false;
}

static void show(const struct step *step)
{
	if (step->moved &&
	    !tnr_area_move_back(step->moved, step->size, step->start)) {
		tnr_log("cannot put registered memory back: vm.max_map_count is reached");
		abort();
	}
	if (step->trapped && step->moved)
		tnr_userfault_wake(step->start, step->size);
	else if (step->trapped)
		tnr_userfault_release(step->start, step->size);
	else if (!step->moved)
		set_prot(step->start, step->size, step->prot);
}

static size_t run_at(const struct step *steps, size_t count)
{
	size_t run = 1;

	while (run < count && steps[run].area_start == steps->area_start &&
	       steps[run].prot == steps->prot &&
	       steps[run].address == steps->address + run * TNR_PAGE_SIZE)
		run++;
	return run;
}

static bool hide_all(struct step *steps, size_t count, bool reads_too)
{
	const struct step *last = NULL;
	bool all = true;

	for (struct step *step = steps; step < steps + count; step++) {
		if (!step->address)
			continue;
		if (!last || step->address - last->start >= last->size) {
			all &= hide(step, run_at(step, steps + count - step),
				    reads_too);
			last = step;
		}
		if (last->moved && (uintptr_t)step->live == step->address)
			step->live = (uint8_t *)last->moved +
				     (step->address - last->start);
	}
	return all;
}

static void make(struct step *step)
{
	if (!step->stores) {
		tnr_page->copy(step->bytes, step->live);
		return;
	}
	for (size_t line = 0; line < TNR_PAGE_LINES; line++)
		if (step->masks[line])
			tnr_page->merge(step->live + line * TNR_LINE_SIZE,
					step->bytes + line * TNR_LINE_SIZE,
					step->masks[line]);
}

static uint8_t *live_page(const struct tnr_transfer *transfer)
{
	return tnr_memory_page(transfer->memory, transfer->page);
}

static void plan(struct step *step, const struct tnr_transfer *transfer)
{
	struct tnr_area area = { 0 };

	step->live = live_page(transfer);
	step->address = tnr_pin_locate(tnr_pages_of(transfer->memory),
				       transfer->page, &area);
	step->area_start = area.start;
	step->prot = area.prot;
	step->anonymous = tnr_area_is_anonymous(&area);
	step->size = step->moved = 0;
	step->trapped = false;
	step->stores = transfer->masks;
	if (step->stores) {
		memcpy(step->masks, transfer->masks, sizeof(step->masks));
		memcpy(step->bytes, transfer->copy, TNR_PAGE_SIZE);
	}
	/* Only a page that is there can be write-protected. */
	(void)*(volatile uint8_t *)step->live;
}

/* A page may come twice, and then keeps the order of its stores. */
static int by_address(const void *left, const void *right)
{
	const struct tnr_transfer *a = *(const struct tnr_transfer **)left;
	const struct tnr_transfer *b = *(const struct tnr_transfer **)right;

	if (live_page(a) != live_page(b))
		return live_page(a) < live_page(b) ? -1 : 1;
	return a < b ? -1 : 1;
}

/* Returns whether all of them were hidden. */
static bool make_all(struct step *steps, size_t count)
{
	bool stores = false, hidden;

	for (size_t i = 0; i < count; i++)
		stores |= steps[i].stores;

	tnr_gate_close();
	tnr_instant_sequence++;
	hidden = hide_all(steps, count, stores);
	for (size_t i = 0; i < count; i++)
		make(&steps[i]);
	for (size_t i = 0; i < count; i++)
		if (steps[i].size)
			show(&steps[i]);
	tnr_instant_sequence++;
	tnr_gate_open();
	return hidden;
}

void tnr_instant_transfer(struct tnr_port *port tnr_unused,
			  const struct tnr_transfer *transfers, size_t count)
{
	static struct step few[FEW_STEPS];
	const struct tnr_transfer **sorted = tnr_zalloc(count * sizeof(void *));
	struct step *steps = few;

	if (count > FEW_STEPS)
		steps = mmap(NULL, count * sizeof(*steps),
			     PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (steps == MAP_FAILED) {
		tnr_log("out of memory");
		abort();
	}
	for (size_t i = 0; i < count; i++)
		sorted[i] = &transfers[i];
	qsort(sorted, count, sizeof(void *), by_address);
	for (size_t i = 0; i < count; i++)
		plan(&steps[i], sorted[i]);

	if (!make_all(steps, count) && tnr_service_session) {
		tnr_log("the GPU is lost: its writes to registered memory cannot be kept in order, as the kernel refuses to remap it (see vm.max_map_count)");
		tnr_session_stop(tnr_service_session);
	}

	for (size_t i = 0; i < count; i++)
		if (!steps[i].stores)
			memcpy(sorted[i]->copy, steps[i].bytes, TNR_PAGE_SIZE);
	if (steps != few)
		munmap(steps, count * sizeof(*steps));
	free(sorted);
}
