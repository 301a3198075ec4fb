// SPDX-License-Identifier: MIT
/* The rules of the forwarder's memory whose races are too narrow to provoke. */
#include "forwarder/core/memory/private.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

enum kind {
	COUNTERS,
	SEMAPHORES,
	DATA,
	PINNED,
	KINDS
};

/* One page, and what the port lets the application do with it. */
struct page {
	_Alignas(TNR_PAGE_SIZE) uint8_t bytes[TNR_PAGE_SIZE];
	struct tnr_memory memory;
	struct tnr_region *region;
	enum tnr_access access;
	unsigned int grants;
	bool under_io;
};

static struct page pages[KINDS];
static struct tnr_connection connection;
static struct tnr_regions *regions;
static const struct tnr_region_spec plain = { .kind = TNR_KIND_DATA };

static bool protect(struct tnr_port *port tnr_unused, struct tnr_memory *memory,
		    uint64_t first tnr_unused, uint64_t count tnr_unused,
		    enum tnr_access access)
{
	struct page *page = container_of(memory, struct page, memory);

	page->access = access;
	page->grants += access != TNR_ACCESS_NONE;
	return page->under_io;
}

static void on_loss(struct tnr_port *port tnr_unused,
		    struct tnr_memory *memory tnr_unused,
		    uint64_t offset tnr_unused,
		    const void *loss_write tnr_unused)
{
}

static unsigned int transfers;

static void transfer(struct tnr_port *port tnr_unused,
		     const struct tnr_transfer *each, size_t count)
{
	ASSERT(count == 1 && each->memory == &pages[PINNED].memory);
	/* The other pages of the batch are hidden meanwhile. */
	ASSERT(!pages[DATA].bytes[0] || pages[DATA].access == TNR_ACCESS_NONE);
	for (size_t line = 0; line < TNR_PAGE_LINES; line++)
		tnr_page->merge(each->memory->view + line * TNR_LINE_SIZE,
				each->copy + line * TNR_LINE_SIZE,
				each->masks[line]);
	transfers++;
}

static void add_region(enum kind kind, enum tnr_region_kind as)
{
	struct page *page = &pages[kind];

	page->memory = (struct tnr_memory){ .view = page->bytes, .pages = 1 };
	page->region = tnr_region_new(regions, &page->memory,
				      &(struct tnr_region_spec){ .kind = as });
	tnr_region_announce(page->region, 0, 0);
}

static bool no_work(void *context tnr_unused)
{
	return false;
}

static void start_no_work(void *context tnr_unused)
{
}

static void start_regions(void)
{
	static const struct tnr_regions_ops work = {
		no_work, no_work, .start_work = start_no_work
	};
	static const struct tnr_port_ops ops = { .protect = protect,
						 .on_loss = on_loss,
						 .transfer = transfer };
	static struct tnr_port port = { .ops = &ops };
	int pair[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	connection.port = &port;
	connection.now = tnr_now();
	tnr_link_init(&connection.link, tnr_loop_create(), pair[0]);
	regions = tnr_regions_create(&connection, &work, NULL);

	add_region(COUNTERS, TNR_KIND_COUNTERS);
	add_region(SEMAPHORES, TNR_KIND_SEMAPHORES);
	add_region(DATA, TNR_KIND_DATA);
	add_region(PINNED, TNR_KIND_PINNED);
	regions->dirty.skip_pinned = true;
}

static void receive(uint32_t type, const void *bytes, size_t size)
{
	struct tnr_reader frame = { bytes, size };

	if (!tnr_regions_defer(regions, type, frame))
		ck_assert(!tnr_regions_receive(regions, type, &frame));
	while ((type = tnr_regions_next_deferred(regions, &frame)))
		ck_assert(!tnr_regions_receive(regions, type, &frame));
}

static void receive_commit(void)
{
	const struct tnr_wire_commit commit = { 0 };

	receive(TNR_FRAME_COMMIT, &commit, sizeof(commit));
}

static struct tnr_wire_pages run_of(enum kind kind)
{
	return (struct tnr_wire_pages){ pages[kind].region->id, 0, 1, 0 };
}

static void fault_and_answer(enum kind kind, bool write)
{
	const struct tnr_wire_content unchanged = { .pages = run_of(kind) };

	tnr_region_fault(pages[kind].region, 0, write);
	tnr_fault_serve(regions);
	receive(TNR_FRAME_CONTENT, &unchanged, sizeof(unchanged));
	receive_commit();
}

/* Sets the first @size bytes of the page to 1. */
static void receive_patch(enum kind kind, size_t size)
{
	_Alignas(TNR_PAGE_SIZE) uint8_t live[TNR_PAGE_SIZE] = { 0 };
	_Alignas(TNR_PAGE_SIZE) uint8_t twin[TNR_PAGE_SIZE] = { 0 };
	struct {
		struct tnr_wire_pages run;
		_Alignas(8) uint8_t patch[2 * TNR_PAGE_SIZE];
	} frame = { .run = run_of(kind) };
	struct tnr_changes changes = { 0 };

	memset(live, 1, size);
	tnr_page->diff(live, twin, &changes);
	tnr_patch_encode(frame.patch, &changes, twin);
	receive(TNR_FRAME_PATCH, &frame,
		sizeof(frame.run) + tnr_patch_size(&changes));
}

static void merge_counter_last(uint8_t *live, const uint8_t *line,
			       uint64_t mask)
{
	ASSERT(!pages[COUNTERS].bytes[0]);
	ASSERT(pages[COUNTERS].access == TNR_ACCESS_READ);
	tnr_merge_atomic(live, line, mask);
}

/* Each other kind of memory gets a single store, and then many lines. */
START_TEST(a_counter_lands_last_and_in_plain_sight)
{
	const enum kind other = SEMAPHORES + _i / 2;
	struct tnr_page_ops spy = *tnr_page;

	for (enum kind kind = 0; kind < PINNED; kind++)
		fault_and_answer(kind, false);
	spy.merge = merge_counter_last;
	tnr_page = &spy;

	receive_patch(COUNTERS, 8);
	receive_patch(other, _i % 2 ? 1000 : 8);
	receive_commit();
	ck_assert(pages[COUNTERS].bytes[0] && pages[other].bytes[0]);
}
END_TEST

START_TEST(pinned_pages_change_at_one_instant)
{
	fault_and_answer(DATA, false);
	receive_patch(DATA, 8);
	receive_patch(PINNED, 1000);
	ck_assert(!pages[PINNED].bytes[0]);
	receive_commit();
	ck_assert(pages[PINNED].bytes[999] && pages[DATA].bytes[0]);
	ck_assert_uint_eq(transfers, 1);
}
END_TEST

/* The GPU has written the page, and then the counter that says so. */
START_TEST(a_page_under_io_is_right_before_its_counter_moves)
{
	const struct tnr_wire_pages run = run_of(DATA);
	struct {
		struct tnr_wire_content head;
		uint8_t page[TNR_PAGE_SIZE];
	} content = { { run, 1 }, { 7 } };

	fault_and_answer(COUNTERS, false);
	fault_and_answer(DATA, _i);
	pages[DATA].under_io = true;
	receive_patch(COUNTERS, 8);
	receive(TNR_FRAME_STALE, &run, sizeof(run));
	receive_commit();
	ck_assert(!pages[COUNTERS].bytes[0]);

	receive(TNR_FRAME_CONTENT, &content, sizeof(content));
	ck_assert(pages[COUNTERS].bytes[0]);
	ck_assert_uint_eq(pages[DATA].bytes[0], 7);
	receive_commit();
	ck_assert(pages[DATA].region->states->kept);

	pages[DATA].under_io = false;
	connection.now += 2 * TNR_SECOND;
	tnr_send_poll(regions);
	ck_assert(!pages[DATA].region->states->kept);
}
END_TEST

START_TEST(a_fault_is_served_before_the_next_frame_ends_its_lease)
{
	const struct tnr_wire_pages run = run_of(DATA);

	fault_and_answer(DATA, false);
	receive(TNR_FRAME_STALE, &run, sizeof(run));
	ck_assert_uint_eq(pages[DATA].grants, 1);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_NONE);
}
END_TEST

/* The longest, in pages. */
#define WINDOW 256

/* One that has been given the region's first window. */
static void pretend_long_walk(const struct tnr_region *region, bool write)
{
	regions->walks[TNR_WALKS - 1] =
		(struct tnr_walk){ region->id,	   write,
				   .direction = 1, .granted = WINDOW,
				   .order = 5,	   .moved_at = connection.now };
}

/* The woken thread fills its new window, and then sets a flag. */
static bool wake_writer(struct tnr_port *port tnr_unused,
			struct tnr_memory *memory, uint64_t first,
			uint64_t count tnr_unused, enum tnr_access access)
{
	if (first == WINDOW && access == TNR_ACCESS_WRITE) {
		ASSERT(!regions->batches);
		memory->view[first * TNR_PAGE_SIZE] = 1;
		pages[DATA].bytes[0] = 1;
	}
	return false;
}

START_TEST(a_window_is_sent_without_what_the_woken_writer_stores)
{
	static _Alignas(TNR_PAGE_SIZE) uint8_t bytes[2 * WINDOW][TNR_PAGE_SIZE];
	static struct tnr_memory memory = { .view = bytes[0],
					    .pages = ARRAY_SIZE(bytes) };
	static const struct tnr_port_ops ops = { .protect = wake_writer };
	struct tnr_region *region = tnr_region_new(regions, &memory, &plain);

	fault_and_answer(DATA, true);
	connection.port->ops = &ops;
	region->live = true;
	for (size_t page = 0; page < memory.pages; page++)
		region->states[page].content = TNR_VALID;
	tnr_dirty_lease(region, 0, WINDOW, true, false);
	pretend_long_walk(region, true);
	bytes[0][0] = 1;

	tnr_region_fault(region, WINDOW, true);
	tnr_fault_serve(regions);
	ck_assert(pages[DATA].bytes[0]);
	ck_assert_uint_eq(region->states[0].sent_in, 1);
	ck_assert_uint_eq(pages[DATA].region->states->sent_in, 0);
}
END_TEST

static bool allow(struct tnr_port *port tnr_unused,
		  struct tnr_memory *memory tnr_unused,
		  uint64_t first tnr_unused, uint64_t count tnr_unused,
		  enum tnr_access access tnr_unused)
{
	return false;
}

static const struct {
	bool write, gpu_idle, gpu_progresses;
	uint64_t round_trip, since_launch;
	size_t windows;
} read_aheads[] = {
	{ .write = true, .windows = 2 },
	{ .write = false, .windows = 3 },
	{ .write = true, .round_trip = TNR_MS, .windows = 3 },
	{ .write = true, .round_trip = TNR_MS, .gpu_idle = true, .windows = 8 },
	{ .write = true, .since_launch = 100 * TNR_MS, .windows = 3 },
	{ .write = true,
	  .since_launch = 100 * TNR_MS,
	  .gpu_progresses = true,
	  .windows = 2 },
};

START_TEST(launches_on_a_short_link_wait_behind_fewer_windows)
{
	static _Alignas(TNR_PAGE_SIZE)
		uint8_t bytes[12 * WINDOW][TNR_PAGE_SIZE];
	static struct tnr_memory memory = { .view = bytes[0],
					    .pages = ARRAY_SIZE(bytes) };
	static const struct tnr_port_ops ops = { .protect = allow };
	struct tnr_region *region = tnr_region_new(regions, &memory, &plain);
	size_t fetching = 0;

	connection.port->ops = &ops;
	connection.round_trip = read_aheads[_i].round_trip;
	regions->gpu_busy_at = connection.now - read_aheads[_i].since_launch;
	if (read_aheads[_i].gpu_progresses)
		receive_patch(COUNTERS, sizeof(uint32_t));
	regions->gpu_idle = read_aheads[_i].gpu_idle;
	region->live = true;
	pretend_long_walk(region, read_aheads[_i].write);

	tnr_region_fault(region, WINDOW, read_aheads[_i].write);
	tnr_fault_serve(regions);
	for (size_t page = 2UL * WINDOW; page < memory.pages; page++)
		fetching += region->states[page].content == TNR_FETCHING;
	ck_assert_uint_eq(fetching, read_aheads[_i].windows * WINDOW);
}
END_TEST

START_TEST(a_page_that_is_no_longer_written_is_no_longer_compared)
{
	fault_and_answer(DATA, true);
	tnr_send_poll(regions);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_WRITE);

	connection.now += TNR_SECOND;
	tnr_send_poll(regions);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_READ);
	ck_assert_uint_eq(tnr_watch_set_count(&regions->dirty), 0);
}
END_TEST

START_TEST(memory_that_kernels_come_to_reach_waits_for_a_turn)
{
	struct tnr_region *region = pages[DATA].region;

	region->anonymous = false;
	tnr_regions_note_submit(regions);
	fault_and_answer(DATA, true);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_WRITE);

	tnr_region_note_kernels_reach(region);
	tnr_regions_send(regions);
	tnr_region_fault(region, 0, true);
	tnr_fault_serve(regions);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_READ);

	receive(TNR_FRAME_TURN_GRANT, &(struct tnr_wire_turn){ .paused = 1 },
		sizeof(struct tnr_wire_turn));
	tnr_fault_serve(regions);
	ck_assert_int_eq(pages[DATA].access, TNR_ACCESS_WRITE);
}
END_TEST

/* However long a woken thread waits for a CPU, some lease outlasts that. */
START_TEST(leases_grow_while_a_page_is_wanted_again_at_once)
{
	struct tnr_backoff backoff = { 0 };
	uint64_t now = TNR_SECOND, term = 0;

	while (term < TNR_SECOND) {
		uint64_t last = term;

		term = tnr_backoff_lease(&backoff, false, now).term;
		ck_assert_uint_gt(term, last);
		now += term;
		tnr_backoff_end(&backoff, now);
		now += 100 * TNR_MS;
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("regions");

	tcase_add_checked_fixture(tests, start_regions, NULL);
	tcase_add_loop_test(tests, a_counter_lands_last_and_in_plain_sight, 0,
			    2 * (KINDS - SEMAPHORES));
	tcase_add_test(tests,
		       a_fault_is_served_before_the_next_frame_ends_its_lease);
	tcase_add_test(tests,
		       a_page_that_is_no_longer_written_is_no_longer_compared);
	tcase_add_test(tests,
		       a_window_is_sent_without_what_the_woken_writer_stores);
	tcase_add_loop_test(tests,
			    launches_on_a_short_link_wait_behind_fewer_windows,
			    0, ARRAY_SIZE(read_aheads));
	tcase_add_test(tests, pinned_pages_change_at_one_instant);
	tcase_add_loop_test(
		tests, a_page_under_io_is_right_before_its_counter_moves, 0, 2);
	tcase_add_test(tests,
		       memory_that_kernels_come_to_reach_waits_for_a_turn);
	tcase_add_test(tests, leases_grow_while_a_page_is_wanted_again_at_once);
	return unit_run("regions", tests);
}
