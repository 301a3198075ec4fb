// SPDX-License-Identifier: MIT
/* Private memory that the preload port borrows, under any guard. */
#include "tests/host/preload/pages.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define PAGES 16UL

static atomic_bool stop;

static uint8_t *map_numbered(uint64_t pages)
{
	uint8_t *bytes = map_anonymous(NULL, pages, MAP_PRIVATE);

	number_pages(bytes, pages, 100);
	return bytes;
}

static uint8_t *page_up(void *block)
{
	return (uint8_t *)block + -(uintptr_t)block % PAGE;
}

/* The line of smaps that starts so, for the area that has @address. */
static const char *area_line(const void *address, const char *field)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	unsigned long first, end;
	static char line[512];
	bool inside = false;

	while (fgets(line, sizeof(line), smaps)) {
		if (sscanf(line, "%lx-%lx ", &first, &end) == 2)
			inside = (uintptr_t)address - first < end - first;
		if (inside && !strncmp(line, field, strlen(field)))
			break;
	}
	fclose(smaps);
	return line;
}

static int count_areas(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	int count = 0, c;

	while ((c = getc(maps)) != EOF)
		count += c == '\n';
	fclose(maps);
	return count;
}

static void lends_inner_pages(int in_heap)
{
	uint8_t *bytes = in_heap ? page_up(malloc((PAGES + 1) * PAGE)) :
				   map_numbered(PAGES);
	struct order known;
	uint64_t memory;

	number_pages(bytes, PAGES, 100);
	CHECK(!madvise(bytes + 3 * PAGE, PAGE, MADV_DONTDUMP));
	memory = borrow(bytes, PAGES);
	for (uint64_t page = 0; page < PAGES; page++)
		CHECK_EQUAL(peek(memory, page), 100 + page);
	check_numbers(bytes, PAGES, 100);
	CHECK_EQUAL(new_faults(), PAGES - 2);

	known = register_pages(bytes, PAGES);
	CHECK(known.value == TNR_REGISTRATION_KNOWN && known.memory == memory);
	CHECK_EQUAL(register_pages(bytes + 2 * PAGE, PAGES - 2).first, 2);
	CHECK_EQUAL(try_register(bytes + PAGE, PAGES), -EBUSY);

	for (uint64_t page = 0; page < PAGES; page++)
		poke(memory, page, 200 + page);
	give_back(memory);
	check_numbers(bytes, PAGES, 200);
	CHECK(!madvise(bytes + PAGE, PAGE, MADV_DONTNEED));
	CHECK_EQUAL(*word(bytes, 1), 0);
}

static uint64_t borrow_bytes(uint8_t *start, size_t size)
{
	void (*name_bytes)(const void *, size_t) =
		dlsym(RTLD_DEFAULT, "puppet_name_bytes");
	const size_t before = (uintptr_t)start % PAGE;
	uint64_t memory;

	name_bytes(start, size);
	memory = borrow(start - before, ROUND_UP(before + size, PAGE) / PAGE);
	name_bytes(NULL, 0);
	return memory;
}

/* Bits 0 and 1 of @variant leave a byte out at each end, and the rest counts pages. */
static void lends_whole_pages(int variant)
{
	const uint64_t head = variant & 1, tail = variant >> 1 & 1,
		       pages = variant >> 2;
	uint8_t *bytes = map_numbered(pages);
	uint64_t memory =
		borrow_bytes(bytes + head, pages * PAGE - head - tail);
	pid_t child;

	check_numbers(bytes, pages, 100);
	CHECK_EQUAL(new_faults(), pages - head - tail);
	CHECK_EQUAL(register_pages(bytes, pages).memory, memory);
	CHECK(!madvise(bytes, pages * PAGE, MADV_DONTDUMP));
	for (uint64_t page = 0; page < pages; page++)
		poke(memory, page, 200 + page);

	child = fork();
	if (!child) {
		check_numbers(bytes, pages, 200);
		number_pages(bytes, pages, 300);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(status_of(child), 0);
	give_back(memory);
	check_numbers(bytes, pages, 200);
	CHECK(!madvise(bytes, pages * PAGE, MADV_DONTNEED));
	CHECK(!*word(bytes, 0) && !*word(bytes, pages - 1));
}

static uint64_t faults_in_loan(uint64_t memory, uint8_t *bytes)
{
	check_numbers(bytes, PAGES, 100);
	give_back(memory);
	return new_faults();
}

/* As when a checkpoint is restored, nobody names the bytes again. */
static void lends_whole_pages_again(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(PAGES);

	give_back(borrow_bytes(bytes, PAGES * PAGE));
	CHECK_EQUAL(faults_in_loan(borrow(bytes, PAGES), bytes), PAGES);
	CHECK_EQUAL(faults_in_loan(borrow(bytes, PAGES - 1), bytes), PAGES - 3);
	give_back(borrow_bytes(bytes + 1, PAGES * PAGE - 1));
	CHECK_EQUAL(faults_in_loan(borrow(bytes, PAGES), bytes), PAGES - 1);
	give_back(borrow_bytes(bytes + PAGE, PAGE));
	CHECK_EQUAL(faults_in_loan(borrow(bytes, PAGES), bytes), PAGES - 2);
}

static void frees_a_whole_block(int variant tnr_unused)
{
	uint8_t *block = aligned_alloc(PAGE, 2 * PAGE), *next;
	uint64_t memory = borrow_bytes(block, 2 * PAGE);

	free(block);
	TELL(ctl, DESTROY, memory);
	for (int i = 0; i < 16; i++) {
		next = aligned_alloc(PAGE, 2 * PAGE);
		number_pages(next, 2, i);
		check_numbers(next, 2, i);
	}
}

static void keeps_flags(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(PAGES);
	uint64_t memory;

	CHECK(!madvise(bytes + 2 * PAGE, PAGE, MADV_DONTDUMP));
	CHECK(!mlock(bytes + 3 * PAGE, PAGE));
	memory = borrow(bytes, PAGES);
	CHECK(!madvise(bytes + 5 * PAGE, PAGE, MADV_DONTFORK));
	CHECK(!mprotect(bytes + 7 * PAGE, PAGE, PROT_READ));
	give_back(memory);

	check_numbers(bytes, PAGES, 100);
	CHECK(strstr(area_line(bytes + 2 * PAGE, "VmFlags"), " dd"));
	CHECK(strstr(area_line(bytes + 3 * PAGE, "VmFlags"), " lo"));
	CHECK(strstr(area_line(bytes + 5 * PAGE, "VmFlags"), " dc"));
	CHECK(!strstr(area_line(bytes + 6 * PAGE, "VmFlags"), " d"));
	CHECK_EQUAL(touch(word(bytes, 7), true), SIGSEGV);
	CHECK_EQUAL(touch(word(bytes, 8), true), 0);
}

static void check_pinned(const void *bytes)
{
	CHECK_EQUAL(register_pages(bytes, 4).value, TNR_REGISTRATION_PINNED);
}

static void *pin_own_stack(void *argument tnr_unused)
{
	uint8_t frame[5 * PAGE] = { 0 };
	struct order order = register_pages(page_up(frame), 4);

	CHECK_EQUAL(order.value, TNR_REGISTRATION_PINNED);
	TELL(ctl, DESTROY, order.memory);
	return NULL;
}

static void *receive(void *bytes)
{
	CHECK_EQUAL(read(STDIN_FILENO, bytes, 4 * PAGE), 1);
	return NULL;
}

static void pins_the_rest(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(4);
	int file = memfd_create("data", 0), ends[2];
	pthread_t thread;

	pin_own_stack(NULL);
	CHECK(!pthread_create(&thread, NULL, pin_own_stack, NULL));
	pthread_join(thread, NULL);

	CHECK(!ftruncate(file, 4 * PAGE));
	check_pinned(map(NULL, 4, READ_WRITE, MAP_PRIVATE, file));

	/* A read that has begun may have pinned its pages. */
	CHECK(!pipe(ends) && !dup2(ends[0], STDIN_FILENO));
	CHECK(!pthread_create(&thread, NULL, receive, bytes));
	case_sleep(100);
	check_pinned(bytes);
	CHECK_EQUAL(write(ends[1], "", 1), 1);
	pthread_join(thread, NULL);
}

static void pins_when_out_of_areas(int variant tnr_unused)
{
	const uint64_t pages = 1 << 21;
	uint8_t *bytes = map_numbered(4), *other = map_numbered(4);
	uint8_t *spread =
		map(NULL, pages, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	uint64_t memory = borrow(other, 4), page = 1;

	while (page < pages && !mprotect(spread + page * PAGE, PAGE, PROT_READ))
		page += 2;
	if (page >= pages)
		return;
	check_pinned(bytes);
	give_back(memory);
	check_numbers(other, 4, 100);
	number_pages(other, 4, 200);
}

static void *count_up(void *bytes)
{
	uintptr_t count;

	for (count = 0; !stop; count++) {
		++*word(bytes, count % PAGES);
		if (count % 61 == 0)
			case_nap();
	}
	return (void *)count;
}

static void loses_no_store(int variant tnr_unused)
{
	uint8_t *bytes = map_anonymous(NULL, PAGES, MAP_PRIVATE);
	uint64_t total = 0;
	pthread_t writer;
	void *count;

	CHECK(!pthread_create(&writer, NULL, count_up, bytes));
	for (unsigned int i = 0; i < case_rounds(300); i++)
		give_back(borrow(bytes, PAGES));
	stop = true;
	pthread_join(writer, &count);
	for (uint64_t page = 0; page < PAGES; page++)
		total += *word(bytes, page);
	CHECK_EQUAL(total, (uintptr_t)count);
}

static void makes_no_second_copy(int variant tnr_unused)
{
	const uint64_t pages = 16384;
	uint8_t *bytes = map_numbered(pages);
	struct rusage usage;

	give_back(borrow(bytes, pages));
	check_numbers(bytes, pages, 100);
	getrusage(RUSAGE_SELF, &usage);
	CHECK_THAT(usage.ru_maxrss, <, pages * PAGE / 1024 * 5 / 4);
}

static void leaves_no_areas(int variant tnr_unused)
{
	static uint64_t memories[2000];
	uint8_t *bytes = map_numbered(4 * ARRAY_SIZE(memories));
	int before = count_areas(), file = memfd_create("data", 0);

	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		memories[i] = borrow(bytes + 4 * i * PAGE, 4);
	/* Before Linux 6.11, so many loans have areas told apart by probes. */
	CHECK(!ftruncate(file, 4 * PAGE));
	check_pinned(map(NULL, 4, READ_WRITE, MAP_PRIVATE, file));
	check_pinned(
		map(map_numbered(4) + PAGE, 1, READ_WRITE, MAP_SHARED, file) -
		PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		give_back(memories[i]);
	check_numbers(bytes, 4 * ARRAY_SIZE(memories), 100);
	CHECK_THAT(count_areas(), <, before + 10);
}

static void copies_for_a_child(int without_handlers)
{
	uint8_t *bytes = map_numbered(PAGES);
	uint64_t memory = borrow(bytes, PAGES);
	pid_t child;

	CHECK(!madvise(bytes + 10 * PAGE, PAGE, MADV_WIPEONFORK));
	CHECK(!madvise(bytes + 11 * PAGE, PAGE, MADV_DONTFORK));
	for (uint64_t base = 200; base <= 300; base += 100) {
		TELL(ctl, PROTECT, memory, 1, PAGES - 2,
		     .value = TNR_ACCESS_NONE);
		for (uint64_t page = 0; page < PAGES; page++)
			poke(memory, page, base + page);
		new_faults();
		child = without_handlers ? _Fork() : fork();
		if (!child) {
			check_numbers(bytes, 10, base);
			CHECK_EQUAL(*word(bytes, 10), 0);
			CHECK_EQUAL(touch(word(bytes, 11), false), SIGSEGV);
			number_pages(bytes, 10, 900);
			_exit(EXIT_SUCCESS);
		}
		/* Each page was asked for, since the GPU may have written it. */
		CHECK_THAT(new_faults(), >=, PAGES - 2);
		CHECK_EQUAL(status_of(child), 0);
		check_numbers(bytes, PAGES, base);
	}
}

static void *lend_often(void *bytes)
{
	while (!stop)
		give_back(borrow(bytes, PAGES));
	return NULL;
}

static void forks_at_any_time(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(PAGES);
	pthread_t lender;

	CHECK(!pthread_create(&lender, NULL, lend_often, bytes));
	for (unsigned int i = 0; i < case_rounds(200); i++) {
		pid_t child = fork();

		if (!child) {
			check_numbers(bytes, PAGES, 100);
			number_pages(bytes, PAGES, 900);
			_exit(EXIT_SUCCESS);
		}
		CHECK_EQUAL(status_of(child), 0);
	}
	stop = true;
	pthread_join(lender, NULL);
	check_numbers(bytes, PAGES, 100);
}

static void refuses_to_discard(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(PAGES);

	borrow(bytes, PAGES);
	CHECK_FAILS(madvise(bytes, PAGES * PAGE, MADV_DONTNEED), EINVAL);
	CHECK_FAILS(syscall(SYS_madvise, bytes + PAGE, PAGE, MADV_DONTNEED),
		    EINVAL);
	CHECK_FAILS(mremap(bytes + PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE),
		    EFAULT);
	check_numbers(bytes, PAGES, 100);
}

static void outlives_its_mapping(int variant tnr_unused)
{
	uint8_t *bytes = map_numbered(PAGES);
	uint64_t memory = borrow(bytes, PAGES);

	*word(map_anonymous(bytes + 2 * PAGE, 1, MAP_PRIVATE), 0) = 7;
	CHECK(!munmap(bytes + 4 * PAGE, (PAGES - 4) * PAGE));
	*word(map_anonymous(bytes + 5 * PAGE, 1, MAP_PRIVATE), 0) = 8;
	CHECK_EQUAL(peek(memory, PAGES - 1), 100 + PAGES - 1);
	give_back(memory);

	check_numbers(bytes, 2, 100);
	CHECK(*word(bytes, 2) == 7 && *word(bytes, 5) == 8);
	CHECK_EQUAL(*word(bytes, 3), 103);
	CHECK_FAILS(msync(bytes + 4 * PAGE, PAGE, MS_ASYNC), ENOMEM);
	CHECK_FAILS(msync(bytes + (PAGES - 1) * PAGE, PAGE, MS_ASYNC), ENOMEM);
}

static void stops_brk(int variant tnr_unused)
{
	uint8_t *bytes = (start(), page_up(sbrk((PAGES + 1) * PAGE)));
	uint64_t memory = borrow(bytes, PAGES);

	CHECK_FAILS(sbrk(-4 * (intptr_t)PAGE), ENOMEM);
	CHECK_FAILS(brk(bytes), ENOMEM);
	give_back(memory);
	CHECK(!brk(bytes));
}

static void is_lost_until_freed(int variant tnr_unused)
{
	void *block = malloc((PAGES + 1) * PAGE);
	uint8_t *volatile bytes = page_up(block);

	borrow(bytes, PAGES);
	TELL(ctl, FAIL_SESSION);
	ctl = open_ctl();
	CHECK_EQUAL(touch(word(bytes, 1), false), SIGBUS);
	free(block);
	CHECK_EQUAL(touch(word(bytes, 1), false), 0);
}

static uint8_t *used_last;

static __attribute__((destructor)) void use_at_exit(void)
{
	if (!used_last)
		return;
	check_numbers(used_last, PAGES, 100);
	free(used_last);
}

static void serves_destructors(int variant tnr_unused)
{
	used_last = aligned_alloc(PAGE, PAGES * PAGE);
	number_pages(used_last, PAGES, 100);
	borrow(used_last, PAGES);
}

static void serves_system_calls(int variant tnr_unused)
{
	size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);
	uint8_t *bytes = map_numbered(PAGES), *other = map_numbered(PAGES);
	struct iovec whole = { bytes, PAGES * PAGE },
		     far = { other, PAGES * PAGE };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &whole,
						.msg_iovlen = 1 } };
	struct region inner = { borrow(bytes, PAGES), PAGES - 1, bytes };
	FILE *file = tmpfile();
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	CHECK_EQUAL(fwrite(bytes, PAGE, PAGES, file), PAGES);
	protect(&inner, TNR_ACCESS_NONE);
	CHECK_EQUAL(sendmmsg(ends[0], &message, 1, 0), 1);
	protect(&inner, TNR_ACCESS_NONE);
	CHECK_EQUAL(getrandom(bytes, PAGES * PAGE, 0), PAGES * PAGE);
	protect(&inner, TNR_ACCESS_NONE);
	CHECK_EQUAL(recvmmsg(ends[1], &message, 1, 0, NULL), 1);
	check_numbers(bytes, PAGES, 100);

	number_pages(other, PAGES, 200);
	protect(&inner, TNR_ACCESS_NONE);
	CHECK_EQUAL(process_vm_readv(getpid(), &whole, 1, &far, 1, 0),
		    PAGES * PAGE);
	check_numbers(bytes, PAGES, 200);

	rewind(file);
	protect(&inner, TNR_ACCESS_NONE);
	CHECK_EQUAL(__fread_chk(bytes, PAGES * PAGE, PAGE, PAGES, file), PAGES);
	check_numbers(bytes, PAGES, 100);
}

const struct test_case test_cases[] = {
	{ "a mapping is borrowed", lends_inner_pages, false },
	{ "the heap is borrowed", lends_inner_pages, true },
	{ "whole pages are borrowed", lends_whole_pages, PAGES << 2 },
	{ "one whole page is borrowed", lends_whole_pages, 1 << 2 },
	{ "whole pages are borrowed again", lends_whole_pages_again, 0 },
	{ "a shared first page stays", lends_whole_pages, 2 << 2 | 1 },
	{ "a shared last page stays", lends_whole_pages, 2 << 2 | 2 },
	{ "a block that is lent whole can be freed", frees_a_whole_block, 0 },
	{ "a loan keeps flags", keeps_flags, 0 },
	{ "what cannot be borrowed is pinned", pins_the_rest, 0 },
	{ "a loan needs no spare areas", pins_when_out_of_areas, 0 },
	{ "a loan loses no store", loses_no_store, 0 },
	{ "a loan makes no second copy", makes_no_second_copy, 0 },
	{ "many loans leave no areas", leaves_no_areas, 0 },
	{ "fork copies a loan", copies_for_a_child, false },
	{ "_Fork copies a loan", copies_for_a_child, true },
	{ "fork races with loans", forks_at_any_time, 0 },
	{ "a loan cannot be discarded", refuses_to_discard, 0 },
	{ "a loan outlives its mapping", outlives_its_mapping, 0 },
	{ "brk stops at a loan", stops_brk, 0 },
	{ "a lost loan can be freed", is_lost_until_freed, 0 },
	{ "destructors use a loan", serves_destructors, 0 },
	{ "system calls use a loan", serves_system_calls, 0 },
	{ 0 },
};
