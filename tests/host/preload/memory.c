// SPDX-License-Identifier: MIT
/* Memory of the preload port, under whichever guard TNR_FAULTS selects. */
#include "tests/host/preload/pages.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum {
	BEFORE,
	AFTER
};
enum {
	BY_MUNMAP,
	BY_MAP_FIXED
};

static void enforces_access(int variant tnr_unused)
{
	struct region region = create(1000);

	poke(region.memory, 5, 55);
	CHECK_EQUAL(*word(region.bytes, 5), 55);
	CHECK_EQUAL(new_faults(), 1);
	*word(region.bytes, 5) = 56;
	*word(region.bytes, 7) = 77;
	CHECK_EQUAL(*word(region.bytes, 6), 0);
	CHECK_EQUAL(new_faults(), 3);

	protect(&region, TNR_ACCESS_READ);
	for (uint64_t page = 0; page < region.pages; page++)
		(void)*word(region.bytes, page);
	CHECK_EQUAL(new_faults(), 0);
	*word(region.bytes, 5) = 57;
	*word(region.bytes, 999) = 9;
	CHECK_EQUAL(new_faults(), 2);

	protect(&region, TNR_ACCESS_WRITE);
	memset(region.bytes, 1, region.pages * PAGE);
	CHECK_EQUAL(new_faults(), 0);

	protect(&region, TNR_ACCESS_NONE);
	CHECK_EQUAL(region.bytes[500 * PAGE], 1);
	CHECK_EQUAL(new_faults(), 1);

	protect(&region, TNR_ACCESS_LOST);
	CHECK_EQUAL(touch(word(region.bytes, 500), false), SIGBUS);
	CHECK_EQUAL(TRY(ctl, INCREMENT, .address = (uintptr_t)region.bytes,
			.count = 1),
		    -EFAULT);
}

static atomic_bool stop;

static void *count_up(void *target)
{
	while (!stop)
		++*(volatile uint64_t *)target;
	return NULL;
}

/* A page that changes must have faulted since its access was lowered. */
static void loses_no_write(int variant tnr_unused)
{
	struct region region = create(1);
	pthread_t writer;

	CHECK(!pthread_create(&writer, NULL, count_up, region.bytes));
	for (unsigned int i = 0; i < case_rounds(300); i++) {
		uint64_t first, second;

		new_faults();
		protect(&region, i % 2 ? TNR_ACCESS_READ : TNR_ACCESS_NONE);
		first = peek(region.memory, 0);
		second = peek(region.memory, 0);
		CHECK(first == second || new_faults());
	}
	stop = true;
	pthread_join(writer, NULL);
}

static void maps_armed_files(int variant tnr_unused)
{
	int fd = (start(), open_ctl()), read_only = open_ctl();
	uint8_t *first, *second = map_anonymous(NULL, 4, MAP_PRIVATE);

	CHECK_FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0), EINVAL);
	TELL(fd, CREATE, .count = 4, .value = true);
	CHECK_FAILS(mmap(NULL, 5 * PAGE, PROT_READ, MAP_SHARED, fd, 0), EINVAL);
	CHECK_FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, PAGE), EINVAL);

	first = map(NULL, 4, PROT_WRITE, MAP_SHARED, fd);
	*word(first, 3) = 33;
	CHECK(map(second, 4, READ_WRITE, MAP_SHARED, fd) == second);
	CHECK_EQUAL(*word(second, 3), 33);
	close(fd);

	munmap(first, 4 * PAGE);
	map_anonymous(second + PAGE, 1, MAP_PRIVATE);
	munmap(second, PAGE);
	CHECK_EQUAL(*word(second, 3), 33);
	CHECK_EQUAL(counter(ctl, UNMAPS), 0);
	syscall(SYS_munmap, second + 2 * PAGE, 2 * PAGE);
	CHECK_EQUAL(counter(ctl, UNMAPS), 1);
	CHECK_EQUAL(touch(word(second, 1), true), 0);

	TELL(read_only, CREATE, .count = 1);
	first = map(NULL, 1, READ_WRITE, MAP_SHARED, read_only);
	CHECK_EQUAL(touch(word(first, 0), false), 0);
	CHECK_EQUAL(touch(word(first, 0), true), SIGSEGV);
	CHECK_FAILS(mprotect(first, PAGE, READ_WRITE), EACCES);
}

static void maps_uvm(int variant tnr_unused)
{
	uint8_t *at = map_anonymous(NULL, 2, MAP_PRIVATE);
	int uvm = open("/dev/nvidia-uvm", O_RDWR);
	int flags = MAP_SHARED | MAP_FIXED;

	CHECK_FAILS(mmap(at, PAGE, READ_WRITE, flags, uvm, 0), EINVAL);
	for (int i = 0; i < 3; i++) {
		CHECK(mmap(at, 2 * PAGE, READ_WRITE, flags, uvm, (off_t)at) ==
		      at);
		CHECK_EQUAL(counter(ctl, LAST_MAPPED), (uintptr_t)at);
		CHECK_EQUAL(counter(ctl, UNMAPS), i);
		CHECK_EQUAL((*word(at, 1))++, 0);
	}
}

static void honours_mprotect(int variant tnr_unused)
{
	struct region region = create(4);

	protect(&region, TNR_ACCESS_WRITE);
	CHECK(!mprotect(region.bytes + PAGE, PAGE, PROT_NONE));
	CHECK_EQUAL(touch(word(region.bytes, 1), false), SIGSEGV);
	protect(&region, TNR_ACCESS_READ);
	CHECK_EQUAL(touch(word(region.bytes, 1), false), SIGSEGV);
	CHECK(!mprotect(region.bytes, 4 * PAGE, READ_WRITE));
	CHECK_EQUAL(*word(region.bytes, 1), 0);
	CHECK_EQUAL(new_faults(), 0);
	*word(region.bytes, 1) = 1;
	CHECK_EQUAL(new_faults(), 1);

	/* This splits the kernel's mapping without our knowing. */
	CHECK(!madvise(region.bytes + 3 * PAGE, PAGE, MADV_RANDOM));
	protect(&region, TNR_ACCESS_NONE);
	protect(&region, TNR_ACCESS_WRITE);
	memset(region.bytes, 1, 4 * PAGE);
	CHECK_EQUAL(new_faults(), 0);
}

static void costs_little_untouched(int variant tnr_unused)
{
	const struct rlimit few_files = { 64, 64 };
	struct region huge = create(1 << 21);
	struct rusage usage;

	protect(&huge, TNR_ACCESS_READ);
	CHECK_EQUAL(*word(huge.bytes, 1 << 20), 0);
	CHECK_EQUAL(new_faults(), 0);
	CHECK_EQUAL(register_pages(map_anonymous(NULL, 1 << 21,
						 MAP_SHARED | MAP_NORESERVE),
				   1 << 21)
			    .value,
		    TNR_REGISTRATION_REMAPPED);

	CHECK(!setrlimit(RLIMIT_NOFILE, &few_files));
	for (int i = 0; i < 3000; i++)
		create(1);
	getrusage(RUSAGE_SELF, &usage);
	CHECK_THAT(usage.ru_maxrss, <, 32 * 1024);
}

/* More runs than the kernel allows mappings by default. */
static void takes_scattered_access(int variant tnr_unused)
{
	struct region region = create(70000);

	for (uint64_t page = 0; page < region.pages; page += 2)
		(void)*word(region.bytes, page);
	new_faults();
	CHECK_EQUAL(*word(region.bytes, 0), 0);
	CHECK_EQUAL(new_faults(), 0);
}

static void hides_from_a_child(int variant tnr_unused)
{
	struct region region = create(1);
	pid_t child;

	*region.bytes = 1;
	CHECK(!madvise(region.bytes, PAGE, MADV_DOFORK));
	child = fork();
	if (!child) {
		ctl = -1;
		*create(1).bytes = 2;
		CHECK_EQUAL(touch(word(region.bytes, 0), false), SIGSEGV);
		exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(status_of(child), 0);
	CHECK_EQUAL(*region.bytes, 1);
}

static void serves_system_calls(int variant tnr_unused)
{
	struct region from = create(4), to = create(4);
	struct iovec parts[] = { { to.bytes, 8 }, { to.bytes + PAGE, 8 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	FILE *file = tmpfile();
	int ends[2];

	poke(from.memory, 0, 10);
	poke(from.memory, 3, 13);
	CHECK_EQUAL(fwrite(from.bytes, PAGE, 4, file), 4);
	rewind(file);
	CHECK_EQUAL(fread(to.bytes, PAGE, 4, file), 4);
	CHECK_EQUAL(peek(to.memory, 3), 13);

	protect(&to, TNR_ACCESS_READ);
	new_faults();
	CHECK_EQUAL(pread(fileno(file), to.bytes, 4 * PAGE, 3 * PAGE), PAGE);
	CHECK_EQUAL(peek(to.memory, 0), 13);
	CHECK_EQUAL(new_faults(), 1);

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	protect(&from, TNR_ACCESS_NONE);
	protect(&to, TNR_ACCESS_NONE);
	CHECK_EQUAL(write(ends[0], from.bytes + 3 * PAGE, 8), 8);
	CHECK_EQUAL(send(ends[0], from.bytes, 8, 0), 8);
	CHECK_EQUAL(recvmsg(ends[1], &message, 0), 16);
	CHECK_EQUAL(peek(to.memory, 1), 10);

	protect(&to, TNR_ACCESS_NONE);
	CHECK_EQUAL(writev(ends[0], parts, 2), 16);
	TELL(ctl, INCREMENT, .address = (uintptr_t)to.bytes + PAGE, .count = 1);
	CHECK_EQUAL(peek(to.memory, 1), 11);

	protect(&to, TNR_ACCESS_LOST);
	CHECK_FAILS(read(ends[1], to.bytes, 8), EFAULT);
}

/* The read blocks while it has the buffer, as DMA from a slow disk would. */
static void *read_directly(void *bytes)
{
	CHECK_EQUAL(read(STDIN_FILENO, bytes, PAGE), 8);
	return NULL;
}

static void bounces_direct_reads(int variant tnr_unused)
{
	struct region region = create(1);
	uint64_t value = 42;
	pthread_t reader;
	int ends[2];

	CHECK(!pipe(ends) && !fcntl(ends[0], F_SETFL, O_DIRECT));
	dup2(ends[0], STDIN_FILENO);
	protect(&region, TNR_ACCESS_WRITE);
	CHECK(!pthread_create(&reader, NULL, read_directly, region.bytes));
	CHECK(!protect(&region, TNR_ACCESS_READ));
	CHECK_EQUAL(write(ends[1], &value, 8), 8);
	pthread_join(reader, NULL);
	CHECK_EQUAL(new_faults(), 1);
	CHECK_EQUAL(peek(region.memory, 0), value);
}

static void *write_with_signals_blocked(void *bytes)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	*word(bytes, 1) = 1;
	return NULL;
}

static int reset_handler(void *argument tnr_unused)
{
	return signal(SIGSEGV, SIG_DFL) != jump_out;
}

/* As Python's subprocess does, between vfork() and exec(). */
static void reset_handler_in_child(void)
{
	uint8_t *stack = map_anonymous(NULL, 16, MAP_PRIVATE);

	CHECK_EQUAL(status_of(clone(reset_handler, stack + 16 * PAGE,
				    CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)),
		    0);
}

static void shares_sigsegv(int when)
{
	struct region region;
	struct sigaction seen;
	pthread_t thread;

	if (when == BEFORE)
		signal(SIGSEGV, jump_out);
	region = create(2);
	if (when == AFTER)
		CHECK(signal(SIGSEGV, jump_out) == SIG_DFL);
	CHECK(!sigaction(SIGSEGV, NULL, &seen) && seen.sa_handler == jump_out);

	reset_handler_in_child();

	if (sigsetjmp(escape, true))
		FAIL("our fault reached the application's handler");
	*word(region.bytes, 0) = 1;
	pthread_create(&thread, NULL, write_with_signals_blocked, region.bytes);
	pthread_join(thread, NULL);

	if (sigsetjmp(escape, true))
		return;
	*word(map(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1), 0) = 1;
	FAIL("the application's own fault was swallowed");
}

static void dies_of_a_real_fault(int variant tnr_unused)
{
	const struct rlimit no_core = { 0, 0 };
	pid_t child = fork();

	if (!child) {
		setrlimit(RLIMIT_CORE, &no_core);
		create(1);
		*word(map(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1),
		      0) = 1;
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(WTERMSIG(status_of(child)), SIGSEGV);
}

static void remaps_only_whole_mappings(int variant tnr_unused)
{
	uint8_t *bytes = map_anonymous(NULL, 4, MAP_SHARED);
	struct order first, again;

	CHECK_EQUAL(register_pages(bytes, 4).value, TNR_REGISTRATION_REMAPPED);
	munmap(bytes, 4 * PAGE);
	CHECK_EQUAL(counter(ctl, UNMAPS), 1);

	bytes = map_anonymous(NULL, 4, MAP_SHARED);
	*word(bytes, 2) = 22;
	first = register_pages(bytes, 4);
	CHECK_EQUAL(first.value, TNR_REGISTRATION_REMAPPED | HAS_CONTENT);
	CHECK_EQUAL(peek(first.memory, 2), 22);
	CHECK_EQUAL(*word(bytes, 2), 22);
	CHECK_EQUAL(new_faults(), 1);

	again = register_pages(bytes + PAGE, 2);
	CHECK_EQUAL(again.value, TNR_REGISTRATION_KNOWN);
	CHECK(again.memory == first.memory && again.first == 1);
	CHECK_EQUAL(try_register(bytes + PAGE, 4), -EBUSY);

	CHECK_EQUAL(register_pages(map_anonymous(NULL, 4, MAP_SHARED), 3).value,
		    TNR_REGISTRATION_PINNED);
	CHECK_EQUAL(
		register_pages(map_anonymous(NULL, 4, MAP_PRIVATE), 2).value,
		TNR_REGISTRATION_PINNED);
	bytes = map_anonymous(NULL, 4, MAP_SHARED);
	if (!fork())
		_exit(EXIT_SUCCESS);
	CHECK_EQUAL(register_pages(bytes, 4).value, TNR_REGISTRATION_PINNED);
	CHECK_EQUAL(try_register(bytes + PAGE, 1), -EBUSY);

	bytes = map_anonymous(NULL, 3, MAP_PRIVATE);
	mprotect(bytes, PAGE, PROT_READ);
	munmap(bytes + 2 * PAGE, PAGE);
	CHECK_EQUAL(try_register(bytes, 2), -EFAULT);
	CHECK_EQUAL(try_register(bytes + PAGE, 2), -EFAULT);
}

static void keeps_a_shared_pin(int variant tnr_unused)
{
	uint8_t *bytes = map_anonymous(NULL, 4, MAP_SHARED);
	uint64_t memory;

	map_anonymous(bytes + PAGE, 1, MAP_SHARED);
	memory = register_pages(bytes, 4).memory;
	*word(bytes, 1) = 11;
	*word(bytes, 3) = 33;

	map_anonymous(bytes + PAGE, 3, MAP_PRIVATE);
	poke(memory, 0, 1);
	poke(memory, 2, 22);
	CHECK(*word(bytes, 0) == 1 && *word(bytes, 2) == 0);
	CHECK(peek(memory, 1) == 11 && peek(memory, 3) == 33);
	register_pages(bytes + PAGE, 3);
}

static void keeps_a_private_pin(int variant tnr_unused)
{
	uint8_t *bytes = map_anonymous(NULL, 4, MAP_PRIVATE);
	uint64_t memory = register_pages(bytes, 2).memory;

	CHECK(!mprotect(bytes, 4 * PAGE, PROT_NONE));
	poke(memory, 1, 11);
	CHECK_FAILS(mmap(bytes, PAGE, READ_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		    EBUSY);
	CHECK(!munmap(bytes + PAGE, 3 * PAGE));
	CHECK_FAILS(msync(bytes + 3 * PAGE, PAGE, MS_ASYNC), ENOMEM);
	CHECK_EQUAL(peek(memory, 1), 11);

	TELL(ctl, DESTROY, memory);
	CHECK_FAILS(msync(bytes + PAGE, PAGE, MS_ASYNC), ENOMEM);
	CHECK_EQUAL(touch(word(bytes, 0), true), 0);
}

static void keeps_a_pin_that_is_freed(int variant tnr_unused)
{
	uint8_t *block = aligned_alloc(PAGE, 1 << 20);
	unsigned char resident;
	volatile uintptr_t address = (uintptr_t)block;
	uint64_t memory = (start(), register_pages(block, 256).memory);

	*word(block, 9) = 99;
	block = realloc(block, 1 << 24);
	CHECK_EQUAL(*word(block, 9), 99);
	free(block);
	CHECK_EQUAL(peek(memory, 9), 99);
	TELL(ctl, DESTROY, memory);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): only the address is used. */
	CHECK_FAILS(mincore((void *)address, PAGE, &resident), ENOMEM);
}

static void pins_a_file_once(int shareable)
{
	int file = memfd_create(shareable ? "shareable-1" : "data", 0);
	int busy = shareable ? 0 : -EBUSY;
	uint8_t *bytes, *alias;
	uint64_t memory;
	pid_t child;

	start();
	CHECK(!ftruncate(file, 4 * PAGE));
	bytes = map(NULL, 5, READ_WRITE, MAP_SHARED, file);
	alias = map(NULL, 4, READ_WRITE, MAP_SHARED, file);
	CHECK_EQUAL(try_register(bytes, 5), -EFAULT);
	memory = register_pages(bytes, 2).memory;

	child = fork();
	if (!child) {
		CHECK_EQUAL(try_register(bytes + PAGE, 1), busy);
		register_pages(bytes + 2 * PAGE, 2);
		exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(status_of(child), 0);
	CHECK_EQUAL(try_register(alias, 1), busy);
	TELL(ctl, DESTROY, memory);
	register_pages(alias + PAGE, 1);
}

static void *check_thread(void *argument tnr_unused)
{
	CHECK_EQUAL(counter(ctl, LAST_THREAD), gettid());
	return NULL;
}

static void names_the_thread(int variant tnr_unused)
{
	pthread_t thread;

	start();
	check_thread(NULL);
	CHECK(!pthread_create(&thread, NULL, check_thread, NULL));
	pthread_join(thread, NULL);
}

static void stores_loss_writes(int variant tnr_unused)
{
	struct region survivor = create(2), other = create(1);

	TELL(ctl, ON_LOSS, survivor.memory, 1, .value = 1);
	TELL(ctl, ON_LOSS, survivor.memory, 1, .value = 79);
	*other.bytes = 1;
	TELL(ctl, FAIL_SESSION);
	while (!*word(survivor.bytes, 1))
		continue;
	CHECK_EQUAL(*word(survivor.bytes, 1), 79);
	CHECK_EQUAL(touch(word(other.bytes, 0), false), SIGBUS);

	ctl = open_ctl();
	CHECK_EQUAL(touch(word(survivor.bytes, 0), true), 0);
	CHECK(!munmap(other.bytes, PAGE));
	*create(1).bytes = 1;
}

const struct test_case test_cases[] = {
	{ "access is enforced", enforces_access, 0 },
	{ "no write gets past lowered access", loses_no_write, 0 },
	{ "armed files are mapped", maps_armed_files, 0 },
	{ "UVM is mapped at its offset", maps_uvm, 0 },
	{ "mprotect is honoured", honours_mprotect, 0 },
	{ "untouched memory costs little", costs_little_untouched, 0 },
	{ "scattered access works", takes_scattered_access, 0 },
	{ "a child gets a signal", hides_from_a_child, 0 },
	{ "system calls use our memory", serves_system_calls, 0 },
	{ "a direct read is not lost", bounces_direct_reads, 0 },
	{ "an earlier SIGSEGV handler works", shares_sigsegv, BEFORE },
	{ "a later SIGSEGV handler works", shares_sigsegv, AFTER },
	{ "a real fault still kills", dies_of_a_real_fault, 0 },
	{ "only whole mappings are remapped", remaps_only_whole_mappings, 0 },
	{ "a pin outlives munmap", keeps_a_private_pin, 0 },
	{ "a pin outlives mmap", keeps_a_shared_pin, 0 },
	{ "a pin outlives its heap block", keeps_a_pin_that_is_freed, 0 },
	{ "a shared file is pinned once", pins_a_file_once, false },
	{ "a shareable one many times", pins_a_file_once, true },
	{ "a call names its thread", names_the_thread, 0 },
	{ "loss writes are stored", stores_loss_writes, 0 },
	{ 0 },
};
