/* SPDX-License-Identifier: MIT */
/*
 * Channels: a ring names segments of a pushbuffer, which hold methods. Each
 * channel is a state machine that takes short steps, so that one that waits or
 * runs a long kernel holds up no other.
 *
 * As in hardware, GPPut is read only after a doorbell, and a segment only when
 * its turn comes.
 */
#include <stdatomic.h>

#include "lib/base/log.h"
#include "tests/sim/sim.h"

#define MAX_CHANNELS 256
/* Keeps a submit token apart from the channel's index, and from 0. */
#define FIRST_SUBMIT_TOKEN 0x1000a

#define METHODS_PER_STEP 32
#define COPY_PER_STEP (16 * TNR_PAGE_SIZE)
#define DELAY_ONE_ENTRY_IN 8
#define LONGEST_DELAY (100 * TNR_US)

#define ENGINE_METHODS_END (COMPUTE_REPORT + 4)
#define STATE_RELOAD 2
#define STATE_PENDING 4

enum activity {
	FETCHING,
	SIGNALLING,
	COPYING,
	COMPUTING,
	STARTING_GRID
};

struct channel {
	/* The slot is in use if there is an object. It may have been freed. */
	const struct sim_object *object;
	uint64_t serial;
	uint32_t client, group, gpu;
	bool scheduled, disabled, broken;
	struct sim_view userd_page, notifier;
	_Atomic uint32_t *userd;
	uint64_t random, resume_at;

	uint64_t ring;
	uint32_t ring_entries, get, put;
	uint64_t extended_base;

	/* What is left of the segment, and of the header that was read last. */
	uint64_t next_word, words_left;
	uint32_t subchannel, method, method_step, arguments_left;
	/* The last argument of each method. No two engines' offsets clash. */
	uint32_t arguments[ENGINE_METHODS_END / 4];

	enum activity activity;
	uint64_t copied;
	struct sim_running_kernel kernel;
	/* It runs while @grid_end is not 0, and then stores @grid_value there. */
	struct sim_running_kernel grid;
	uint64_t grid_end;
	uint32_t grid_value;
};

static struct channel channels[MAX_CHANNELS];
static unsigned int channel_end;
/* Pairs with the worker's stores before its doorbell. Needs no lock. */
static atomic_bool rung[TNR_MAX_GPUS][MAX_CHANNELS];

static bool open_page(struct sim_view *view, uint32_t client, uint32_t handle,
		      uint64_t offset)
{
	const struct sim_object *object = sim_object_find(client, handle);

	return object && !sim_view_open(view, &object->memory,
					offset - offset % TNR_PAGE_SIZE,
					TNR_PAGE_SIZE, NULL);
}

static void destroy(struct channel *channel)
{
	sim_view_close(&channel->userd_page);
	sim_view_close(&channel->notifier);
	memset(channel, 0, sizeof(*channel));
}

uint32_t sim_channel_create(struct sim_object *object, const void *raw_params)
{
	const bool is_wide = tnr_abi_branch(sim_abi) >= WIDE_CHANNEL_BRANCH;
	const struct nv_channel_params *params = raw_params;
	const struct wide_channel_params *wide = raw_params;
	uint32_t userd_memory = is_wide ? wide->userd_memory[0] :
					  params->userd_memory[0];
	uint64_t userd_offset = is_wide ? wide->userd_offset[0] :
					  params->userd_offset[0];
	uint32_t entries = params->ring_entries;
	struct channel *channel;
	unsigned int index = 0;

	while (channels[index].object)
		if (++index == MAX_CHANNELS)
			return NV_ERR_INSUFFICIENT_RESOURCES;
	channel = &channels[index];

	if (entries < 2 || entries & (entries - 1) ||
	    userd_offset % NV_USERD_SIZE ||
	    !open_page(&channel->userd_page, object->client, userd_memory,
		       userd_offset) ||
	    (params->error_memory &&
	     !open_page(&channel->notifier, object->client,
			params->error_memory, 0))) {
		destroy(channel);
		return NV_ERR_INVALID_ARGUMENT;
	}

	channel->object = object;
	channel->serial = object->serial;
	channel->client = object->client;
	channel->group = object->parent;
	channel->gpu = object->gpu;
	channel->ring = params->ring_address;
	channel->ring_entries = entries;
	channel->random = sim_pattern(sim_host->seed, index);
	channel->userd = (void *)(channel->userd_page.bytes +
				  userd_offset % TNR_PAGE_SIZE);
	memset((void *)channel->userd, 0, NV_USERD_SIZE);
	channel_end = tnr_max(channel_end, index + 1);
	object->key = FIRST_SUBMIT_TOKEN + index;
	return NV_OK;
}

void sim_channels_schedule(const struct sim_object *group)
{
	for (unsigned int i = 0; i < channel_end; i++)
		if (channels[i].client == group->client &&
		    channels[i].group == group->handle)
			channels[i].scheduled = true;
	sim_gpu_wake();
}

/* The caller has the lock that each step takes, so none is under way. */
void sim_channel_disable(const struct sim_object *object, bool disabled)
{
	channels[object->key - FIRST_SUBMIT_TOKEN].disabled = disabled;
	__atomic_add_fetch(&sim_usage.pauses, disabled, __ATOMIC_RELAXED);
	sim_gpu_wake();
}

uint32_t sim_channel_state(const struct sim_object *object)
{
	const struct channel *channel =
		&channels[object->key - FIRST_SUBMIT_TOKEN];

	return (channel->grid_end || channel->activity != FETCHING ?
			STATE_RELOAD :
			0) |
	       (channel->words_left || channel->get != channel->put ?
			STATE_PENDING :
			0);
}

void sim_channels_prune(void)
{
	for (unsigned int i = 0; i < channel_end; i++)
		if (channels[i].object &&
		    channels[i].object->serial != channels[i].serial)
			destroy(&channels[i]);
}

/* A token means nothing to another GPU than its channel's. */
void sim_channel_ring(unsigned int gpu, uint32_t submit_token)
{
	if (submit_token - FIRST_SUBMIT_TOKEN >= MAX_CHANNELS)
		sim_die("%#x is no channel's submit token", submit_token);
	rung[gpu][submit_token - FIRST_SUBMIT_TOKEN] = true;
	sim_gpu_wake();
}

static void interrupt(const struct channel *channel)
{
	sim_lock_host();
	sim_for_each_object(event) {
		struct sim_file *file;

		if (event->class_id != NV01_EVENT_OS_EVENT ||
		    event->client != channel->client)
			continue;
		file = sim_file_find(event->key);
		if (file)
			sim_file_raise(file);
	}
	sim_unlock_host();
}

static void report_fault(struct channel *channel, uint32_t xid)
{
	struct nv_notification *slot = (void *)channel->notifier.bytes;

	tnr_debug("simulator: Xid %u at method %#x, before word %#lx", xid,
		  channel->method, channel->next_word);
	channel->broken = true;
	if (slot) {
		slot->time = tnr_now();
		slot->info32 = xid;
		__atomic_store_n(&slot->status, 0xffff, __ATOMIC_RELEASE);
	}
	interrupt(channel);
}

static uint32_t argument(const struct channel *channel, uint32_t method)
{
	return channel->arguments[method / 4];
}

static uint64_t wide_argument(const struct channel *channel, uint32_t high,
			      uint32_t low)
{
	return (uint64_t)argument(channel, high) << 32 | argument(channel, low);
}

static enum sim_step run_semaphore(struct channel *channel)
{
	uint32_t flags = argument(channel, HOST_SEMAPHORE_EXECUTE);
	uint32_t operation = flags & SEMAPHORE_OPERATION_MASK;
	unsigned int width = flags & SEMAPHORE_64_BITS ? 8 : 4;
	uint64_t address =
		wide_argument(channel, HOST_SEMAPHORE_HIGH, HOST_SEMAPHORE_LOW);
	uint64_t payload =
		wide_argument(channel, HOST_PAYLOAD_HIGH, HOST_PAYLOAD_LOW);
	uint64_t value;

	if (width == 4)
		payload = (uint32_t)payload;

	switch (operation) {
	case SEMAPHORE_RELEASE:
		if (flags & NV_SEM_AFTER_IDLE && channel->grid_end)
			return SIM_STEP_WAITING;
		if (flags & SEMAPHORE_TIMESTAMP &&
		    !sim_store(address + 8, 8, sim_clock()))
			return SIM_STEP_BAD_ADDRESS;
		return sim_store(address, width, payload) ?
			       SIM_STEP_DONE :
			       SIM_STEP_BAD_ADDRESS;
	case SEMAPHORE_ACQUIRE_EQUAL:
	case SEMAPHORE_ACQUIRE_AT_LEAST:
		if (!sim_load(address, width, &value))
			return SIM_STEP_BAD_ADDRESS;
		if (value < payload ||
		    (operation == SEMAPHORE_ACQUIRE_EQUAL && value > payload))
			return SIM_STEP_WAITING;
		sim_gpu_cross_bus();
		return SIM_STEP_DONE;
	default:
		return SIM_STEP_BAD_COMMAND;
	}
}

static enum sim_step run_copy(struct channel *channel)
{
	uint64_t done = channel->copied;
	uint64_t length = argument(channel, COPY_LENGTH);
	uint64_t piece = tnr_min(length - done, COPY_PER_STEP);
	uint64_t target =
		wide_argument(channel, COPY_TARGET_HIGH, COPY_TARGET_LOW);
	uint64_t source =
		wide_argument(channel, COPY_SOURCE_HIGH, COPY_SOURCE_LOW);

	if (!sim_copy(target + done, source + done, piece))
		return SIM_STEP_BAD_ADDRESS;
	channel->copied += piece;
	return channel->copied < length ? SIM_STEP_BUSY : SIM_STEP_DONE;
}

static enum sim_step store_word(uint64_t address, uint32_t value)
{
	return sim_store(address, 4, value) ? SIM_STEP_BUSY :
					      SIM_STEP_BAD_ADDRESS;
}

static uint64_t store_address(const struct channel *channel)
{
	return wide_argument(channel, COMPUTE_STORE_HIGH, COMPUTE_STORE_LOW);
}

static enum sim_step start_grid(struct channel *channel)
{
	if (channel->grid_end)
		return SIM_STEP_WAITING;
	channel->grid = channel->kernel;
	channel->grid_end = store_address(channel);
	channel->grid_value = argument(channel, COMPUTE_STORE) + 1;
	return SIM_STEP_DONE;
}

static enum sim_step step_grid(struct channel *channel)
{
	enum sim_step step = sim_kernel_step(&channel->grid, &channel->random);

	if (step != SIM_STEP_DONE)
		return step;
	step = store_word(channel->grid_end, channel->grid_value);
	channel->grid_end = 0;
	return step;
}

static enum sim_step run_method(struct channel *channel, uint32_t value)
{
	uint32_t method = channel->method;

	if (method >= ENGINE_METHODS_END)
		return SIM_STEP_BAD_COMMAND;
	channel->arguments[method / 4] = value;
	channel->method += channel->method_step;

	if (method == HOST_INTERRUPT) {
		interrupt(channel);
	} else if (method == HOST_SEMAPHORE_EXECUTE) {
		channel->activity = SIGNALLING;
	} else if (method == COPY_LAUNCH) {
		if (channel->subchannel != SUBCHANNEL_COPY)
			return SIM_STEP_BAD_COMMAND;
		channel->copied = 0;
		if (value & COPY_TRANSFER_MASK)
			channel->activity = COPYING;
	} else if (method == COMPUTE_LAUNCH) {
		if (channel->subchannel != SUBCHANNEL_COMPUTE)
			return SIM_STEP_BAD_COMMAND;
		channel->kernel =
			(struct sim_running_kernel){ .gpu = channel->gpu };
		memcpy(&channel->kernel.launch,
		       &channel->arguments[COMPUTE_DESCRIPTOR / 4],
		       sizeof(channel->kernel.launch));
		channel->activity = value == LAUNCH_AS_GRID ? STARTING_GRID :
							      COMPUTING;
	} else if (method == COMPUTE_STORE) {
		return store_word(store_address(channel), value);
	} else if (method == COMPUTE_REPORT) {
		return store_word(wide_argument(channel, COMPUTE_REPORT_HIGH,
						COMPUTE_REPORT_LOW),
				  argument(channel, COMPUTE_REPORT_PAYLOAD));
	}
	return SIM_STEP_BUSY;
}

/*
 * Hardware skips a header of 0. Here it is a fault: the test client writes
 * none, so it means that the pushbuffer had not arrived.
 */
static enum sim_step run_header(struct channel *channel, uint32_t header)
{
	uint32_t opcode = header >> 29, count = header >> 16 & 0x1fff;

	channel->subchannel = header >> 13 & 7;
	channel->method = (header & 0xfff) * 4;
	channel->method_step = opcode == HEADER_INCREMENTING ? 4 : 0;
	if (opcode == HEADER_IMMEDIATE)
		return run_method(channel, count);
	if (opcode != HEADER_INCREMENTING && opcode != HEADER_CONSTANT)
		return SIM_STEP_BAD_COMMAND;
	channel->arguments_left = count;
	return SIM_STEP_BUSY;
}

static enum sim_step fetch_word(struct channel *channel)
{
	uint64_t word;

	if (!sim_load(channel->next_word, 4, &word))
		return SIM_STEP_BAD_ADDRESS;
	channel->next_word += 4;
	channel->words_left--;
	if (!channel->arguments_left)
		return run_header(channel, word);
	channel->arguments_left--;
	return run_method(channel, word);
}

static enum sim_step fetch_entry(struct channel *channel)
{
	uint64_t entry;

	if (atomic_exchange(&rung[channel->gpu][channel - channels], false))
		channel->put = channel->userd[NV_USERD_GP_PUT / 4];
	if (channel->put >= channel->ring_entries)
		return SIM_STEP_BAD_COMMAND;
	if (channel->get == channel->put)
		return SIM_STEP_DONE;

	if (!sim_load(channel->ring + channel->get * 8ULL, 8, &entry))
		return SIM_STEP_BAD_ADDRESS;
	channel->get = (channel->get + 1) % channel->ring_entries;
	if (sim_host->chip != CHIP_BLACKWELL)
		channel->userd[NV_USERD_GP_GET / 4] = channel->get;

	channel->words_left = entry >> ENTRY_LENGTH_SHIFT & ENTRY_LENGTH_MASK;
	if (!channel->words_left) {
		uint8_t opcode = entry >> 32;

		if (opcode == ENTRY_EXTENDED_BASE)
			channel->extended_base = (entry & ENTRY_BASE_MASK)
						 << 32;
		else if (opcode != ENTRY_NOP)
			return SIM_STEP_BAD_COMMAND;
		return SIM_STEP_BUSY;
	}

	channel->next_word = channel->extended_base |
			     (entry & ENTRY_LOW_ADDRESS_MASK);
	if (sim_random(&channel->random) % DELAY_ONE_ENTRY_IN == 0)
		channel->resume_at = tnr_now() + sim_random(&channel->random) %
							 LONGEST_DELAY;
	return SIM_STEP_BUSY;
}

static enum sim_step fetch(struct channel *channel)
{
	enum sim_step step = SIM_STEP_BUSY;

	if (!channel->words_left)
		return fetch_entry(channel);
	for (int i = 0; i < METHODS_PER_STEP && step == SIM_STEP_BUSY &&
			channel->words_left && channel->activity == FETCHING;
	     i++)
		step = fetch_word(channel);
	return step;
}

static enum sim_step step_channel(struct channel *channel)
{
	enum sim_step step;

	if (tnr_now() < channel->resume_at)
		return SIM_STEP_WAITING;

	switch (channel->activity) {
	case SIGNALLING:
		step = run_semaphore(channel);
		break;
	case COPYING:
		step = run_copy(channel);
		break;
	case COMPUTING:
		step = sim_kernel_step(&channel->kernel, &channel->random);
		break;
	case STARTING_GRID:
		step = start_grid(channel);
		break;
	default:
		return fetch(channel);
	}
	if (step != SIM_STEP_DONE)
		return step;
	channel->activity = FETCHING;
	return SIM_STEP_BUSY;
}

enum sim_step sim_channels_step(void)
{
	enum sim_step all = SIM_STEP_DONE;

	for (unsigned int i = 0; i < 2 * channel_end; i++) {
		struct channel *channel = &channels[i / 2];
		bool grid = i % 2;
		enum sim_step step;

		if (!channel->scheduled || channel->disabled ||
		    channel->broken || (grid && !channel->grid_end))
			continue;
		step = grid ? step_grid(channel) : step_channel(channel);
		if (step == SIM_STEP_BAD_ADDRESS)
			report_fault(channel, XID_BAD_ADDRESS);
		else if (step == SIM_STEP_BAD_COMMAND)
			report_fault(channel, XID_BAD_PUSHBUFFER);
		else if (step != SIM_STEP_DONE && all != SIM_STEP_BUSY)
			all = step;
	}
	return all;
}
