/* SPDX-License-Identifier: MIT */
/* transfer() in the module, against the puppet. */
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guest/puppeteer.h"

#define WHOLE_WORD 0xff

enum layout {
	FEW,
	MANY,
	EDGES,
	FILE_PAGES,
	MIXED
};

struct target {
	struct puppet_order order;
	/* The first word of the first page that is transferred, and of the last. */
	volatile uint64_t *first, *last;
};

static atomic_bool stop;

static void map_file_at(void *address, uint64_t pages)
{
	int fd = memfd_create("transfer", 0);

	CHECK(!ftruncate(fd, pages * PAGE));
	CHECK(mmap(address, pages * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED,
		   fd, 0) == address);
	close(fd);
}

static struct target target_new(enum layout layout)
{
	const uint64_t pages = layout == MANY ? 600 : 64;
	/* What grows down is not borrowed. */
	uint64_t *words = map_anonymous(
		pages, MAP_PRIVATE | (layout == EDGES ? 0 : MAP_GROWSDOWN));
	struct target target = {
		.order = { .verb = PUPPET_TRANSFER,
			   .count = layout == EDGES ? 2 : pages,
			   .size = layout == EDGES ? pages - 1 : 1 },
		.first = words,
		.last = words + (pages - 1) * PAGE_WORDS,
	};

	/* Nor are edges, if one is of a file, as where static data begins. */
	if (layout == EDGES)
		map_file_at(words, 1);
	if (layout == FILE_PAGES || layout == MIXED)
		map_file_at(words, layout == MIXED ? pages / 2 : pages);
	target.order.memory = register_pages(words, pages,
					     layout == EDGES ?
						     TNR_REGISTRATION_BORROWED :
						     TNR_REGISTRATION_PINNED)
				      .memory;
	return target;
}

static void store(const struct target *target, uint64_t value, uint8_t mask)
{
	struct puppet_order order = target->order;

	order.value = value;
	order.address = mask;
	puppet_do(order);
}

static void *watch(void *argument)
{
	const struct target *target = argument;

	while (!stop) {
		const uint64_t first = *target->first, last = *target->last;

		CHECK_THAT(last, >=, first);
		CHECK_THAT(*target->first, >=, last);
	}
	return NULL;
}

static void store_rounds(const struct target *target, unsigned int rounds)
{
	for (uint64_t value = 1; value <= case_rounds(rounds); value++) {
		store(target, value, WHOLE_WORD);
		CHECK(*target->first == value && *target->last == value);
	}
	stop = true;
}

static void stores_at_once(int layout)
{
	struct target target = target_new(layout);
	pthread_t watcher = thread_start(watch, &target);

	store_rounds(&target, 40);
	pthread_join(watcher, NULL);
}

static void watch_as_peer(int socket, void *target)
{
	peer_send(socket, 0);
	watch(target);
}

static void another_process_too(int variant tnr_unused)
{
	struct target target = target_new(FILE_PAGES);
	struct peer watcher = peer_start(watch_as_peer, &target);
	char none;

	peer_receive(watcher.socket);
	store_rounds(&target, 40);
	/* It would have closed its end by failing. */
	CHECK_FAILS(recv(watcher.socket, &none, 1, MSG_DONTWAIT), EAGAIN);
	peer_kill(&watcher);
}

static void *watch_through_pipe(void *argument)
{
	const struct target *target = argument;
	const struct iovec words[] = { { (void *)target->first, 8 },
				       { (void *)target->last, 8 } };
	uint64_t seen[2];
	int ends[2];

	CHECK(!pipe(ends));
	while (!stop) {
		CHECK_EQUAL(writev(ends[1], words, 2), sizeof(seen));
		CHECK_EQUAL(read(ends[0], seen, sizeof(seen)), sizeof(seen));
		CHECK_THAT(seen[1], >=, seen[0]);
	}
	return NULL;
}

/* This call fails with EINTR after anything like a signal. */
static void *sleep_in_epoll(void *argument tnr_unused)
{
	struct epoll_event event;
	int fd = epoll_create1(0);

	while (!stop)
		CHECK_EQUAL(epoll_wait(fd, &event, 1, 200), 0);
	return NULL;
}

static void system_calls_go_on(int layout)
{
	struct target target = target_new(layout);
	pthread_t watcher = thread_start(watch_through_pipe, &target);
	pthread_t sleeper = thread_start(sleep_in_epoll, NULL);

	store_rounds(&target, 20);
	pthread_join(watcher, NULL);
	pthread_join(sleeper, NULL);
}

static void *count_in_both(void *argument)
{
	const struct target *target = argument;

	for (uint64_t count = 1; !stop; count++) {
		*target->first = count;
		*target->last = count;
	}
	return NULL;
}

static void copies_at_once(int layout)
{
	struct target target = target_new(layout);
	pthread_t writer;

	*target.first = 7;
	CHECK_EQUAL(puppet_do(target.order).value, 7);
	*target.first = 0;
	writer = thread_start(count_in_both, &target);
	for (unsigned int round = 0; round < case_rounds(40); round++)
		CHECK(puppet_do(target.order).value <= 1);
	stop = true;
	pthread_join(writer, NULL);
}

static void only_masked_bytes(int layout)
{
	struct target target = target_new(layout);

	target.last[0] = target.last[1] = 0x1111111111111111;
	store(&target, 0x8877665544332299, 0x85);
	CHECK_EQUAL(target.last[0], 0x8811111111331199);
	CHECK_EQUAL(target.last[1], 0x1111111111111111);
}

static void leased_page_is_refused(int variant tnr_unused)
{
	struct target target = target_new(EDGES);

	target.order.size = 1;
	CHECK_EQUAL(puppet_try(&target.order), EIO);
}

const struct test_case test_cases[] = {
	{ "transfer to a few pages", stores_at_once, FEW },
	{ "transfer to many pages", stores_at_once, MANY },
	{ "transfer to edges", stores_at_once, EDGES },
	{ "transfer to a file", stores_at_once, FILE_PAGES },
	{ "transfer to both kinds", stores_at_once, MIXED },
	{ "transfer to another process's file", another_process_too, 0 },
	{ "transfer from a few pages", copies_at_once, FEW },
	{ "transfer from many pages", copies_at_once, MANY },
	{ "transfer from a file", copies_at_once, FILE_PAGES },
	{ "transfer beside system calls, few", system_calls_go_on, FEW },
	{ "transfer beside system calls, many", system_calls_go_on, MANY },
	{ "transfer beside system calls, file", system_calls_go_on,
	  FILE_PAGES },
	{ "transfer only masked bytes", only_masked_bytes, EDGES },
	{ "transfer no leased page", leased_page_is_refused, 0 },
	{}
};
