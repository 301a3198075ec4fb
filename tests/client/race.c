/* SPDX-License-Identifier: MIT */
#include "tests/client/race.h"
#include "lib/pages/page.h"

#define LONGEST_PAUSE_US 100
/* Spinning finds races on idle cores, and napping on busy ones. */
#define SPIN_BETWEEN_NAPS (20 * TNR_US)

/* Leaves room for a flag before the data, in the same page. */
#define DATA_OFFSET (PAGE + 64)

struct race race_prepare(const struct race_layout *layout)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	size_t end = DATA_OFFSET + layout->count * layout->stride;
	struct race race = { .channel = channel,
			     .count = layout->count,
			     .width = layout->width,
			     .stride = layout->stride,
			     .signal = context->semaphores.bytes };
	struct buffer buffer;

	if (layout->place == FLAG_OLDER_BUFFER)
		race.flag =
			buffer_alloc(context, layout->flag_kind, PAGE).bytes;
	buffer = buffer_alloc(
		context, layout->data_kind,
		end + (layout->place >= FLAG_OLDER_BUFFER ? 0 : 2 * PAGE));
	race.data = buffer.bytes + DATA_OFFSET;
	race.findings = (void *)(context->semaphores.bytes + PAGE);

	switch (layout->place) {
	case FLAG_BEFORE:
		race.flag = race.data - 8;
		break;
	case FLAG_AFTER:
		race.flag = buffer.bytes + ROUND_UP(end, 8);
		break;
	case FLAG_LINE_AFTER:
		race.flag = buffer.bytes + ROUND_UP(end, TNR_LINE_SIZE);
		break;
	case FLAG_AMID:
		race.flag = race.data + 10 * race.stride - 8;
		break;
	case FLAG_PAGE_BEFORE:
		race.flag = buffer.bytes;
		break;
	case FLAG_PAGE_AFTER:
		race.flag = buffer.bytes + buffer.size - PAGE;
		break;
	case FLAG_NEWER_BUFFER:
		race.flag =
			buffer_alloc(context, layout->flag_kind, PAGE).bytes;
		break;
	case FLAG_OLDER_BUFFER:
		break;
	}
	return race;
}

static void launch(const struct race *race, enum sim_kernel kernel,
		   uint64_t value, const void *signal)
{
	const struct sim_launch arguments = {
		.kernel = kernel,
		.width = race->width,
		.data = address_of(race->data),
		.count = race->count,
		.stride = race->stride,
		.value = value,
		.flag = address_of(race->flag),
		.signal = address_of(signal),
		.result = address_of(race->findings),
	};

	push_launch(race->channel, &arguments);
	channel_submit(race->channel);
}

static void nap_sometimes(uint64_t *woke_at)
{
	if (tnr_now() - *woke_at > SPIN_BETWEEN_NAPS) {
		case_nap();
		*woke_at = tnr_now();
	}
}

void race_start_gpu_writer(const struct race *race, uint64_t pause)
{
	launch(race, SIM_KERNEL_PUBLISH, pause, race->signal);
}

void race_stop_gpu_writer(const struct race *race)
{
	store64(race->signal, true);
	channel_finish(race->channel);
}

static void inspect(const struct race *race, unsigned int index, uint64_t flag)
{
	const void *element = race->data + index * race->stride;
	uint64_t value = race->width == 8 ?
				 load64(element) :
				 __atomic_load_n((const uint32_t *)element,
						 __ATOMIC_ACQUIRE);

	if (!sim_stamp_is_whole(value, race->width))
		FAIL("element %u is torn: %#lx", index, value);
	if (race->width == 8 && value < flag)
		FAIL("element %u is of round %lu, but the flag of %lu", index,
		     value >> 32, flag >> 32);
}

void race_read(const struct race *race, unsigned int changes)
{
	uint64_t last = 0, woke_at = 0;

	while (changes) {
		uint64_t flag = load64(race->flag);

		CHECK(sim_stamp_is_whole(flag, 8));
		CHECK_THAT(flag, >=, last);
		for (unsigned int i = race->count; i--;)
			inspect(race, i, flag);
		changes -= flag != last;
		last = flag;
		CHECK(!channel_is_idle(race->channel));
		nap_sometimes(&woke_at);
	}
}

void race_gpu_to_cpu(struct race race, unsigned int changes)
{
	race_start_gpu_writer(&race, LONGEST_PAUSE_US * TNR_US);
	race_read(&race, changes);
	race_stop_gpu_writer(&race);
	for (unsigned int i = 0; i < race.count; i++)
		inspect(&race, i, load64(race.flag));
}

void race_write(const struct race *race, uint64_t round)
{
	uint64_t stamp = sim_stamp(round, race->width);

	for (unsigned int i = 0; i < race->count; i++) {
		void *element = race->data + i * race->stride;

		if (race->width == 8)
			store64(element, stamp);
		else
			__atomic_store_n((uint32_t *)element, stamp,
					 __ATOMIC_RELEASE);
	}
	store64(race->flag, sim_stamp(round, 8));
}

static void check_findings(const struct race *race)
{
	channel_finish(race->channel);
	CHECK_EQUAL(race->findings->late, 0);
	CHECK_EQUAL(race->findings->torn, 0);
	CHECK_EQUAL(race->findings->reversed, 0);
}

void race_observe(const struct race *race, unsigned int changes)
{
	launch(race, SIM_KERNEL_OBSERVE, changes, NULL);
	check_findings(race);
}

void race_cpu_to_gpu(struct race race, unsigned int changes)
{
	uint64_t round = 0, woke_at = 0;

	launch(&race, SIM_KERNEL_OBSERVE, changes, NULL);
	while (!channel_is_idle(race.channel)) {
		race_write(&race, ++round);
		if (case_random() % 64 == 0)
			case_dawdle(LONGEST_PAUSE_US);
		nap_sometimes(&woke_at);
	}
	check_findings(&race);
}

void race_in_lockstep(struct race race, unsigned int rounds)
{
	launch(&race, SIM_KERNEL_OBSERVE, rounds, race.signal);
	for (uint64_t round = 1; round <= rounds; round++) {
		race_write(&race, round);
		channel_wait(race.channel, race.signal, sim_stamp(round, 8));
		case_dawdle(LONGEST_PAUSE_US);
	}
	check_findings(&race);
}
