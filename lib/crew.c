// SPDX-License-Identifier: MIT
#include "lib/crew.h"
#include "lib/pace.h"

#include <sched.h>
#include <stdlib.h>

#define SHARED_FROM 32
#define SMALLEST_SHARE 4
#define SPIN_TIME TNR_MS
#define STACK_SIZE (256UL << 10)

void tnr_crew_init(struct tnr_crew *crew)
{
	const char *setting = getenv("TNR_HELPERS");
	unsigned int cpus = tnr_pace_cpus();

	memset(crew, 0, sizeof(*crew));
	pthread_mutex_init(&crew->lock, NULL);
	pthread_cond_init(&crew->wake, NULL);
	if (setting)
		crew->wanted =
			tnr_min(strtoul(setting, NULL, 10), TNR_MAX_HELPERS);
	else if (cpus >= 8)
		crew->wanted = cpus >= 16 ? 3 : 2;
}

/* Returns whether there was anything to do. */
static bool take_share(struct tnr_crew *crew)
{
	size_t left = crew->unclaimed, share;

	do {
		if (!left)
			return false;
		/* Large shares first; small ones let all finish together. */
		share = tnr_min(left, tnr_max(left / 8, SMALLEST_SHARE));
	} while (!atomic_compare_exchange_weak(&crew->unclaimed, &left,
					       left - share));

	for (size_t i = 0; i < share; i++)
		crew->task(crew->context, crew->count - left + i);
	crew->unfinished -= share;
	return true;
}

static void await_work(struct tnr_crew *crew)
{
	uint64_t end = tnr_now() + SPIN_TIME;

	for (unsigned int turn = 1; !crew->unclaimed; turn++) {
		__builtin_ia32_pause();
		if (turn % 64)
			continue;
		if (crew->stopping || tnr_now() > end)
			break;
		sched_yield();
	}
	if (crew->unclaimed)
		return;

	pthread_mutex_lock(&crew->lock);
	crew->sleepers++;
	if (!crew->unclaimed && !crew->stopping)
		pthread_cond_wait(&crew->wake, &crew->lock);
	crew->sleepers--;
	pthread_mutex_unlock(&crew->lock);
}

static void *help(void *argument)
{
	struct tnr_crew *crew = argument;

	while (!crew->stopping)
		if (!take_share(crew))
			await_work(crew);
	return NULL;
}

static void start_helpers(struct tnr_crew *crew)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	while (crew->started < crew->wanted &&
	       !pthread_create(&crew->threads[crew->started], &attributes, help,
			       crew))
		crew->started++;
	crew->wanted = crew->started;
	pthread_attr_destroy(&attributes);
}

static void wake_helpers(struct tnr_crew *crew)
{
	if (!crew->sleepers)
		return;
	pthread_mutex_lock(&crew->lock);
	pthread_cond_broadcast(&crew->wake);
	pthread_mutex_unlock(&crew->lock);
}

void tnr_crew_run(struct tnr_crew *crew, tnr_task *task, void *context,
		  size_t count)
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
	crew->unfinished = count;
	crew->unclaimed = count;
	wake_helpers(crew);

	while (take_share(crew))
		;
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
		   size_t count)
{
	tnr_crew_run(crew, copy_page, copies, count);
}

void tnr_crew_destroy(struct tnr_crew *crew)
{
	crew->stopping = true;
	wake_helpers(crew);
	while (crew->started)
		pthread_join(crew->threads[--crew->started], NULL);
}
