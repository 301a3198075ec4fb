// SPDX-License-Identifier: MIT
#include "lib/pages/helpers.h"

#include <sched.h>

#define SHARED_FROM 32
/* So many adjacent pages have the same hand. */
#define BLOCK_PAGES 4
#define SPIN_TIME TNR_MS

void tnr_crew_init(struct tnr_crew *crew)
{
	memset(crew, 0, sizeof(*crew));
	pthread_mutex_init(&crew->lock, NULL);
	pthread_cond_init(&crew->wake, NULL);
	crew->wanted = tnr_pace_helpers();
}

/* The lowest block that belongs to @hand, counting from the first page's. */
static size_t stripe_start(const struct tnr_crew *crew, unsigned int hand)
{
	unsigned int hands = crew->hands;

	return (hand + hands - crew->first_page / BLOCK_PAGES % hands) % hands;
}

static size_t stripe_blocks(const struct tnr_crew *crew, unsigned int hand)
{
	size_t blocks = DIV_ROUND_UP(
		crew->first_page % BLOCK_PAGES + crew->count, BLOCK_PAGES);

	return (blocks + crew->hands - 1 - stripe_start(crew, hand)) /
	       crew->hands;
}

/* Returns how many items it holds. */
static size_t do_block(const struct tnr_crew *crew, size_t block)
{
	size_t skew = crew->first_page % BLOCK_PAGES;
	size_t first = block ? block * BLOCK_PAGES - skew : 0;
	size_t end = tnr_min((block + 1) * BLOCK_PAGES - skew, crew->count);

	for (size_t index = first; index < end; index++)
		crew->task(crew->context, index);
	return end - first;
}

/* Returns how many items it has done. */
static size_t take_share(struct tnr_crew *crew, unsigned int hand)
{
	atomic_size_t *unclaimed = &crew->stripes[hand].unclaimed;
	size_t left = *unclaimed, share, block, done = 0;

	do {
		if (!left)
			return 0;
		/* Large shares first; small ones let all finish together. */
		share = DIV_ROUND_UP(left, 2);
	} while (!atomic_compare_exchange_weak(unclaimed, &left, left - share));

	block = stripe_start(crew, hand) +
		(stripe_blocks(crew, hand) - left) * crew->hands;
	for (; share--; block += crew->hands)
		done += do_block(crew, block);
	return done;
}

/* Its own stripe, and then those of hands that are asleep or slow. */
static void work(struct tnr_crew *crew, unsigned int hand)
{
	unsigned int hands = crew->hands;

	for (unsigned int i = 0; i < hands; i++) {
		size_t done = 0, share;

		while ((share = take_share(crew, (hand + i) % hands)))
			done += share;
		if (done)
			crew->unfinished -= done;
	}
}

static void await_work(struct tnr_crew *crew, const atomic_size_t *unclaimed)
{
	uint64_t end = tnr_now() + SPIN_TIME;

	for (unsigned int turn = 1; !*unclaimed; turn++) {
		__builtin_ia32_pause();
		if (turn % 256)
			continue;
		if (crew->stopping || tnr_now() > end)
			break;
		sched_yield();
	}
	if (*unclaimed)
		return;

	pthread_mutex_lock(&crew->lock);
	crew->sleepers++;
	if (!*unclaimed && !crew->stopping)
		pthread_cond_wait(&crew->wake, &crew->lock);
	crew->sleepers--;
	pthread_mutex_unlock(&crew->lock);
}

static void help(void *argument)
{
	struct tnr_crew *crew = argument;
	unsigned int hand = ++crew->seated;
	const atomic_size_t *unclaimed = &crew->stripes[hand].unclaimed;

	while (!crew->stopping) {
		if (*unclaimed)
			work(crew, hand);
		else
			await_work(crew, unclaimed);
	}
}

static void start_helpers(struct tnr_crew *crew)
{
	while (crew->started < crew->wanted &&
	       tnr_thread_start(&crew->threads[crew->started], help, crew))
		crew->started++;
	crew->wanted = crew->started;
	crew->hands = 1 + crew->started;
}

/* A helper that falls asleep unseen only misses one task, which we then do. */
static void wake_helpers(struct tnr_crew *crew)
{
	if (!crew->sleepers)
		return;
	pthread_mutex_lock(&crew->lock);
	pthread_cond_broadcast(&crew->wake);
	pthread_mutex_unlock(&crew->lock);
}

void tnr_crew_run(struct tnr_crew *crew, tnr_task *task, void *context,
		  size_t count, const void *page)
{
	if (count < SHARED_FROM || !crew->wanted) {
		for (size_t i = 0; i < count; i++)
			task(context, i);
		return;
	}
	if (!crew->started)
		start_helpers(crew);

	crew->task = task;
	crew->context = context;
	crew->count = count;
	crew->first_page = (uintptr_t)page / TNR_PAGE_SIZE;
	crew->unfinished = count;
	for (unsigned int hand = 0; hand < crew->hands; hand++)
		atomic_store_explicit(&crew->stripes[hand].unclaimed,
				      stripe_blocks(crew, hand),
				      memory_order_release);
	wake_helpers(crew);

	work(crew, 0);
	for (unsigned int turn = 1; crew->unfinished; turn++) {
		__builtin_ia32_pause();
		/* The helper that we wait for may need this very CPU. */
		if (!(turn % 1024))
			sched_yield();
	}
}

static void copy_page(void *context, size_t index)
{
	const struct tnr_page_copy *copy =
		(struct tnr_page_copy *)context + index;

	memcpy(copy->to, copy->from, TNR_PAGE_SIZE);
}

void tnr_crew_copy(struct tnr_crew *crew, struct tnr_page_copy *copies,
		   size_t count, const void *page)
{
	tnr_crew_run(crew, copy_page, copies, count, page);
}

void tnr_crew_destroy(struct tnr_crew *crew)
{
	crew->stopping = true;
	wake_helpers(crew);
	while (crew->started)
		pthread_join(crew->threads[--crew->started].id, NULL);
}
