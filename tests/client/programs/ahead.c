// SPDX-License-Identifier: MIT
/*
 * Calls that are made ahead change no result. Each process of a case starts as the
 * last one did, and so has its calls foreseen, until it does something else.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "lib/abi/effect.h"
#include "tests/client/client.h"

#define STEPS 40
#define PROCESSES 12
#define SLOTS 6
#define SLOT_SIZE (2 * MIB)

struct slot {
	uint32_t memory;
	bool has_range, mapped, registered;
	/* What the memory holds, or 0. */
	uint64_t seed;
};

struct process {
	struct channel *channel;
	struct context *context;
	uint8_t *base;
	uint32_t peer;
	uint64_t free_at_first;
	struct slot slots[SLOTS];
};

static uint32_t on_range(const struct process *process, uint32_t command,
			 size_t slot)
{
	uint64_t range[] = { address_of(process->base + slot * SLOT_SIZE),
			     SLOT_SIZE };

	return uvm_call(process->context, process->context->uvm, command, range,
			sizeof(range));
}

static uint32_t map(const struct process *process, size_t slot)
{
	const struct context *context = process->context;
	const struct nv_uvm_range range = {
		address_of(process->base + slot * SLOT_SIZE), SLOT_SIZE, 0
	};
	const struct nv_uvm_map_external_tail tail = {
		context->ctl, context->client, process->slots[slot].memory, 0
	};
	const size_t size = uvm_size(context, UVM_MAP_EXTERNAL_ALLOCATION);
	tnr_scoped char *params = tnr_zalloc(size);

	memcpy(mempcpy(params, &range, sizeof(range)), context->uuid, 16);
	tnr_put64(params, size - sizeof(tail) - 8, 1);
	memcpy(params + size - sizeof(tail), &tail, sizeof(tail));
	return uvm_call(context, context->uvm, UVM_MAP_EXTERNAL_ALLOCATION,
			params, size);
}

static void allocate(struct process *process, size_t index)
{
	uint8_t params[NV_MEMORY_SIZE_AT + 8] = { 0 };

	tnr_put64(params, NV_MEMORY_SIZE_AT, SLOT_SIZE);
	process->slots[index].memory =
		rm_alloc(process->context, process->context->device,
			 NV01_MEMORY_LOCAL_USER, params, sizeof(params));
}

static void switch_video(struct process *process, size_t index, bool on)
{
	struct slot *slot = &process->slots[index];
	struct nv_register_vidmem params = {
		.memory = slot->memory,
		.address = address_of(process->base + index * SLOT_SIZE),
		.size = SLOT_SIZE,
	};
	const uint32_t status = rm_control(
		process->context, process->peer,
		on ? NV503C_CTRL_CMD_REGISTER_VIDMEM :
		     NV503C_CTRL_CMD_UNREGISTER_VIDMEM,
		&params, on ? sizeof(params) : sizeof(params.memory));

	CHECK_EQUAL(!status, slot->memory && slot->registered != on);
	slot->registered = slot->memory && on;
}

static void release(struct process *process, size_t index)
{
	struct slot *slot = &process->slots[index];
	struct context *context = process->context;

	CHECK_EQUAL(!on_range(process, UVM_FREE, index), slot->has_range);
	if (slot->memory)
		CHECK_EQUAL(rm_free(context, context->device, slot->memory),
			    NV_OK);
	*slot = (struct slot){ 0 };
}

/* As cudaMalloc() does it, from where the slot is, and for so many calls. */
static void set_up(struct process *process, size_t index, unsigned int calls)
{
	struct slot *slot = &process->slots[index];

	if (!slot->memory)
		allocate(process, index);
	if (calls > 1)
		switch_video(process, index, true);
	if (calls > 2) {
		CHECK_EQUAL(!on_range(process, UVM_CREATE_EXTERNAL_RANGE,
				      index),
			    !slot->has_range);
		slot->has_range = true;
	}
	if (calls > 3 && !slot->mapped) {
		CHECK_EQUAL(map(process, index), NV_OK);
		slot->mapped = true;
	}
}

static void use(struct process *process, size_t index, uint64_t seed)
{
	struct slot *slot = &process->slots[index];
	uint8_t *bytes = process->base + index * SLOT_SIZE;

	if (!slot->mapped)
		return;
	CHECK(!slot->seed ||
	      channel_sees_pattern(process->channel, bytes, PAGE, slot->seed));
	slot->seed = seed | 1;
	push_fill(process->channel, bytes, PAGE, slot->seed);
	channel_finish(process->channel);
}

/* Nothing is left of a guess: no memory, no handle and no range. */
static void audit(struct process *process)
{
	uint64_t held = 0;

	for (size_t i = 0; i < SLOTS; i++)
		held += process->slots[i].memory ? SLOT_SIZE : 0;
	CHECK_EQUAL(process->free_at_first -
			    context_free_memory(process->context),
		    held);
	for (size_t i = 0; i < SLOTS; i++)
		CHECK_EQUAL(!on_range(process, COMMAND_VALIDATE_RANGE, i),
			    process->slots[i].has_range);
}

static void take_step(struct process *process, uint32_t choice)
{
	const size_t index = choice / 16 % SLOTS;

	if (choice % 16 < 5)
		set_up(process, index, 4);
	else if (choice % 16 < 8)
		set_up(process, index, choice % 16 - 4);
	else if (choice % 16 < 10)
		release(process, index);
	else if (choice % 16 < 12)
		switch_video(process, index, false);
	else if (choice % 16 < 15)
		use(process, index, choice);
	else
		audit(process);
}

static void start(struct process *process)
{
	uint8_t *space = mmap(NULL, 64 * MIB, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*process = (struct process){ .channel = channel_open_first() };
	process->context = process->channel->context;
	process->base = (uint8_t *)ROUND_UP(address_of(space), 32 * MIB);
	process->peer = rm_alloc(process->context, process->context->subdevice,
				 NV50_THIRD_PARTY_P2P, NULL, 0);
	process->free_at_first = context_free_memory(process->context);
}

static void run_steps(int socket tnr_unused, void *argument)
{
	const uint32_t *choices = argument;
	struct process process;

	start(&process);
	for (size_t i = 0; i < STEPS; i++)
		take_step(&process, choices[i]);
	audit(&process);
	for (size_t i = 0; i < SLOTS; i++)
		use(&process, i, i);
	/* The next process must find the same memory free. */
	rm_free(process.context, process.context->client,
		process.context->client);
	exit(EXIT_SUCCESS);
}

static void programs_that_part(int variant tnr_unused)
{
	uint32_t choices[STEPS];

	for (size_t i = 0; i < STEPS; i++)
		choices[i] = case_random();
	for (unsigned int left = port_rounds(PROCESSES); left; left--) {
		struct peer peer = peer_start(run_steps, choices);

		peer_join(&peer);
		for (int i = 0; i < 3; i++)
			choices[case_random() % STEPS] = case_random();
	}
}

/* The range of the second allocation is taken, so its mapping must not follow. */
static void taken_range_keeps_its_memory(int variant tnr_unused)
{
	struct process process;

	start(&process);
	set_up(&process, 0, 4);
	use(&process, 0, 5);
	allocate(&process, 0);
	CHECK(on_range(&process, UVM_CREATE_EXTERNAL_RANGE, 0));
	use(&process, 0, 7);
}

static uint32_t list_gpus(const struct context *context)
{
	uint32_t ids[32] = { 0 };

	return rm_control(context, context->client,
			  NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS, ids,
			  sizeof(ids));
}

static void keep_one_client(int socket tnr_unused, void *argument)
{
	const struct context *both[] = { context_open_bare(0),
					 context_open_bare(0) };
	const int kept = *(int *)argument;
	const struct context *freed = both[!kept];

	CHECK_EQUAL(rm_free(freed, freed->client, freed->client), NV_OK);
	for (int i = 0; i < 10; i++)
		CHECK_EQUAL(list_gpus(both[kept]), NV_OK);
	exit(EXIT_SUCCESS);
}

/* The second process's guesses name the root client that it has just freed. */
static void other_client_is_freed(int variant tnr_unused)
{
	for (int kept = 0; kept < 2; kept++) {
		struct peer peer = peer_start(keep_one_client, &kept);

		peer_join(&peer);
	}
}

/* For tests/ports/counts.sh, as are the next. */
static void allocate_and_free(int variant tnr_unused)
{
	struct process process;

	start(&process);
	for (unsigned int left = case_scale(); left; left--) {
		set_up(&process, 0, 4);
		switch_video(&process, 0, false);
		release(&process, 0);
	}
}

static void start_up(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	const int event = context_open_event(channel->context);

	for (int i = 1; i < MAX_CHANNELS; i++)
		channel = channel_open(channel->context);
	push_launch(channel,
		    &(struct sim_launch){ .kernel = SIM_KERNEL_EMPTY });
	channel_finish_asleep(channel, event);
}

const struct test_case test_cases[] = {
	{ "programs-that-part", programs_that_part, 0 },
	{ "taken-range", taken_range_keeps_its_memory, 0 },
	{ "other-client", other_client_is_freed, 0 },
	{ "allocate-and-free", allocate_and_free, 0 },
	{ "start-up", start_up, 0 },
	{ 0 },
};
