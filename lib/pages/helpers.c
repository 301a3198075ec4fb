// SPDX-License-Identifier: MIT
#include "lib/pages/helpers.h"

#include <sched.h>

void tnr_helpers_init(struct tnr_helpers *helpers)
{
	memset(helpers, 0, sizeof(*helpers));
	pthread_mutex_init(&helpers->lock, NULL);
	pthread_cond_init(&helpers->wake, NULL);
	helpers->wanted = tnr_pace_helpers();
}

/* The lowest block that belongs to @stripe, counting from the first page's. */
static size_t stripe_start(const struct tnr_helpers *helpers,
			   unsigned int stripe)
{
	unsigned int stripe_count = helpers->stripe_count;

	return (stripe + stripe_count -
		helpers->first_page / TNR_BLOCK_PAGES % stripe_count) %
	       stripe_count;
}

static size_t stripe_blocks(const struct tnr_helpers *helpers,
			    unsigned int stripe)
{
	size_t blocks = DIV_ROUND_UP(helpers->first_page % TNR_BLOCK_PAGES +
					     helpers->count,
				     TNR_BLOCK_PAGES);

	return (blocks + helpers->stripe_count - 1 -
		stripe_start(helpers, stripe)) /
	       helpers->stripe_count;
}

/* Returns how many items it holds. */
static size_t do_block(const struct tnr_helpers *helpers, size_t block)
{
	size_t skew = helpers->first_page % TNR_BLOCK_PAGES;
	size_t first = block ? block * TNR_BLOCK_PAGES - skew : 0;
	size_t end =
		tnr_min((block + 1) * TNR_BLOCK_PAGES - skew, helpers->count);

	for (size_t index = first; index < end; index++)
		helpers->task(helpers->context, index);
	return end - first;
}

/* Returns how many items it has done. */
static size_t take_share(struct tnr_helpers *helpers, unsigned int stripe)
{
	atomic_size_t *untaken = &helpers->stripes[stripe].untaken;
	size_t left = *untaken, share, block, done = 0;

	do {
		if (!left)
			return 0;
		/* Large shares first; small ones let all finish together. */
		share = DIV_ROUND_UP(left, 2);
	} while (!atomic_compare_exchange_weak(untaken, &left, left - share));

	block = stripe_start(helpers, stripe) +
		(stripe_blocks(helpers, stripe) - left) * helpers->stripe_count;
	for (; share--; block += helpers->stripe_count)
		done += do_block(helpers, block);
	return done;
}

/* Its own stripe, and then those of threads that are asleep or slow. */
static void work(struct tnr_helpers *helpers, unsigned int stripe)
{
	unsigned int stripe_count = helpers->stripe_count;

	for (unsigned int i = 0; i < stripe_count; i++) {
		size_t done = 0, share;

		while ((share = take_share(helpers,
					   (stripe + i) % stripe_count)))
			done += share;
		if (done)
			helpers->unfinished -= done;
	}
}

static void await_work(struct tnr_helpers *helpers,
		       const atomic_size_t *untaken)
{
	uint64_t end = tnr_now() + TNR_LINGER_TIME;

	for (unsigned int turn = 1; !*untaken; turn++) {
		__builtin_ia32_pause();
		if (turn % 256)
			continue;
		if (helpers->stopping || tnr_now() > end)
			break;
		sched_yield();
	}
	if (*untaken)
		return;

	pthread_mutex_lock(&helpers->lock);
	helpers->sleepers++;
	if (!*untaken && !helpers->stopping)
		pthread_cond_wait(&helpers->wake, &helpers->lock);
	helpers->sleepers--;
	pthread_mutex_unlock(&helpers->lock);
}

static void help(void *argument)
{
	struct tnr_helpers *helpers = argument;
	unsigned int stripe = ++helpers->numbered;
	const atomic_size_t *untaken = &helpers->stripes[stripe].untaken;

	tnr_thread_is_ours = !helpers->for_application;
	while (!helpers->stopping) {
		if (*untaken)
			work(helpers, stripe);
		else
			await_work(helpers, untaken);
	}
}

static void start_helpers(struct tnr_helpers *helpers)
{
	while (helpers->started < helpers->wanted &&
	       tnr_thread_start(&helpers->threads[helpers->started], help,
				helpers))
		helpers->started++;
	helpers->wanted = helpers->started;
	helpers->stripe_count = 1 + helpers->started;
}

/* A helper that falls asleep unseen only misses one task, which we then do. */
static void wake_helpers(struct tnr_helpers *helpers)
{
	if (!helpers->sleepers)
		return;
	pthread_mutex_lock(&helpers->lock);
	pthread_cond_broadcast(&helpers->wake);
	pthread_mutex_unlock(&helpers->lock);
}

void tnr_helpers_run(struct tnr_helpers *helpers, tnr_task *task, void *context,
		     size_t count, const void *page)
{
	if (count < TNR_HELPED_FROM || !helpers->wanted) {
		for (size_t i = 0; i < count; i++)
			task(context, i);
		return;
	}
	if (!helpers->started)
		start_helpers(helpers);

	helpers->task = task;
	helpers->context = context;
	helpers->count = count;
	helpers->first_page = (uintptr_t)page / TNR_PAGE_SIZE;
	helpers->unfinished = count;
	for (unsigned int stripe = 0; stripe < helpers->stripe_count; stripe++)
		atomic_store_explicit(&helpers->stripes[stripe].untaken,
				      stripe_blocks(helpers, stripe),
				      memory_order_release);
	wake_helpers(helpers);

	work(helpers, 0);
	for (unsigned int turn = 1; helpers->unfinished; turn++) {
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

void tnr_helpers_copy(struct tnr_helpers *helpers, struct tnr_page_copy *copies,
		      size_t count, const void *page)
{
	tnr_helpers_run(helpers, copy_page, copies, count, page);
}

static void move_page(void *context, size_t index)
{
	const struct tnr_page_copy *all = context;
	const size_t at = index * TNR_PAGE_SIZE;

	memcpy((char *)all->to + at, (const char *)all->from + at,
	       TNR_PAGE_SIZE);
}

void tnr_helpers_move(struct tnr_helpers *helpers, void *to, const void *from,
		      size_t size)
{
	const size_t whole = size - size % TNR_PAGE_SIZE;

	tnr_helpers_run(helpers, move_page, &(struct tnr_page_copy){ to, from },
			whole / TNR_PAGE_SIZE, NULL);
	memcpy((char *)to + whole, (const char *)from + whole, size - whole);
}

void tnr_helpers_destroy(struct tnr_helpers *helpers)
{
	helpers->stopping = true;
	wake_helpers(helpers);
	while (helpers->started)
		pthread_join(helpers->threads[--helpers->started].id, NULL);
}
