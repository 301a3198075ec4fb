/* SPDX-License-Identifier: MIT */
/* Submitting work and waiting for it, which takes no call to the driver. */
#include <poll.h>
#include <sched.h>

#include "tests/client/client.h"

/* As in libcuda: two pages of ring, then a page for the USERD. */
#define RING_SIZE (RING_ENTRIES * sizeof(uint64_t))
#define RING_STRIDE (RING_SIZE + PAGE)
/* The completion semaphores of all channels share this page. */
#define COMPLETION_PAGE 15

/* A channel writes one half of its pushbuffer while the other drains. */
#define HALF_WORDS (128 * KIB / 4)
#define LONGEST_SEGMENT (4 * KIB / 4)

/* Virtual addresses in plain lines, and a flush at the end. */
#define COPY_FLAGS 0x186

static void put_entry(struct channel *channel, uint64_t entry)
{
	channel->ring[channel->put] = entry;
	channel->put = (channel->put + 1) % RING_ENTRIES;
}

static uint32_t ask_id(const struct channel *channel)
{
	uint32_t id = UINT32_MAX;
	struct channel_list list = { 1, 0, address_of(&channel->handle),
				     address_of(&id) };

	CHECK_EQUAL(rm_control(channel->context, channel->context->device,
			       NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST, &list,
			       sizeof(list)),
		    NV_OK);
	return id;
}

static void add_engine(const struct channel *channel, uint32_t class_id,
		       void *params, size_t size)
{
	uint32_t engine[] = { rm_alloc(channel->context, channel->handle,
				       class_id, params, size),
			      0, 0, 0 };

	CHECK_EQUAL(rm_control(channel->context, channel->handle,
			       NV906F_CTRL_GET_CLASS_ENGINEID, engine,
			       sizeof(engine)),
		    NV_OK);
	class_id = sim_class_on(channel->context->chip, class_id);
	CHECK(engine[1] == class_id && engine[2] == class_id && engine[3] == 1);
}

static void ask_context_size(const struct channel *channel)
{
	uint32_t params[] = { channel->handle, 0, 0, 0 };

	CHECK_EQUAL(rm_control(channel->context, channel->context->subdevice,
			       NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE, params,
			       sizeof(params)),
		    NV_OK);
	CHECK_EQUAL(tnr_get64(params, 8), SIM_CONTEXT_SIZE);
}

static void ask_token(struct channel *channel, uint32_t id)
{
	CHECK_EQUAL(rm_control(channel->context, channel->handle,
			       NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
			       &channel->submit_token,
			       sizeof(channel->submit_token)),
		    NV_OK);
	CHECK_EQUAL(id, channel->submit_token & 0xfff);
}

static void create_objects(struct channel *channel, size_t ring_offset)
{
	struct context *context = channel->context;
	struct buffer notifier = buffer_alloc_notifier(context);
	struct nv_channel_params params = {
		.error_memory = notifier.handle,
		.buffer_memory = context->rings.handle,
		.ring_address = address_of(channel->ring),
		.ring_entries = RING_ENTRIES,
		.userd_memory = { context->rings.handle },
		.userd_offset = { ring_offset + RING_SIZE },
	};
	uint32_t copy_engine[] = { 0, 1 }, id;
	uint8_t enable[3] = { true };
	const struct tnr_row *schedule =
		tnr_abi_row(context->abi, TNR_ABI_CONTROL, CONTROL_SCHEDULE);

	channel->notifier = (void *)notifier.bytes;
	channel->handle = rm_alloc(context, context->group, CLASS_CHANNEL,
				   &params, sizeof(params));
	id = ask_id(channel);
	add_engine(channel, CLASS_COMPUTE, NULL, 0);
	add_engine(channel, CLASS_COPY, copy_engine, sizeof(copy_engine));
	if (!context->skips_tokens)
		ask_token(channel, id);
	ask_context_size(channel);
	uvm_register(context, COMMAND_REGISTER_CHANNEL, channel->handle);
	CHECK_EQUAL(rm_control(context, context->group, CONTROL_SCHEDULE,
			       enable, schedule->size ?: sizeof(enable)),
		    NV_OK);
}

struct channel *channel_open(struct context *context)
{
	struct channel *channel = tnr_zalloc(sizeof(*channel));
	unsigned int index = context->channel_count++;
	uint8_t *ring = context->rings.bytes + index * RING_STRIDE;

	CHECK_THAT(index, <, MAX_CHANNELS);
	channel->context = context;
	channel->release_flags = NV_SEM_AFTER_IDLE;
	channel->ring = (void *)ring;
	channel->userd = (void *)(ring + RING_SIZE);
	channel->words =
		(uint32_t *)context->pushbuffer.bytes + index * 2 * HALF_WORDS;
	channel->completed = (void *)(context->counters.bytes +
				      COMPLETION_PAGE * PAGE + index * 16);
	create_objects(channel, index * RING_STRIDE);

	/* An entry holds 40 bits of an address. This one gives the rest. */
	put_entry(channel,
		  (uint64_t)ENTRY_EXTENDED_BASE << 32 |
			  (address_of(channel->words) >> 32 & ENTRY_BASE_MASK));
	return channel;
}

struct channel *channel_open_first(void)
{
	return channel_open(context_open());
}

void push_word(struct channel *channel, uint32_t word)
{
	CHECK(channel->segment_end - channel->segment_start < LONGEST_SEGMENT);
	channel->words[channel->segment_end++] = word;
}

static void push_header(struct channel *channel, uint32_t opcode,
			uint32_t subchannel, uint32_t method, uint32_t count)
{
	push_word(channel,
		  opcode << 29 | count << 16 | subchannel << 13 | method / 4);
}

static void push_methods(struct channel *channel, uint32_t subchannel,
			 uint32_t first, const void *arguments, size_t size)
{
	push_header(channel, HEADER_INCREMENTING, subchannel, first, size / 4);
	for (size_t at = 0; at < size; at += 4)
		push_word(channel, tnr_get32(arguments, at));
}

void push_copy(struct channel *channel, void *target, const void *source,
	       size_t size)
{
	const uint32_t addresses[] = { address_of(source) >> 32,
				       address_of(source),
				       address_of(target) >> 32,
				       address_of(target) };
	const uint32_t length = size;

	push_methods(channel, SUBCHANNEL_COPY, COPY_SOURCE_HIGH, addresses,
		     sizeof(addresses));
	push_methods(channel, SUBCHANNEL_COPY, COPY_LENGTH, &length,
		     sizeof(length));
	push_header(channel, HEADER_IMMEDIATE, SUBCHANNEL_COPY, COPY_LAUNCH,
		    COPY_FLAGS);
}

void push_launch(struct channel *channel, const struct sim_launch *launch)
{
	push_methods(channel, SUBCHANNEL_COMPUTE, COMPUTE_DESCRIPTOR, launch,
		     sizeof(*launch));
	push_header(channel, HEADER_IMMEDIATE, SUBCHANNEL_COMPUTE,
		    COMPUTE_LAUNCH, 0);
}

void push_fill(struct channel *channel, void *bytes, size_t size, uint64_t seed)
{
	push_launch(channel, &(struct sim_launch){ .kernel = SIM_KERNEL_FILL,
						   .data = address_of(bytes),
						   .count = size / 8,
						   .width = 8,
						   .stride = 8,
						   .value = seed });
}

static void push_semaphore(struct channel *channel, const void *semaphore,
			   uint64_t value, uint32_t flags)
{
	const uint32_t arguments[] = { address_of(semaphore),
				       address_of(semaphore) >> 32, value,
				       value >> 32, flags | SEMAPHORE_64_BITS };

	push_methods(channel, 0, HOST_SEMAPHORE_LOW, arguments,
		     sizeof(arguments));
}

void push_release(struct channel *channel, void *semaphore, uint64_t value,
		  uint32_t flags)
{
	push_semaphore(channel, semaphore, value, SEMAPHORE_RELEASE | flags);
}

void push_acquire(struct channel *channel, const void *semaphore,
		  uint64_t at_least)
{
	push_semaphore(channel, semaphore, at_least,
		       SEMAPHORE_ACQUIRE_AT_LEAST);
}

void push_interrupt(struct channel *channel)
{
	push_header(channel, HEADER_IMMEDIATE, 0, HOST_INTERRUPT, 0);
}

static void open_segment(struct channel *channel)
{
	size_t half = channel->segment_start / HALF_WORDS;

	if (channel->segment_end + LONGEST_SEGMENT >= (half + 1) * HALF_WORDS) {
		channel_wait(channel, channel->completed,
			     channel->other_half_used);
		channel->other_half_used = channel->submitted;
		channel->segment_end = !half * HALF_WORDS;
	}
	channel->segment_start = channel->segment_end;
}

static void enqueue_segment(struct channel *channel)
{
	const uint32_t *start = channel->words + channel->segment_start;
	uint64_t length = channel->segment_end - channel->segment_start;
	const uint64_t most_in_ring = RING_ENTRIES - 2;

	if (channel->submitted > most_in_ring)
		channel_wait(channel, channel->completed,
			     channel->submitted - most_in_ring);

	/* These fences pair with the GPU's reads, which go in reverse order. */
	atomic_thread_fence(memory_order_release);
	put_entry(channel, (address_of(start) & ENTRY_LOW_ADDRESS_MASK) |
				   length << ENTRY_LENGTH_SHIFT);
	atomic_thread_fence(memory_order_release);
	channel->userd[NV_USERD_GP_PUT / 4] = channel->put;
}

void channel_enqueue(struct channel *channel)
{
	push_release(channel, channel->completed, ++channel->submitted,
		     channel->release_flags);
	enqueue_segment(channel);
}

void channel_ring(struct channel *channel)
{
	atomic_thread_fence(memory_order_seq_cst);
	*channel->context->doorbell = channel->submit_token;
	open_segment(channel);
}

uint64_t channel_submit(struct channel *channel)
{
	channel_enqueue(channel);
	channel_ring(channel);
	return channel->submitted;
}

void channel_launch_grid(struct channel *channel,
			 const struct sim_launch *launch, uint32_t *end,
			 uint32_t number)
{
	const uint32_t store[] = { address_of(end) >> 32, address_of(end) };
	const uint32_t report[] = { address_of((void *)channel->completed) >>
					    32,
				    address_of((void *)channel->completed),
				    ++channel->submitted, 4 };

	push_methods(channel, SUBCHANNEL_COMPUTE, COMPUTE_DESCRIPTOR, launch,
		     sizeof(*launch));
	push_methods(channel, SUBCHANNEL_COMPUTE, COMPUTE_STORE_HIGH, store,
		     sizeof(store));
	push_header(channel, HEADER_CONSTANT, SUBCHANNEL_COMPUTE, COMPUTE_STORE,
		    1);
	push_word(channel, 4 * number + 1);
	push_header(channel, HEADER_IMMEDIATE, SUBCHANNEL_COMPUTE,
		    COMPUTE_LAUNCH, LAUNCH_AS_GRID);
	push_methods(channel, SUBCHANNEL_COMPUTE, COMPUTE_REPORT_HIGH, report,
		     sizeof(report));
	enqueue_segment(channel);
	channel_ring(channel);
}

static uint32_t fault_of(const struct channel *channel)
{
	return channel->notifier->status ? channel->notifier->info32 ?: -1U : 0;
}

bool channel_is_idle(const struct channel *channel)
{
	CHECK_EQUAL(fault_of(channel), 0);
	return *channel->completed >= channel->submitted;
}

uint32_t channel_try_wait(const struct channel *channel, const void *semaphore,
			  uint64_t at_least)
{
	while (load64(semaphore) < at_least) {
		if (fault_of(channel))
			return fault_of(channel);
		sched_yield();
	}
	(void)channel->context->registers[NV_USERMODE_ERRORS / 4];
	return 0;
}

void channel_wait(const struct channel *channel, const void *semaphore,
		  uint64_t at_least)
{
	uint32_t xid = channel_try_wait(channel, semaphore, at_least);

	CHECK_EQUAL(xid, 0);
}

uint32_t channel_try_finish(struct channel *channel)
{
	if (channel->segment_end != channel->segment_start)
		channel_submit(channel);
	return channel_try_wait(channel, channel->completed,
				channel->submitted);
}

void channel_finish(struct channel *channel)
{
	uint32_t xid = channel_try_finish(channel);

	CHECK_EQUAL(xid, 0);
}

void channel_finish_asleep(struct channel *channel, int event)
{
	struct pollfd wait = { .fd = event, .events = POLLIN };

	push_release(channel, channel->completed, ++channel->submitted,
		     channel->release_flags);
	push_interrupt(channel);
	enqueue_segment(channel);
	channel_ring(channel);

	/* No time limit: an event that outruns its semaphore must hang this. */
	while (!channel_is_idle(channel)) {
		CHECK_EQUAL(poll(&wait, 1, -1), 1);
		CHECK_EQUAL(wait.revents, POLLIN);
	}
}

bool channel_sees_pattern(struct channel *channel, const void *bytes,
			  size_t size, uint64_t seed)
{
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, size);
	bool holds;

	push_copy(channel, copy.bytes, bytes, size);
	channel_finish(channel);
	holds = pattern_holds(copy.bytes, size, seed);
	buffer_free(channel->context, &copy);
	return holds;
}
