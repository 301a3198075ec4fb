/* SPDX-License-Identifier: MIT */
/* Borrowing private memory and giving it back, against the puppet. */
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/guest/puppeteer.h"

#define PAGES 16UL
#define HUGE_PAGES 512UL
#define DONTNEED_LOCKED 24

/* The first word of page N holds N + 1, until a test changes it. */
struct range {
	uint8_t *start;
	uint64_t pages, memory;
};

static atomic_bool stop;

static volatile uint64_t *word(const struct range *range, uint64_t page)
{
	return (uint64_t *)(range->start + page * PAGE);
}

static void *at(const struct range *range, uint64_t page)
{
	return range->start + page * PAGE;
}

static struct range range_at(void *start, uint64_t pages)
{
	const struct range range = { start, pages, 0 };

	for (uint64_t page = 0; page < pages; page++)
		*word(&range, page) = page + 1;
	return range;
}

static struct range range_new(uint64_t pages)
{
	return range_at(map_anonymous(pages, MAP_PRIVATE), pages);
}

static void check_content(const struct range *range)
{
	for (uint64_t page = 0; page < range->pages; page++)
		CHECK_EQUAL(*word(range, page), page + 1);
}

static void borrow(struct range *range)
{
	range->memory = register_pages(range->start, range->pages,
				       TNR_REGISTRATION_BORROWED)
				.memory;
}

static struct range borrowed(uint64_t pages)
{
	struct range range = range_new(pages);

	borrow(&range);
	return range;
}

static void give_back(const struct range *range)
{
	DO(.verb = PUPPET_GIVE_BACK, .memory = range->memory);
}

static void check_pinned(const struct range *range)
{
	DO(.verb = PUPPET_DESTROY,
	   .memory = register_pages(range->start, range->pages,
				    TNR_REGISTRATION_PINNED)
			     .memory);
}

/* The line of smaps that starts with @key, for the mapping at @address. */
static const char *smaps_line(const void *address, const char *key)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	static char line[256];
	bool inside = false;
	uintptr_t start;
	char *rest;

	while (fgets(line, sizeof(line), file)) {
		start = strtoul(line, &rest, 16);
		if (*rest == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address <
					 strtoul(rest + 1, NULL, 16);
		else if (inside && !strncmp(line, key, strlen(key)))
			break;
	}
	CHECK(!feof(file));
	fclose(file);
	return line + strlen(key);
}

static bool is_ours(const void *address)
{
	return strstr(smaps_line(address, "VmFlags:"), " sh");
}

static long number_in(const char *path, const char *key)
{
	char text[8192] = "";
	int fd = open(path, O_RDONLY);

	CHECK(read(fd, text, sizeof(text) - 1) > 0 && strstr(text, key));
	close(fd);
	return strtol(strstr(text, key) + strlen(key), NULL, 10);
}

static void there_and_back(int variant tnr_unused)
{
	struct range range = range_new(PAGES);
	long data;

	/* The first of each may allocate. */
	CHECK(!REPORT.faults && !is_ours(range.start));
	data = number_in("/proc/self/status", "VmData:");
	borrow(&range);
	CHECK(is_ours(at(&range, 0)) && is_ours(at(&range, PAGES - 1)));
	for (uint64_t page = 0; page < PAGES; page++)
		CHECK_EQUAL(peek(range.memory, page * PAGE), page + 1);
	check_content(&range);
	CHECK_EQUAL(REPORT.faults, PAGES);

	protect(range.memory, 0, PAGES, TNR_ACCESS_NONE);
	poke(range.memory, 5 * PAGE, 99);
	give_back(&range);
	CHECK_EQUAL(*word(&range, 5), 99);
	*word(&range, 5) = 6;
	check_content(&range);
	CHECK(!is_ours(at(&range, 0)) && !is_ours(at(&range, 1)) &&
	      !is_ours(at(&range, PAGES - 1)));
	CHECK_THAT(strtol(smaps_line(at(&range, 1), "Anonymous:"), NULL, 10),
		   >=, (PAGES - 2) * 4);
	CHECK_EQUAL(number_in("/proc/self/status", "VmData:"), data);
	CHECK(!madvise(at(&range, 1), PAGE, MADV_DONTNEED) &&
	      !*word(&range, 1));
	CHECK_EQUAL(REPORT.faults, PAGES);
	borrow(&range);
}

static void fresh_has_no_content(int variant tnr_unused)
{
	const struct range range = range_new(3);

	CHECK(!register_pages(map_anonymous(PAGES, MAP_PRIVATE), PAGES,
			      TNR_REGISTRATION_BORROWED)
		       .has_content);
	CHECK(register_pages(range.start, 3, TNR_REGISTRATION_BORROWED)
		      .has_content);
}

static void flags_survive(int variant tnr_unused)
{
	static const int advice[] = { MADV_DONTFORK,   MADV_HUGEPAGE,
				      MADV_NOHUGEPAGE, MADV_DONTDUMP,
				      MADV_WIPEONFORK, MADV_SEQUENTIAL };
	struct range range = range_new(PAGES);
	char *before[PAGES];

	for (size_t i = 0; i < ARRAY_SIZE(advice); i++)
		CHECK(!madvise(at(&range, 2 + i), PAGE, advice[i]));
	CHECK(!mprotect(at(&range, 12), PAGE, PROT_READ));
	for (uint64_t page = 0; page < PAGES; page++)
		before[page] = strdup(smaps_line(at(&range, page), "VmFlags:"));

	CHECK(!mprotect(at(&range, 12), PAGE, READ_WRITE));
	borrow(&range);
	CHECK(!mprotect(at(&range, 12), PAGE, PROT_READ));
	give_back(&range);
	for (uint64_t page = 0; page < PAGES; page++) {
		const char *after = smaps_line(at(&range, page), "VmFlags:");

		if (strcmp(before[page], after) != 0)
			FAIL("page %lu had%s and has%s", page, before[page],
			     after);
		free(before[page]);
	}
	check_content(&range);
	CHECK_EQUAL(signal_of_access(word(&range, 12), true), SIGSEGV);
}

static void stays_locked(int future)
{
	struct range range = range_new(PAGES);
	long locked;

	puppet_fd = open_node("nvidiactl");
	CHECK(!mlock(range.start, PAGES * PAGE));
	CHECK(!future || !mlockall(MCL_FUTURE));
	locked = number_in("/proc/self/status", "VmLck:");
	borrow(&range);
	give_back(&range);
	CHECK_EQUAL(number_in("/proc/self/status", "VmLck:"), locked);
	CHECK(strstr(smaps_line(at(&range, 1), "VmFlags:"), " lo"));
	check_content(&range);
}

static void parts_of_a_huge_page(int variant tnr_unused)
{
	uint8_t *start = map_anonymous(3 * HUGE_PAGES, MAP_PRIVATE);
	struct range parts[3];

	start += -(uintptr_t)start % (HUGE_PAGES * PAGE);
	CHECK(!madvise(start, 2 * HUGE_PAGES * PAGE, MADV_HUGEPAGE));
	memset(start, 1, 2 * HUGE_PAGES * PAGE);
	CHECK(strtol(smaps_line(start, "AnonHugePages:"), NULL, 10));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = range_at(start + i * 300 * PAGE, 300);
		borrow(&parts[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		give_back(&parts[i]);
		borrow(&parts[i]);
		give_back(&parts[i]);
		check_content(&parts[i]);
	}
}

/* With the pages that each CPU keeps at hand, which can be many. */
static long free_megabytes(void)
{
	FILE *file = fopen("/proc/zoneinfo", "r");
	char line[256], *found;
	long pages = 0;

	while (fgets(line, sizeof(line), file)) {
		found = strstr(line, "pages free") ?: strstr(line, " count:");
		if (found)
			pages += strtol(strpbrk(found, "0123456789"), NULL, 10);
	}
	fclose(file);
	return pages * PAGE >> 20;
}

static void *track_free_memory(void *least)
{
	do {
		const long now = free_megabytes();

		*(long *)least = tnr_min(*(long *)least, now);
		case_sleep(10);
	} while (!stop);
	return NULL;
}

static void no_second_copy(int variant tnr_unused)
{
	struct range range = range_new((128UL << 20) / PAGE);
	long before = free_megabytes();
	long least = before;
	pthread_t tracker = thread_start(track_free_memory, &least);

	borrow(&range);
	give_back(&range);
	stop = true;
	pthread_join(tracker, NULL);
	CHECK_THAT(before - least, <, 32);
	check_content(&range);
}

static void *count_up(void *argument)
{
	const struct range *range = argument;
	uintptr_t count;

	for (count = 0; !stop; count++)
		atomic_fetch_add(
			(atomic_ulong *)at(range, count % range->pages) + 1, 1);
	return (void *)count;
}

static void under_a_writer(int variant tnr_unused)
{
	struct range range = range_new(PAGES);
	pthread_t writer = thread_start(count_up, &range);
	uint64_t total = 0;
	void *count;

	for (unsigned int round = 0; round < case_rounds(40); round++) {
		borrow(&range);
		case_sleep(round % 3);
		give_back(&range);
	}
	stop = true;
	pthread_join(writer, &count);
	for (uint64_t page = 0; page < PAGES; page++)
		total += word(&range, page)[1];
	CHECK_EQUAL(total, (uintptr_t)count);
	check_content(&range);
}

static void check_as_peer(int socket tnr_unused, void *range)
{
	check_content(range);
}

static void *fork_on(void *range)
{
	while (!stop) {
		struct peer child = peer_start(check_as_peer, range);

		peer_join(&child);
	}
	return NULL;
}

static void under_forks(int variant tnr_unused)
{
	struct range range = range_new(4 * PAGES);
	pthread_t forker;

	CHECK(!madvise(at(&range, PAGES), PAGES * PAGE, MADV_NOHUGEPAGE));
	puppet_fd = open_node("nvidiactl");
	forker = thread_start(fork_on, &range);
	for (unsigned int round = 0; round < case_rounds(40); round++) {
		borrow(&range);
		case_sleep(round % 3);
		give_back(&range);
	}
	stop = true;
	pthread_join(forker, NULL);
}

static void use_own_copy(int socket, void *argument)
{
	struct range *range = argument;
	struct peer grandchild;

	CHECK(!is_ours(at(range, 1)));
	peer_receive(socket);
	grandchild = peer_start(check_as_peer, range);
	peer_join(&grandchild);
	CHECK(!madvise(at(range, 2), PAGE, MADV_DONTNEED) && !*word(range, 2));
	*word(range, 2) = 3;
	check_content(range);

	*word(range, 4) = 0;
	peer_send(socket, 0);
	peer_receive(socket);
	*word(range, 4) = 5;
	borrow(range);
	check_content(range);
}

static void child_gets_a_copy(int variant tnr_unused)
{
	struct range range = range_new(PAGES);
	struct peer child;

	*word(&range, 5) = 0;
	borrow(&range);
	*word(&range, 4) = 5;
	poke(range.memory, 5 * PAGE, 6);
	child = peer_start(use_own_copy, &range);
	CHECK_EQUAL(REPORT.faults, PAGES);

	*word(&range, 6) = 0;
	protect(range.memory, 0, PAGES, TNR_ACCESS_NONE);
	peer_send(child.socket, 0);
	peer_receive(child.socket);
	CHECK(peek(range.memory, 4 * PAGE) == 5 && *word(&range, 4) == 5);
	give_back(&range);
	peer_send(child.socket, 0);
	peer_join(&child);
}

static void report_page_one(int socket, void *range)
{
	const int number = signal_of_access(word(range, 1), false);

	peer_send(socket, number ? (uint64_t)-number : *word(range, 1));
}

/* Returns the word, or minus a signal. */
static int64_t page_one_in_child(struct range *range)
{
	struct peer child = peer_start(report_page_one, range);
	const int64_t result = peer_receive(child.socket);

	peer_join(&child);
	return result;
}

/* The kernel copies no page table for a mapping that was never written. */
static void fork_after_read_only(int variant tnr_unused)
{
	struct range range = borrowed(PAGES);

	CHECK(!mprotect(at(&range, 1), 4 * PAGE, PROT_READ));
	give_back(&range);
	CHECK_EQUAL(page_one_in_child(&range), 2);
}

static void fork_follows_advice(int advice)
{
	struct range range = range_new(PAGES);

	CHECK(!madvise(range.start, PAGES * PAGE, advice));
	borrow(&range);
	CHECK_EQUAL(page_one_in_child(&range),
		    advice == MADV_DONTFORK ? -SIGSEGV : 0);
	CHECK_EQUAL(REPORT.faults, 0);
}

static void lost_without_giving_back(int by_failure)
{
	struct range range = borrowed(PAGES);

	check_content(&range);
	TRY(.verb = by_failure ? PUPPET_FAIL : PUPPET_DESTROY,
	    .memory = range.memory);
	CHECK_EQUAL(signal_of_access(word(&range, 1), false), SIGBUS);
	CHECK_EQUAL(*word(&range, 0), 1);
	CHECK_EQUAL(page_one_in_child(&range), -SIGSEGV);

	/* Other data on the edges lives on, in a child too. */
	CHECK_EQUAL(++*word(&range, PAGES - 1), PAGES + 1);
	range.start -= PAGE;
	CHECK_EQUAL(page_one_in_child(&range), 1);
}

static void edges_are_discarded(int variant tnr_unused)
{
	const struct range all = range_new(5);
	struct range range = { at(&all, 1), 3, 0 };

	borrow(&range);
	check_content(&all);
	CHECK(!madvise(at(&all, 0), PAGE, MADV_DONTNEED));
	CHECK_EQUAL(*word(&all, 1), 2);
	CHECK(!madvise(all.start, 5 * PAGE, MADV_DONTNEED));
	for (uint64_t page = 0; page < 5; page++)
		CHECK_EQUAL(*word(&all, page), 0);
}

static void heap_goes_on(int variant tnr_unused)
{
	for (unsigned int round = 0; round < case_rounds(40); round++) {
		const size_t size = 8 + case_random() % (4 * PAGE);
		uint8_t *block = memset(malloc(size), 1, size), *others[32];
		const size_t before = (uintptr_t)block % PAGE;
		struct range range = { block - before,
				       ROUND_UP(before + size, PAGE) / PAGE,
				       0 };

		borrow(&range);
		for (size_t i = 0; i < ARRAY_SIZE(others); i++)
			others[i] = memset(malloc(100), i, 100);
		give_back(&range);
		CHECK(block[0] == 1 && block[size - 1] == 1);
		free(block);
		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			CHECK(others[i][0] == i && others[i][99] == i);
			free(others[i]);
		}
		malloc_trim(0);
	}
}

static void discarded_is_zero(int advice)
{
	struct range range = borrowed(PAGES);

	/* DONTNEED_LOCKED came with Linux 5.18. */
	if (madvise(NULL, 0, advice))
		advice = MADV_DONTNEED;
	*word(&range, 2) = 3;
	CHECK_EQUAL(*word(&range, 3), 4);
	CHECK(!madvise(at(&range, 1), 5 * PAGE, advice));
	CHECK(!*word(&range, 2) && !*word(&range, 3) && !*word(&range, 4));
	CHECK_EQUAL(page_one_in_child(&range), 0);

	*word(&range, 2) = 7;
	protect(range.memory, 0, PAGES, TNR_ACCESS_NONE);
	CHECK(*word(&range, 2) == 7 && *word(&range, 6) == 7);
	CHECK_FAILS(madvise(at(&range, 6), PAGE, MADV_FREE), EINVAL);
	CHECK(madvise(at(&range, 6), PAGE, MADV_REMOVE));
	give_back(&range);
	CHECK(!*word(&range, 1) && !*word(&range, 5) && *word(&range, 6) == 7);
}

static void unmapped_first(int variant tnr_unused)
{
	struct range range = borrowed(PAGES), gone = borrowed(PAGES);

	CHECK_FAILS(mremap(at(&range, 1), PAGE, PAGE,
			   MREMAP_MAYMOVE | MREMAP_FIXED,
			   map_anonymous(1, MAP_PRIVATE)),
		    EINVAL);
	CHECK(!munmap(at(&range, 8), PAGE));
	CHECK(mmap(at(&range, 4), PAGE, READ_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0) != MAP_FAILED);
	*word(&range, 4) = 99;
	give_back(&range);
	CHECK(*word(&range, 1) == 2 && *word(&range, 4) == 99);
	CHECK(*word(&range, 5) == 6 && *word(&range, 9) == 10);
	CHECK(!is_ours(at(&range, 9)));
	CHECK_EQUAL(signal_of_access(word(&range, 8), false), SIGSEGV);

	CHECK(!munmap(gone.start, PAGES * PAGE));
	CHECK_EQUAL(REPORT.unmapped, 0);
	give_back(&gone);
	CHECK_EQUAL(signal_of_access(word(&gone, 1), false), SIGSEGV);
}

static void known_inside(int variant tnr_unused)
{
	static const uint64_t inside[][2] = {
		{ 0, PAGES }, { 0, 1 },		{ 0, 2 },
		{ 3, 4 },     { 5, PAGES - 5 }, { PAGES - 1, 1 }
	};
	const struct range all = range_new(PAGES + 2);
	struct range range = { at(&all, 1), PAGES, 0 };
	struct puppet_order found;

	borrow(&range);
	for (size_t i = 0; i < ARRAY_SIZE(inside); i++) {
		found = register_pages(at(&range, inside[i][0]), inside[i][1],
				       TNR_REGISTRATION_KNOWN);
		CHECK(found.memory == range.memory &&
		      found.first == inside[i][0]);
	}
	CHECK_EQUAL(try_register(all.start, 2), EBUSY);
	CHECK_EQUAL(try_register(all.start, PAGES), EBUSY);
	CHECK_EQUAL(try_register(at(&range, 2), PAGES - 1), EBUSY);

	CHECK(mmap(range.start, PAGE, READ_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0) == range.start);
	CHECK_EQUAL(try_register(range.start, PAGES), EBUSY);
}

/* A pipe holds a spliced page as slow I/O would. Returns the end to close. */
static int hold_page(void *page)
{
	int ends[2];

	CHECK(!pipe(ends));
	CHECK_EQUAL(vmsplice(ends[1], &(struct iovec){ page, 8 }, 1, 0), 8);
	close(ends[1]);
	return ends[0];
}

static void edges_stay_if_held(int variant tnr_unused)
{
	struct range range = range_new(PAGES);
	const int holder = hold_page(range.start);
	uint64_t value;

	borrow(&range);
	CHECK(!is_ours(at(&range, 0)) && is_ours(at(&range, 1)));
	check_content(&range);
	CHECK_EQUAL(REPORT.faults, PAGES - 2);
	CHECK_EQUAL(register_pages(range.start, PAGES, TNR_REGISTRATION_KNOWN)
			    .memory,
		    range.memory);
	poke(range.memory, 0, 99);
	CHECK(read(holder, &value, 8) == 8 && value == 99);

	CHECK(!madvise(range.start, PAGE, MADV_DONTNEED));
	CHECK_EQUAL(try_register(range.start, PAGES), EBUSY);
	give_back(&range);
	CHECK(!is_ours(at(&range, 1)) && *word(&range, 1) == 2);
}

static void pinned_instead(int variant tnr_unused)
{
	struct range held = range_new(PAGES), fixed = range_new(PAGES);
	struct range read_only = range_new(PAGES);
	struct puppet_order order = register_order(read_only.start, PAGES);
	const int holder = hold_page(at(&held, 7));
	const int ring =
		syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	const struct range file = { mmap(NULL, PAGES * PAGE, READ_WRITE,
					 MAP_PRIVATE,
					 open("/proc/self/exe", O_RDONLY), 0),
				    4, 0 };

	check_pinned(&held);
	close(holder);
	borrow(&held);

	CHECK(!syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
		       &(struct iovec){ at(&fixed, 7), PAGE }, 1));
	check_pinned(&fixed);
	check_pinned(&file);

	CHECK(!mprotect(at(&read_only, 7), PAGE, PROT_READ));
	order.value = true;
	CHECK_EQUAL(puppet_do(order).value, TNR_REGISTRATION_PINNED);
}

static void pinned_without_mappings(int variant tnr_unused)
{
	const uint64_t count = 17000;
	uint8_t *many = map_anonymous(2 * count, MAP_PRIVATE | MAP_NORESERVE);
	const struct range range = range_new(PAGES);

	for (uint64_t i = 0; i < count; i++)
		CHECK(!mprotect(many + 2 * i * PAGE, PAGE, PROT_NONE));
	check_pinned(&range);
}

static void io_keeps_our_pages(int variant tnr_unused)
{
	struct range range = borrowed(PAGES);
	const int holder = hold_page(at(&range, 1));
	uint64_t value;

	give_back(&range);
	CHECK(is_ours(at(&range, 1)));
	check_content(&range);
	*word(&range, 1) = 99;
	CHECK_EQUAL(page_one_in_child(&range), 99);
	CHECK(read(holder, &value, 8) == 8 && value == 99);
	borrow(&range);
	CHECK_EQUAL(peek(range.memory, PAGE), 99);
}

static void outlives_its_files(int variant tnr_unused)
{
	struct range range = borrowed(PAGES);

	close(puppet_fd);
	check_content(&range);
}

static void *wait_on_futex(void *futex)
{
	while (!stop)
		syscall(SYS_futex, futex, FUTEX_WAIT_PRIVATE, 2, NULL);
	return NULL;
}

static void futex_across_both(int variant tnr_unused)
{
	struct range range = range_new(PAGES);
	void *futex = at(&range, 1);
	pthread_t waiter = thread_start(wait_on_futex, futex);

	case_sleep(20);
	borrow(&range);
	AWAIT(syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1) == 1);
	AWAIT(REPORT.faults);
	give_back(&range);
	stop = true;
	*word(&range, 1) = 0;
	syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1);
	pthread_join(waiter, NULL);
}

/* The time for the fastest of the next 500, which a busy machine leaves alone. */
static uint64_t time_to_register(uint8_t **next, uint64_t pages)
{
	uint64_t least = UINT64_MAX, time;

	for (int i = 0; i < 500; i++, *next += pages * PAGE) {
		time = tnr_now();
		register_pages(*next, pages,
			       pages < 3 ? TNR_REGISTRATION_PINNED :
					   TNR_REGISTRATION_BORROWED);
		time = tnr_now() - time;
		least = tnr_min(least, time);
	}
	return least;
}

static void many_in_linear_time(int pages)
{
	const int parts = pages < 3 ? 10 : 4;
	/* What grows down is not borrowed. */
	uint8_t *next =
		map_anonymous(parts * 500UL * pages,
			      MAP_PRIVATE | (pages < 3 ? MAP_GROWSDOWN : 0));
	uint64_t first = time_to_register(&next, pages), last = 0;

	for (int part = 1; part < parts; part++)
		last = time_to_register(&next, pages);
	case_note("%llu us each at first, %llu at last", first / TNR_US,
		  last / TNR_US);
	CHECK_THAT(last, <, 4 * first);
}

const struct test_case test_cases[] = {
	{ "borrow and give back", there_and_back, 0 },
	{ "borrow fresh memory", fresh_has_no_content, 0 },
	{ "borrow mappings with advice", flags_survive, 0 },
	{ "borrow locked memory", stays_locked, false },
	{ "borrow after mlockall", stays_locked, true },
	{ "borrow parts of a huge page", parts_of_a_huge_page, 0 },
	{ "borrow with no second copy", no_second_copy, 0 },
	{ "borrow under a writer", under_a_writer, 0 },
	{ "borrow under forks", under_forks, 0 },
	{ "borrow under a futex waiter", futex_across_both, 0 },
	{ "borrow many", many_in_linear_time, 4 },
	{ "borrow heap blocks with their neighbours", heap_goes_on, 0 },
	{ "pin edges that I/O holds", edges_stay_if_held, 0 },
	{ "pin many", many_in_linear_time, 1 },
	{ "pin what cannot be borrowed", pinned_instead, 0 },
	{ "pin when mappings run short", pinned_without_mappings, 0 },
	{ "loan is copied by fork", child_gets_a_copy, 0 },
	{ "loan goes back read-only", fork_after_read_only, 0 },
	{ "loan with MADV_DONTFORK", fork_follows_advice, MADV_DONTFORK },
	{ "loan with MADV_WIPEONFORK", fork_follows_advice, MADV_WIPEONFORK },
	{ "loan with MADV_DONTNEED", discarded_is_zero, MADV_DONTNEED },
	{ "loan with DONTNEED_LOCKED", discarded_is_zero, DONTNEED_LOCKED },
	{ "loan with discarded edges", edges_are_discarded, 0 },
	{ "loan is lost if destroyed", lost_without_giving_back, false },
	{ "loan is lost with the GPU", lost_without_giving_back, true },
	{ "loan is unmapped first", unmapped_first, 0 },
	{ "loan is known", known_inside, 0 },
	{ "loan is held by I/O", io_keeps_our_pages, 0 },
	{ "loan outlives its files", outlives_its_files, 0 },
	{}
};
