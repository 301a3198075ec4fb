/* SPDX-License-Identifier: MIT */
/* Mappings, access and loss writes in the module, against the puppet. */
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "tests/guest/puppeteer.h"

#define CGROUP "/sys/fs/cgroup/application"
#define MEGABYTE_PAGES 256UL

static void access_levels(int variant tnr_unused)
{
	struct region region = region_new(4);
	volatile uint64_t *word = region.words + 2 * PAGE_WORDS;

	poke(region.memory, 2 * PAGE, 5);
	CHECK_EQUAL(*word, 5);
	CHECK_EQUAL(REPORT.faults, 1);
	CHECK(REPORT.fault_page == 2 && !REPORT.fault_write);

	*word = 6;
	CHECK_EQUAL(REPORT.faults, 2);
	CHECK(REPORT.fault_write);
	CHECK_EQUAL(peek(region.memory, 2 * PAGE), 6);

	CHECK(!protect(region.memory, 0, 4, TNR_ACCESS_READ));
	CHECK_EQUAL(*word, 6);
	CHECK_EQUAL(REPORT.faults, 2);
	*word = 7;
	CHECK_EQUAL(REPORT.faults, 3);

	protect(region.memory, 2, 1, TNR_ACCESS_NONE);
	CHECK_EQUAL(*word, 7);
	CHECK_EQUAL(REPORT.faults, 4);

	protect(region.memory, 2, 1, TNR_ACCESS_LOST);
	CHECK_EQUAL(signal_of_access(word, false), SIGBUS);
	CHECK_EQUAL(signal_of_access(region.words, true), 0);
}

static void mprotect_gives_no_access(int variant tnr_unused)
{
	struct region region = region_new(1);

	region.words[0] = 1;
	CHECK(!mprotect((void *)region.words, PAGE, PROT_READ));
	CHECK_EQUAL(signal_of_access(region.words, true), SIGSEGV);
	protect(region.memory, 0, 1, TNR_ACCESS_READ);
	CHECK_EQUAL(region.words[0], 1);
	CHECK(!mprotect((void *)region.words, PAGE, READ_WRITE));
	region.words[0] = 2;
	CHECK_EQUAL(REPORT.faults, 2);
}

static void armed_files(int variant tnr_unused)
{
	const uint64_t memory = DO(.verb = PUPPET_CREATE, .count = 4).memory;
	int writable = arm_new_file(memory, 1, 2, true);
	int read_only = arm_new_file(memory, 1, 1, false);
	uint64_t *doorbell, *reader;

	doorbell = mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_SHARED, writable, 0);
	reader = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, read_only, 0);
	CHECK(doorbell != MAP_FAILED && reader != MAP_FAILED);
	CHECK_EQUAL(signal_of_access(doorbell + PAGE_WORDS, false), 0);
	*doorbell = 9;
	CHECK_EQUAL(peek(memory, PAGE), 9);
	CHECK_EQUAL(*reader, 9);
	CHECK_EQUAL(signal_of_access(reader, true), SIGSEGV);
	CHECK_FAILS(mprotect(reader, PAGE, READ_WRITE), EACCES);

	close(read_only);
	munmap(reader, PAGE);
	munmap(doorbell, PAGE);
	close(writable);
	CHECK_EQUAL(REPORT.unmapped, 0);
	munmap(doorbell + PAGE_WORDS, PAGE);
	CHECK_EQUAL(REPORT.unmapped, 1);
}

static void lacks_mapping(int socket tnr_unused, void *address)
{
	CHECK_EQUAL(signal_of_access(address, false), SIGSEGV);
}

static void managed(int variant tnr_unused)
{
	int fd = open_node("nvidia-uvm");
	uint64_t *words = map_managed(fd, NULL, 2);
	struct peer child;

	CHECK(words != MAP_FAILED);
	words[PAGE_WORDS] = 3;
	CHECK_EQUAL(REPORT.mapped_address, (uintptr_t)words);
	CHECK_EQUAL(peek(REPORT.mapped_memory, PAGE), 3);
	child = peer_start(lacks_mapping, words);
	peer_join(&child);

	CHECK(map_managed(fd, words, 2) == words);
	CHECK_EQUAL(REPORT.unmapped_before_mapped, 1);
	CHECK_EQUAL(words[PAGE_WORDS], 0);
}

static void write_when_told(int socket, void *word)
{
	for (;;) {
		*(volatile uint64_t *)word = peer_receive(socket);
		peer_send(socket, 0);
	}
}

static void forked_child(int variant tnr_unused)
{
	struct region region = region_new(1);
	struct peer child;

	region.words[0] = 1;
	child = peer_start(write_when_told, (void *)region.words);
	protect(region.memory, 0, 1, TNR_ACCESS_READ);
	peer_send(child.socket, 2);
	peer_receive(child.socket);
	CHECK_EQUAL(REPORT.faults, 2);
	CHECK_EQUAL(region.words[0], 2);

	munmap((void *)region.words, PAGE);
	CHECK_EQUAL(REPORT.unmapped, 0);
	peer_kill(&child);
	CHECK_EQUAL(REPORT.unmapped, 1);
}

static long faults_of_sweep(const struct region *region, bool write)
{
	const long before = fault_count();

	for (uint64_t page = 0; page < region->pages; page++) {
		if (write)
			region->words[page * PAGE_WORDS] = 1;
		else
			(void)region->words[page * PAGE_WORDS];
	}
	return fault_count() - before;
}

static void fault_around(int variant tnr_unused)
{
	const uint64_t pages = 4096;
	struct region region = region_new(pages);
	struct puppet_order sum = { .verb = PUPPET_SUM,
				    .memory = region.memory,
				    .count = pages };

	protect(region.memory, 0, pages, TNR_ACCESS_WRITE);
	CHECK_THAT(faults_of_sweep(&region, true), <, 40);
	protect(region.memory, 0, pages, TNR_ACCESS_WRITE);
	CHECK_EQUAL(faults_of_sweep(&region, true), 0);
	protect(region.memory, 0, pages, TNR_ACCESS_READ);
	CHECK_THAT(faults_of_sweep(&region, false), <, 40);
	protect(region.memory, 0, pages, TNR_ACCESS_READ);
	CHECK_EQUAL(faults_of_sweep(&region, false), 0);
	protect(region.memory, 0, pages, TNR_ACCESS_WRITE);
	CHECK_THAT(faults_of_sweep(&region, true), <, 40);
	CHECK_EQUAL(puppet_do(sum).value, pages);
	CHECK_EQUAL(REPORT.faults, 0);

	/* It must not reach a page that lacks the access. */
	protect(region.memory, 0, pages, TNR_ACCESS_NONE);
	protect(region.memory, 0, pages, TNR_ACCESS_WRITE);
	protect(region.memory, 1000, 1, TNR_ACCESS_NONE);
	protect(region.memory, 2000, 1, TNR_ACCESS_READ);
	faults_of_sweep(&region, false);
	CHECK_EQUAL(REPORT.faults, 1);
	faults_of_sweep(&region, true);
	CHECK_EQUAL(REPORT.faults, 3);
}

static long free_megabytes(void)
{
	struct sysinfo info;

	sysinfo(&info);
	return info.freeram * info.mem_unit >> 20;
}

static void untouched_is_free(int variant tnr_unused)
{
	const long before = (region_new(1), free_megabytes());
	struct region region = region_new((8UL << 30) / PAGE);

	protect(region.memory, 0, region.pages, TNR_ACCESS_WRITE);
	for (uint64_t page = 0; page < region.pages; page += region.pages / 16)
		region.words[page * PAGE_WORDS] = 1;
	protect(region.memory, 0, region.pages, TNR_ACCESS_NONE);
	CHECK_THAT(before - free_megabytes(), <, 32);
}

static void system_calls(int variant tnr_unused)
{
	struct region region = region_new(2);
	uint64_t value = 0;
	const struct iovec local = { &value, 8 };
	const struct iovec remote = { (void *)region.words, 8 };
	int memory = open("/proc/self/mem", O_RDONLY);

	poke(region.memory, 0, 4);
	CHECK_EQUAL(pread(memory, &value, 8, (off_t)region.words), 8);
	CHECK_EQUAL(value++, 4);
	CHECK_EQUAL(process_vm_writev(getpid(), &local, 1, &remote, 1, 0), 8);
	CHECK(REPORT.faults == 2 && REPORT.fault_write);
	CHECK_EQUAL(peek(region.memory, 0), 5);
	CHECK_FAILS(syscall(SYS_futex, region.words + PAGE_WORDS, FUTEX_WAIT, 1,
			    NULL),
		    EAGAIN);

	protect(region.memory, 0, 1, TNR_ACCESS_LOST);
	CHECK_FAILS(process_vm_readv(getpid(), &local, 1, &remote, 1, 0),
		    EFAULT);
}

static void direct_io(int variant tnr_unused)
{
	struct region region = region_new(32);
	uint8_t *first = (uint8_t *)region.words, *second = first + 16 * PAGE;
	int fd = open(getenv("TNR_SCRATCH"), O_RDWR | O_TMPFILE | O_DIRECT,
		      0600);

	poke(region.memory, 15 * PAGE, 8);
	CHECK_EQUAL(pwrite(fd, first, 16 * PAGE, 0), 16 * PAGE);
	CHECK_EQUAL(pread(fd, second, 16 * PAGE, 0), 16 * PAGE);
	CHECK_EQUAL(peek(region.memory, 31 * PAGE), 8);
	CHECK_EQUAL(REPORT.faults, 32);
}

/* A pipe holds a spliced page as slow I/O would. */
static void io_in_flight(int variant tnr_unused)
{
	struct region region = region_new(2);
	const struct iovec vector = { (void *)region.words, 8 };
	uint64_t value;
	int ends[2];

	region.words[0] = region.words[PAGE_WORDS] = 1;
	CHECK(!pipe(ends));
	CHECK_EQUAL(vmsplice(ends[1], &vector, 1, 0), 8);
	CHECK(!protect(region.memory, 1, 1, TNR_ACCESS_READ));
	CHECK(protect(region.memory, 0, 2, TNR_ACCESS_READ));
	CHECK(protect(region.memory, 0, 2, TNR_ACCESS_NONE));
	CHECK_EQUAL(read(ends[0], &value, 8), 8);
	CHECK(!protect(region.memory, 0, 2, TNR_ACCESS_NONE));

	/* I/O that has never been able to write matters only to NONE. */
	CHECK_EQUAL(vmsplice(ends[1], &vector, 1, 0), 8);
	CHECK(!protect(region.memory, 0, 2, TNR_ACCESS_READ));
	CHECK(protect(region.memory, 0, 2, TNR_ACCESS_NONE));
	CHECK(protect(region.memory, 0, 1, TNR_ACCESS_NONE));
	CHECK(!protect(region.memory, 1, 1, TNR_ACCESS_NONE));
	CHECK_EQUAL(read(ends[0], &value, 8), 8);
	CHECK(!protect(region.memory, 0, 2, TNR_ACCESS_NONE));

	/* The page outlives its memory. */
	CHECK_EQUAL(vmsplice(ends[1], &vector, 1, 0), 8);
	munmap((void *)region.words, 2 * PAGE);
	CHECK_EQUAL(REPORT.unmapped, 1);
	CHECK_EQUAL(read(ends[0], &value, 8), 8);
	CHECK_EQUAL(value, 1);
}

static atomic_bool stop;

static void *count_up(void *word)
{
	uintptr_t count;

	for (count = 0; !stop; count++) {
		atomic_fetch_add((atomic_ulong *)word, 1);
		if (count % 64 == 0)
			sched_yield();
	}
	return (void *)count;
}

static void *read_on(void *word)
{
	while (!stop) {
		(void)*(volatile uint64_t *)word;
		sched_yield();
	}
	return NULL;
}

static void protect_stops_writers(int variant tnr_unused)
{
	struct region region = region_new(1);
	pthread_t threads[] = { thread_start(count_up, region.words),
				thread_start(count_up, region.words),
				thread_start(read_on, region.words) };
	struct puppet_order freeze = { .verb = PUPPET_FREEZE,
				       .memory = region.memory,
				       .count = 1 };
	uint64_t total = 0;
	void *count;

	for (unsigned int round = 0; round < case_rounds(400); round++) {
		freeze.value = round % 4 ? TNR_ACCESS_READ : TNR_ACCESS_NONE;
		CHECK(!puppet_do(freeze).value);
		case_dawdle(200);
	}
	stop = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &count);
		total += (uintptr_t)count;
	}
	CHECK_EQUAL(peek(region.memory, 0), total);
	CHECK_THAT(REPORT.faults, >, 20);
}

static void *expect_sigbus(void *word)
{
	CHECK_EQUAL(signal_of_access(word, true), SIGBUS);
	return NULL;
}

static void read_word(int socket tnr_unused, void *word)
{
	(void)*(volatile uint64_t *)word;
}

static void waiting_faults(int variant tnr_unused)
{
	struct region region = region_new(2);
	struct peer child;
	pthread_t writer;

	CHECK_EQUAL(region.words[0], 0);
	DO(.verb = PUPPET_IGNORE_FAULTS, .value = true);
	child = peer_start(read_word, (void *)(region.words + PAGE_WORDS));
	writer = thread_start(expect_sigbus, region.words);
	AWAIT(REPORT.faults == 3);
	peer_kill(&child);

	/* This would wait for ever if the writer held mmap_lock. */
	munmap(map_anonymous(1, MAP_PRIVATE), PAGE);
	DO(.verb = PUPPET_DESTROY, .memory = region.memory);
	pthread_join(writer, NULL);
}

static void *spin_until_set(void *word)
{
	while (!*(volatile uint64_t *)word)
		continue;
	return NULL;
}

/* The session's own process outlives the forwarder, so SIGKILL is for that. */
static void signal_forwarder(int signal_number)
{
	int pid = atoi(getenv("TNR_FORWARDER_PID"));
	char path[64];
	FILE *children;

	if (signal_number != SIGKILL) {
		kill(pid, signal_number);
		return;
	}
	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", pid, pid);
	children = fopen(path, "r");
	CHECK(children);
	while (fscanf(children, "%d", &pid) == 1)
		kill(pid, SIGKILL);
	fclose(children);
}

/* @signal_number goes to the forwarder. Without one, the core fails. */
static void loss_writes(int signal_number)
{
	struct region flags = region_new(2), data = region_new(1);
	volatile uint64_t *word = flags.words + PAGE_WORDS - 1;
	pthread_t spinner = thread_start(spin_until_set, word);

	data.words[0] = 1;
	for (uint64_t value = 1; value <= 2; value++)
		DO(.verb = PUPPET_ON_LOSS, .memory = flags.memory,
		   .address = PAGE - 8, .value = value);
	if (signal_number)
		signal_forwarder(signal_number);
	else
		TRY(.verb = PUPPET_FAIL);
	pthread_join(spinner, NULL);

	/* Time for the forwarder to destroy the memory, which changes nothing. */
	case_sleep(300);
	CHECK(word[0] == 2 && word[1] == 2);
	CHECK_EQUAL(signal_of_access(flags.words, true), 0);
	CHECK_EQUAL(signal_of_access(data.words, false), SIGBUS);
	CHECK_EQUAL(TRY(.verb = PUPPET_REPORT), EIO);
}

static void join_cgroup(const char *procs)
{
	int fd = open(procs, O_WRONLY);

	CHECK_EQUAL(write(fd, "0", 1), 1);
	close(fd);
}

/*
 * A session stays with the cgroup that it started in. This process leaves, so
 * that all that is charged there is the session's, and no OOM kill can happen.
 */
static void start_session_in_cgroup(void)
{
	join_cgroup(CGROUP "/cgroup.procs");
	DO(.verb = PUPPET_REPORT);
	join_cgroup(CGROUP "/../cgroup.procs");
}

static long cgroup_megabytes(void)
{
	FILE *file = fopen(CGROUP "/memory.current", "r");
	long bytes;

	CHECK(file && fscanf(file, "%ld", &bytes) == 1);
	fclose(file);
	return bytes >> 20;
}

/* Only the forwarder's view touches the pages. Its cgroup allows 64 MiB. */
static void charged_to_application(int variant tnr_unused)
{
	struct region region;

	start_session_in_cgroup();
	region = region_new(128 * MEGABYTE_PAGES);
	DO(.verb = PUPPET_SUM, .memory = region.memory,
	   .count = 32 * MEGABYTE_PAGES);
	CHECK_THAT(cgroup_megabytes(), >=, 32);
	CHECK_EQUAL(TRY(.verb = PUPPET_SUM, .memory = region.memory,
			.count = region.pages),
		    EIO);

	munmap((void *)region.words, region.pages * PAGE);
	AWAIT(cgroup_megabytes() < 4);
}

const struct test_case test_cases[] = {
	{ "memory access levels", access_levels, 0 },
	{ "memory gains no access by mprotect", mprotect_gives_no_access, 0 },
	{ "memory of armed files", armed_files, 0 },
	{ "memory of UVM", managed, 0 },
	{ "memory in a forked child", forked_child, 0 },
	{ "memory is mapped ahead", fault_around, 0 },
	{ "memory is free until touched", untouched_is_free, 0 },
	{ "memory in system calls", system_calls, 0 },
	{ "memory in direct I/O", direct_io, 0 },
	{ "memory tells of I/O in flight", io_in_flight, 0 },
	{ "memory is still once protected", protect_stops_writers, 0 },
	{ "memory faults wait killably, unlocked", waiting_faults, 0 },
	{ "memory gets its loss write on failure", loss_writes, 0 },
	/* The script prepares for each of these. */
	{ "loss write on SIGINT", loss_writes, SIGINT },
	{ "loss write on SIGKILL", loss_writes, SIGKILL },
	{ "cgroup of the application pays", charged_to_application, 0 },
	{}
};
