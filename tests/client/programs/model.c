// SPDX-License-Identifier: MIT
/*
 * Seeded property tests. A mailbox of any layout, in any memory and direction,
 * shows no data older than its flag. And after any mix of writes by both sides,
 * memory holds what a plain array does that took the same writes.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/race.h"

static const enum buffer_kind kinds[] = {
	BUFFER_PINNED,	     BUFFER_HEAP,	BUFFER_MANAGED,
	BUFFER_CACHED,	     BUFFER_POOL,	BUFFER_WRITE_COMBINED,
	BUFFER_MAPPED_VIDEO, BUFFER_REGISTERED,
};

static size_t below(size_t limit)
{
	return case_random() % limit;
}

/* Small numbers are as likely as large ones. */
static size_t scaled(unsigned int bits)
{
	return 1 + below(1UL << below(bits + 1));
}

/* BUFFER_REGISTERED stands for a shared file, which stays wholly in place. */
static struct buffer allocate(struct context *context, enum buffer_kind kind,
			      size_t size)
{
	struct buffer buffer;
	void *bytes;
	int fd;

	if (kind != BUFFER_REGISTERED)
		return buffer_alloc(context, kind, size);
	size = ROUND_UP(size, PAGE);
	fd = memfd_create("model", 0);
	CHECK(fd >= 0 && !ftruncate(fd, size));
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(bytes != MAP_FAILED &&
	      buffer_register(context, &buffer, bytes, size));
	close(fd);
	return buffer;
}

static struct buffer allocate_any(struct context *context, size_t size)
{
	return allocate(context, kinds[below(ARRAY_SIZE(kinds))], size);
}

static void one_mailbox(struct channel *channel, unsigned int number)
{
	static void (*const directions[])(struct race race,
					  unsigned int rounds) = {
		race_gpu_to_cpu, race_cpu_to_gpu, race_in_lockstep
	};
	struct context *context = channel->context;
	struct race race = { .channel = channel,
			     .count = scaled(8),
			     .width = 8,
			     .stride = 8 * scaled(7),
			     .signal =
				     context->semaphores.bytes + 64 * number };
	size_t start = 8 * below(PAGE / 4),
	       end = start + race.count * race.stride;
	struct buffer data = allocate_any(context, end + 8 + below(2 * PAGE));
	struct buffer flag = below(3) ? data :
					allocate_any(context, scaled(14));
	size_t direction = below(ARRAY_SIZE(directions)), at;

	do
		at = 8 * below(flag.size / 8);
	while (flag.bytes == data.bytes && at >= start && at < end &&
	       (at - start) % race.stride == 0);
	race.data = data.bytes + start;
	race.flag = flag.bytes + at;
	race.findings = (void *)(race.signal + 16);

	case_note(
		"direction %zu: %u words %u apart from %#zx in %s, flag at %#zx in %s",
		direction, race.count, race.stride, start,
		buffer_kind_name(data.kind), at,
		flag.bytes == data.bytes ? "the same" :
					   buffer_kind_name(flag.kind));
	directions[direction](race, 12);
	if (flag.bytes != data.bytes)
		buffer_free(context, &flag);
	buffer_free(context, &data);
}

static void mailboxes(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	for (unsigned int i = 0; i < port_rounds(100); i++)
		one_mailbox(channel, i);
}

#define AREAS 6

struct area {
	struct buffer buffer;
	uint64_t *words, *model;
	size_t count;
	/* Words that work under way reads or writes. The CPU leaves them alone. */
	bool *busy;
};

struct walk {
	struct area *area;
	size_t first, count, stride;
};

static struct area areas[AREAS];

static struct walk pick_walk(bool dense)
{
	struct walk walk = { .area = &areas[below(AREAS)] };
	size_t room;

	walk.first = below(walk.area->count);
	walk.stride = dense || below(2) ? 1 : scaled(12);
	room = DIV_ROUND_UP(walk.area->count - walk.first, walk.stride);
	walk.count = below(4) ? tnr_min(scaled(16), room) : room;
	return walk;
}

static void check_word(const struct area *area, size_t index)
{
	if (area->words[index] != area->model[index])
		FAIL("word %#zx of %#zx in %s memory is %#lx, not %#lx", index,
		     area->count, buffer_kind_name(area->buffer.kind),
		     area->words[index], area->model[index]);
}

static void cpu_walks(void)
{
	const struct walk walk = pick_walk(false);
	const bool backwards = below(2), reads = below(2),
		   writes = !reads || below(2);
	const uint64_t seed = case_random();
	struct area *area = walk.area;

	for (size_t i = 0; i < walk.count; i++) {
		size_t index =
			walk.first +
			(backwards ? walk.count - 1 - i : i) * walk.stride;

		if (area->busy[index])
			continue;
		if (reads)
			check_word(area, index);
		if (writes)
			area->words[index] = area->model[index] =
				sim_pattern(seed, i);
	}
}

static void gpu_adds(struct channel *channel)
{
	const struct walk walk = pick_walk(false);
	const uint64_t value = case_random();

	push_launch(channel,
		    &(struct sim_launch){
			    .kernel = SIM_KERNEL_ADD,
			    .data = address_of(walk.area->words + walk.first),
			    .count = tnr_min(walk.count, 4096),
			    .width = 8,
			    .stride = 8 * walk.stride,
			    .value = value });
	for (size_t i = 0; i < tnr_min(walk.count, 4096); i++) {
		walk.area->model[walk.first + i * walk.stride] += value;
		walk.area->busy[walk.first + i * walk.stride] = true;
	}
	channel_submit(channel);
}

static void gpu_copies(struct channel *channel)
{
	const struct walk from = pick_walk(true), to = pick_walk(true);
	const size_t count = tnr_min(from.count, to.count);

	if (from.area == to.area)
		return;
	push_copy(channel, to.area->words + to.first,
		  from.area->words + from.first, 8 * count);
	memcpy(to.area->model + to.first, from.area->model + from.first,
	       8 * count);
	memset(to.area->busy + to.first, true, count);
	memset(from.area->busy + from.first, true, count);
	channel_submit(channel);
}

static void wait_for_gpu(struct channel *channel)
{
	channel_finish(channel);
	for (int i = 0; i < AREAS; i++)
		memset(areas[i].busy, false, areas[i].count);
}

static void check_area(const struct area *area)
{
	for (size_t index = 0; index < area->count; index++)
		check_word(area, index);
}

/* The memory keeps its content while the GPU does not have it, and after. */
static void register_again(struct channel *channel)
{
	struct area *area = &areas[below(AREAS)];
	struct buffer registered = area->buffer;

	if (registered.kind != BUFFER_HEAP &&
	    registered.kind != BUFFER_REGISTERED)
		return;
	wait_for_gpu(channel);
	registered.kind = BUFFER_REGISTERED;
	buffer_free(channel->context, &registered);
	check_area(area);
	area->words[0] = area->model[0] = case_random();
	CHECK(buffer_register(channel->context, &registered, area->words,
			      8 * area->count));
	area->buffer.handle = registered.handle;
}

static void against_a_model(int first_kind)
{
	struct channel *channel = channel_open_first();

	for (int i = 0; i < AREAS; i++) {
		struct area *area = &areas[i];
		enum buffer_kind kind =
			kinds[(first_kind + i) % ARRAY_SIZE(kinds)];
		size_t pages = i % 2 || kind == BUFFER_MAPPED_VIDEO ?
				       scaled(4) :
				       port_size(400) + below(port_size(400));

		area->buffer = allocate(channel->context, kind, pages * PAGE);
		area->words = (uint64_t *)area->buffer.bytes;
		area->count = area->buffer.size / 8;
		area->model = tnr_zalloc(area->buffer.size);
		area->busy = tnr_zalloc(area->count);
	}
	for (unsigned int step = 0; step < port_rounds(600); step++) {
		size_t choice = below(100);

		if (choice < 45)
			cpu_walks();
		else if (choice < 65)
			gpu_adds(channel);
		else if (choice < 80)
			gpu_copies(channel);
		else if (choice < 94)
			wait_for_gpu(channel);
		else if (choice < 97)
			register_again(channel);
		else
			case_sleep(scaled(4));
	}
	wait_for_gpu(channel);
	for (int i = 0; i < AREAS; i++)
		check_area(&areas[i]);
}

const struct test_case test_cases[] = {
	{ "mailboxes", mailboxes, 0 },
	{ "model-0", against_a_model, 0 },
	{ "model-1", against_a_model, 1 },
	{ "model-7", against_a_model, 7 },
	{ 0 },
};
