/* SPDX-License-Identifier: MIT */
/* Remapping and pinning in the module, against the puppet. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/guest/puppeteer.h"

static void expect_signal(int socket, void *address)
{
	peer_send(socket, signal_of_access(address, false));
}

static int signal_in_child(volatile void *address)
{
	struct peer child = peer_start(expect_signal, (void *)address);
	int number = peer_receive(child.socket);

	peer_join(&child);
	return number;
}

static void remap_fresh(int locks_future)
{
	volatile uint64_t *words = map_anonymous(512, MAP_SHARED);
	struct puppet_order remapped;

	CHECK(!madvise((void *)words, 512 * PAGE, MADV_DONTFORK));
	CHECK(!locks_future || !mlockall(MCL_FUTURE));
	remapped = register_pages(words, 512, TNR_REGISTRATION_REMAPPED);
	CHECK(!remapped.has_content);
	words[PAGE_WORDS] = 3;
	CHECK_EQUAL(REPORT.faults, 1);
	CHECK_EQUAL(peek(remapped.memory, PAGE), 3);
	CHECK_EQUAL(signal_in_child(words), SIGSEGV);

	CHECK(!madvise((void *)words, 512 * PAGE, MADV_DOFORK));
	CHECK_EQUAL(signal_in_child(words), 0);
	munmap((void *)words, 512 * PAGE);
	CHECK_EQUAL(REPORT.unmapped, 1);
}

static void remap_content(int variant tnr_unused)
{
	volatile uint64_t *words = map_anonymous(100, MAP_SHARED);
	struct puppet_order remapped;

	words[0] = 1;
	words[100 * PAGE_WORDS - 1] = 2;
	remapped = register_pages(words, 100, TNR_REGISTRATION_REMAPPED);
	CHECK(remapped.has_content);
	CHECK_EQUAL(peek(remapped.memory, 0), 1);
	CHECK_EQUAL(peek(remapped.memory, 100 * PAGE - 8), 2);
	CHECK_EQUAL(words[100 * PAGE_WORDS - 1], 2);
}

static atomic_bool stop;

static void *count_up(void *word)
{
	uintptr_t count;

	for (count = 0; !stop; count++)
		atomic_fetch_add((atomic_ulong *)word, 1);
	return (void *)count;
}

static void remap_under_a_writer(int variant tnr_unused)
{
	for (unsigned int round = 0; round < case_rounds(30); round++) {
		volatile uint64_t *words = map_anonymous(64, MAP_SHARED);
		struct puppet_order registered;
		pthread_t writer;
		void *count;

		memset((void *)words, 0, 64 * PAGE);
		stop = false;
		writer = thread_start(count_up, words);
		AWAIT(*words);
		registered = puppet_do(register_order(words, 64));
		stop = true;
		pthread_join(writer, &count);
		CHECK_EQUAL(peek(registered.memory, 0), (uintptr_t)count);
		munmap((void *)words, 64 * PAGE);
	}
}

static void check_pinned(volatile uint64_t *words, uint64_t pages)
{
	const uint64_t memory =
		register_pages(words, pages, TNR_REGISTRATION_PINNED).memory;

	words[pages * PAGE_WORDS - 1] = 1;
	CHECK_EQUAL(peek(memory, pages * PAGE - 8), 1);
	poke(memory, 0, 2);
	CHECK_EQUAL(words[0], 2);

	CHECK_EQUAL(try_register(words, pages), EBUSY);
	CHECK_EQUAL(try_register(words + PAGE_WORDS, 1), EBUSY);
	DO(.verb = PUPPET_DESTROY, .memory = memory);
	CHECK_EQUAL(words[0], 2);
	CHECK_EQUAL(try_register(words, pages), 0);
}

static void wait_for_parent(int socket, void *argument tnr_unused)
{
	peer_receive(socket);
}

static void pin_what_cannot_be_remapped(int variant tnr_unused)
{
	uint64_t *shared_with_child = map_anonymous(2, MAP_SHARED);
	struct peer child = peer_start(wait_for_parent, NULL);

	check_pinned(shared_with_child, 2);
	check_pinned(map_anonymous(1200, MAP_PRIVATE | MAP_GROWSDOWN), 1200);
	check_pinned(map_anonymous(3, MAP_SHARED), 2);
	peer_kill(&child);
}

static uint64_t *map_shm(const char *path, int protection)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);
	uint64_t *words;

	CHECK(!ftruncate(fd, 2 * PAGE));
	words = mmap(NULL, 2 * PAGE, protection, MAP_SHARED, fd, 0);
	CHECK(words != MAP_FAILED);
	close(fd);
	return words;
}

static void register_and_wait(int socket, void *address)
{
	peer_send(socket, try_register(address, 2));
	peer_receive(socket);
}

static void pin_by_two(int shareable)
{
	const char *path = shareable ? "/dev/shm/" PUPPET_SHAREABLE "1" :
				       "/dev/shm/other";
	uint64_t *words = map_shm(path, READ_WRITE);
	struct peer child = peer_start(register_and_wait, words);

	CHECK_EQUAL(peer_receive(child.socket), 0);
	CHECK_EQUAL(try_register(words, 2), shareable ? 0 : EBUSY);
	peer_kill(&child);
	CHECK_EQUAL(try_register(words, 2), 0);
	unlink(path);
}

static void pin_read_only(int variant tnr_unused)
{
	volatile uint64_t *writer = map_shm("/dev/shm/read-only", READ_WRITE);
	uint64_t *reader = map_shm("/dev/shm/read-only", PROT_READ);
	struct puppet_order order = register_order(reader, 2);
	uint64_t memory;

	unlink("/dev/shm/read-only");
	CHECK_EQUAL(try_register(reader, 2), EFAULT);
	order.value = true;
	memory = puppet_do(order).memory;
	writer[0] = 1;
	CHECK_EQUAL(peek(memory, 0), 1);

	poke(memory, 8, 2);
	CHECK(peek(memory, 0) == 1 && peek(memory, 8) == 2);
	DO(.verb = PUPPET_TRANSFER, .memory = memory, .first = 1, .count = 1,
	   .address = 0xff, .value = 4);
	CHECK(peek(memory, PAGE) == 4 && writer[PAGE_WORDS] == 0);
	DO(.verb = PUPPET_ON_LOSS, .memory = memory, .value = 3);
	TRY(.verb = PUPPET_FAIL);
	CHECK(writer[0] == 1 && writer[1] == 0);
}

static void known(int variant tnr_unused)
{
	struct region region = region_new(8);
	uint8_t *start = (uint8_t *)region.words;
	struct puppet_order found;
	struct peer child;

	CHECK(!madvise(start + 3 * PAGE, PAGE, MADV_DONTFORK));
	found = register_pages(start + 2 * PAGE, 4, TNR_REGISTRATION_KNOWN);
	CHECK(found.memory == region.memory && found.first == 2);

	child = peer_start(register_and_wait, start);
	CHECK_EQUAL(peer_receive(child.socket), EBUSY);
	peer_kill(&child);

	CHECK(mmap(start + 4 * PAGE, PAGE, READ_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0) != MAP_FAILED);
	CHECK_EQUAL(try_register(start + 3 * PAGE, 2), EBUSY);
	CHECK_EQUAL(try_register(start + 4 * PAGE, 2), EBUSY);
	munmap(start + 6 * PAGE, PAGE);
	CHECK_EQUAL(try_register(start + 5 * PAGE, 3), EFAULT);
}

const struct test_case test_cases[] = {
	{ "remap a fresh mapping", remap_fresh, false },
	{ "remap after mlockall", remap_fresh, true },
	{ "remap with its content", remap_content, 0 },
	{ "remap under a writer", remap_under_a_writer, 0 },
	{ "pin what cannot be remapped", pin_what_cannot_be_remapped, 0 },
	{ "pin a file only once", pin_by_two, false },
	{ "pin a shareable file twice", pin_by_two, true },
	{ "pin read-only, and never write", pin_read_only, 0 },
	{ "register known memory", known, 0 },
	{}
};
