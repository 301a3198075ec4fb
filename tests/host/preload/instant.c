// SPDX-License-Identifier: MIT
/* transfer() of the preload port, on each kind of page and under any guard. */
#include "tests/host/preload/pages.h"

#include <malloc.h>

enum kind {
	EDGES,
	PRIVATE,
	LOCKED,
	SHARED,
	FILE_SHARED,
	FILE_PRIVATE,
};

/* Two pages that are pinned in place: the first, and @last. */
static struct {
	uint8_t *bytes;
	uint64_t memory, last;
} pair;
static atomic_bool stop;

static volatile uint64_t *first_word(void)
{
	return word(pair.bytes, 0) + 1;
}

static volatile uint64_t *last_word(void)
{
	return word(pair.bytes, pair.last) + 1;
}

static void register_pair(uint8_t *bytes, uint64_t pages)
{
	start();
	pair.bytes = bytes;
	pair.last = pages - 1;
	pair.memory = register_pages(bytes, pages).memory;
}

static void make_pair(enum kind kind)
{
	uint64_t pages = kind == PRIVATE || kind == LOCKED ? 2 : 4;
	int flags = kind == SHARED || kind == FILE_SHARED ? MAP_SHARED :
							    MAP_PRIVATE;
	int fd = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
	uint8_t *bytes;

	CHECK(!ftruncate(fd, pages * PAGE));
	bytes = kind >= FILE_SHARED ? map(NULL, pages, READ_WRITE, flags, fd) :
				      map_anonymous(NULL, pages + 1, flags);
	CHECK(kind != LOCKED || !mlock(bytes, pages * PAGE));
	register_pair(bytes, pages);
}

static void store(uint64_t value)
{
	TELL(ctl, STORE, pair.memory, 0, pair.last, .value = value);
}

static void *store_often(void *argument tnr_unused)
{
	for (unsigned int i = 1; i <= case_rounds(1000); i++)
		store(i);
	stop = true;
	return NULL;
}

/* Each word is a flag for the other. Word 0 belongs to this thread. */
static void observe(void)
{
	uint64_t count = 0, flag;
	pthread_t storer;

	*word(pair.bytes, 0) = 0;
	CHECK(!pthread_create(&storer, NULL, store_often, NULL));
	while (!stop) {
		flag = *first_word();
		CHECK_THAT(*last_word(), >=, flag);
		flag = *last_word();
		CHECK_THAT(*first_word(), >=, flag);
		CHECK_EQUAL((*word(pair.bytes, 0))++, count++);
		if (count % 64 == 0)
			case_nap();
	}
	pthread_join(storer, NULL);
	CHECK_EQUAL(*last_word(), case_rounds(1000));
}

static void stores_at_once(int kind)
{
	make_pair(kind);
	observe();
}

static void *count_up(void *argument tnr_unused)
{
	for (uint64_t count = 1; !stop; count++) {
		*first_word() = count;
		*last_word() = count;
		if (count % 4096 == 0)
			case_nap();
	}
	return NULL;
}

static void copies_at_once(int kind)
{
	pthread_t writer;

	make_pair(kind);
	CHECK(!pthread_create(&writer, NULL, count_up, NULL));
	for (unsigned int i = 0; i < case_rounds(1000); i++) {
		struct order copy =
			TELL(ctl, COPY_OUT, pair.memory, 0, pair.last);

		CHECK_THAT(copy.first - copy.count, <=, 1);
		CHECK_THAT(copy.first, >=, copy.count);
	}
	stop = true;
	pthread_join(writer, NULL);
}

static void *copy_often(void *argument tnr_unused)
{
	for (unsigned int i = 0; i < case_rounds(1000); i++)
		TELL(ctl, COPY_OUT, pair.memory, 0, pair.last);
	stop = true;
	return NULL;
}

/* The pages of the stack pointer, so no signal's frame fits there. */
static void hides_a_stack(int variant tnr_unused)
{
	volatile uint64_t count = 0;
	pthread_t copier;

	register_pair((uint8_t *)&count - (uintptr_t)&count % PAGE - PAGE, 2);
	CHECK(!pthread_create(&copier, NULL, copy_often, NULL));
	while (!stop)
		count++;
	pthread_join(copier, NULL);
	TELL(ctl, DESTROY, pair.memory);
	pair.bytes = NULL;
}

/* With one arena, the session's blocks lie in the pages that it hides. */
static void hides_our_heap(int variant tnr_unused)
{
	uintptr_t top;
	void *block;

	mallopt(M_ARENA_MAX, 1);
	start();
	block = malloc(16 * PAGE);
	top = (uintptr_t)block;
	free(block);
	register_pair((uint8_t *)(top - top % PAGE), 2);
	for (int i = 0; i < 100; i++)
		TELL(ctl, COPY_OUT, pair.memory, 0, 1);
	TELL(ctl, DESTROY, pair.memory);
}

static void spares_system_calls(int raw)
{
	uint8_t *unrelated;
	pthread_t storer;
	int ends[2];

	make_pair(EDGES);
	if (raw && !kernel_waits())
		return;
	unrelated = pair.bytes + 16;
	CHECK(!pipe(ends));
	CHECK(!pthread_create(&storer, NULL, store_often, NULL));
	while (!stop) {
		CHECK_EQUAL(raw ? syscall(SYS_write, ends[1], unrelated, 8) :
				  write(ends[1], unrelated, 8),
			    8);
		CHECK_EQUAL(raw ? syscall(SYS_read, ends[0], unrelated, 8) :
				  read(ends[0], unrelated, 8),
			    8);
	}
	pthread_join(storer, NULL);
}

static void spares_a_child(int variant tnr_unused)
{
	pthread_t storer;

	make_pair(PRIVATE);
	*word(pair.bytes, 0) = 7;
	CHECK(!pthread_create(&storer, NULL, store_often, NULL));
	while (!stop) {
		pid_t child = fork();

		if (!child)
			_exit(*word(pair.bytes, 0) != 7 ||
			      *first_word() != *last_word());
		CHECK_EQUAL(status_of(child), 0);
	}
	pthread_join(storer, NULL);
}

const struct test_case test_cases[] = {
	{ "edges are stored at once", stores_at_once, EDGES },
	{ "private pages are stored at once", stores_at_once, PRIVATE },
	{ "locked pages are stored at once", stores_at_once, LOCKED },
	{ "shared pages are stored at once", stores_at_once, SHARED },
	{ "a shared file is stored at once", stores_at_once, FILE_SHARED },
	{ "a private file is stored at once", stores_at_once, FILE_PRIVATE },
	{ "edges are copied at once", copies_at_once, EDGES },
	{ "shared pages are copied at once", copies_at_once, SHARED },
	{ "a private file is copied at once", copies_at_once, FILE_PRIVATE },
	{ "a stack can be hidden", hides_a_stack, 0 },
	{ "the session's heap can be hidden", hides_our_heap, 0 },
	{ "hiding spares hooked calls", spares_system_calls, false },
	{ "hiding spares raw calls", spares_system_calls, true },
	{ "hiding spares a child", spares_a_child, 0 },
	{ 0 },
};
