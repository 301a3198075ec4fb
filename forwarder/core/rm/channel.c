// SPDX-License-Identifier: MIT
/*
 * Channels. CUDA launches with no system call: it writes commands, appends an
 * entry to a ring, stores the ring's new end (GPPut) in the channel's USERD, and
 * stores a token to a doorbell. The token never changes, so GPPut is what we
 * watch, and the doorbell serves only to wake the session.
 */
#include "forwarder/core/rm/private.h"
#include "lib/abi/fence.h"

#include <stdlib.h>

struct tnr_channel {
	struct tnr_rm_object *object;
	struct nv_channel_params params;
	bool has_loss_write;

	/* Each is set once it is known. A ring that is not direct is compared. */
	struct tnr_rm_mapping *userd, *ring;
	uint64_t userd_at, ring_at;
	bool direct_ring;
	uint32_t usermode;

	/* GPPut as far as its commands have been sent, and as far as rung. */
	uint32_t sent, rung;
	uint64_t extended_base, commands_end;
	/* Where its first commands lay, if that may be a pushbuffer. */
	uint32_t pushbuffer;
	bool started;
	/* How its commands end; and the last fence that they could be given. */
	struct tnr_fence_finder finder;
	struct tnr_fence fence;
	/* For the next SUBMIT: struct tnr_wire_word, and TNR_SUBMIT_*. */
	struct tnr_buffer grid_ends;
	uint32_t submit_flags;

	/* Without GPGet, only its semaphores tell the application of room. */
	bool has_get;
	/* A quarter of the ring is full, as far as the application can tell. */
	bool filling, peeking;
	uint64_t peek_at, peek_pause;
};

#define for_each_channel(channel, rm)                                     \
	for (size_t i = 0; i < (rm)->channels.count &&                    \
			   ((channel) = (rm)->channels.entries[i].value); \
	     i++)

static uint32_t userd_word(const struct tnr_channel *channel, uint32_t offset)
{
	const uint8_t *userd = channel->userd->memory->view + channel->userd_at;

	/* Pairs with the fence that libcuda puts before its store of GPPut. */
	return __atomic_load_n((const uint32_t *)(userd + offset),
			       __ATOMIC_ACQUIRE);
}

static uint32_t ring_pages(const struct tnr_channel *channel)
{
	return (uint64_t)channel->params.ring_entries * NV_ENTRY_SIZE /
	       TNR_PAGE_SIZE;
}

const char *tnr_channel_check(struct tnr_rm *rm, uint32_t client,
			      const struct nv_channel_params *params)
{
	const struct tnr_rm_object *userd =
		tnr_rm_find(rm, client, params->userd_memory[0]);

	if (!userd || userd->registered)
		return "cannot serve a channel unless its USERD lies in memory that this process has allocated from the driver";
	if (!params->ring_entries || params->userd_offset[0] % NV_USERD_SIZE)
		return "cannot serve a channel that has no ring, or whose USERD is not aligned";
	return NULL;
}

void tnr_channel_create(struct tnr_rm *rm, struct tnr_rm_object *object,
			const struct nv_channel_params *params)
{
	struct tnr_channel *channel = tnr_zalloc(sizeof(*channel));
	const struct tnr_row *row = tnr_abi_row(
		rm->connection->abi, TNR_ABI_CLASS, object->node.class_id);

	channel->params = *params;
	channel->has_get = !(row->flags & TNR_ROW_NO_GET);
	channel->object = object;
	object->channel = channel;
	tnr_map_put(&rm->channels, (uintptr_t)channel, channel);
}

static void unbind(struct tnr_channel *channel)
{
	if (channel->userd)
		tnr_region_end_direct(channel->userd->region,
				      channel->userd_at / TNR_PAGE_SIZE, 1);
	if (channel->direct_ring)
		tnr_region_end_direct(channel->ring->region,
				      channel->ring_at / TNR_PAGE_SIZE,
				      ring_pages(channel));
	channel->userd = channel->ring = NULL;
	channel->direct_ring = channel->filling = channel->peeking = false;
}

void tnr_channel_destroy(struct tnr_rm *rm, struct tnr_channel *channel)
{
	unbind(channel);
	tnr_map_remove(&rm->channels, (uintptr_t)channel);
	tnr_buffer_free(&channel->grid_ends);
	free(channel);
}

void tnr_channel_forget_mapping(struct tnr_rm_mapping *mapping)
{
	struct tnr_channel *channel;

	for_each_channel(channel, mapping->rm) {
		if (channel->userd == mapping || channel->ring == mapping)
			unbind(channel);
		if (channel->usermode == mapping->id)
			channel->usermode = 0;
	}
}

static struct tnr_rm_mapping *find_memory(struct tnr_rm *rm,
					  const struct tnr_channel *channel,
					  uint32_t handle, uint64_t *offset,
					  uint64_t size)
{
	struct tnr_rm_mapping *mapping = tnr_rm_mapping_locate(
		tnr_rm_find(rm, channel->object->node.client, handle), offset,
		size);

	return mapping && !mapping->spec.read_only ? mapping : NULL;
}

/* The last one mapped for the channel's device, which libcuda rings too. */
static uint32_t find_usermode(struct tnr_rm *rm,
			      const struct tnr_channel *channel)
{
	for (size_t i = rm->usermodes.count; i--;) {
		struct tnr_rm_mapping *mapping = rm->usermodes.entries[i].value;

		if (!mapping->spec.read_only && mapping->object &&
		    tnr_object_device(&mapping->object->node) ==
			    tnr_object_device(&channel->object->node))
			return mapping->id;
	}
	return 0;
}

/* Only whole pages beside the USERD are sure to hold nothing but the ring. */
static void bind_ring(struct tnr_rm *rm, struct tnr_channel *channel)
{
	uint64_t size = (uint64_t)channel->params.ring_entries * NV_ENTRY_SIZE;
	struct tnr_rm_mapping *ring = tnr_uvm_resolve(
		rm, channel->object->node.client, channel->params.ring_address,
		size, &channel->ring_at);

	channel->ring = ring;
	channel->direct_ring = ring == channel->userd && !channel->started &&
			       !((channel->ring_at | size) % TNR_PAGE_SIZE);
	if (!channel->direct_ring)
		return;
	/* What was written to these pages so far still goes the ordinary way. */
	tnr_regions_send(rm->regions);
	tnr_region_make_direct(ring->region, channel->ring_at / TNR_PAGE_SIZE,
			       ring_pages(channel));
}

static void bind(struct tnr_rm *rm, struct tnr_channel *channel)
{
	uint64_t at = channel->params.userd_offset[0];
	struct tnr_rm_mapping *userd =
		find_memory(rm, channel, channel->params.userd_memory[0], &at,
			    NV_USERD_SIZE);

	if (!userd)
		return;
	/* What was written to these pages so far still goes the ordinary way. */
	tnr_regions_send(rm->regions);
	channel->userd = userd;
	channel->userd_at = at;
	memset(userd->memory->view + at, 0, NV_USERD_SIZE);
	tnr_put32(userd->memory->view, at + NV_USERD_GP_PUT, channel->sent);
	tnr_region_make_direct(userd->region, at / TNR_PAGE_SIZE, 1);
	tnr_region_keep_on_loss(userd->region);
}

/* libcuda spins until a semaphore moves, or the error notifier is written. */
static void set_loss_write(struct tnr_rm *rm, struct tnr_channel *channel)
{
	struct nv_notification lost = { .info32 = NV_XID_GPU_LOST,
					.status = 0xffff };
	uint64_t at = 0;
	struct tnr_rm_mapping *notifier = find_memory(
		rm, channel, channel->params.error_memory, &at, sizeof(lost));

	if (notifier)
		rm->connection->port->ops->on_loss(rm->connection->port,
						   notifier->memory, at, &lost);
	channel->has_loss_write = notifier;
}

void tnr_channel_bind_all(struct tnr_rm *rm)
{
	struct tnr_channel *channel;

	for_each_channel(channel, rm) {
		if (!channel->userd)
			bind(rm, channel);
		if (channel->userd && !channel->ring)
			bind_ring(rm, channel);
		if (!channel->usermode)
			channel->usermode = find_usermode(rm, channel);
		if (!channel->has_loss_write)
			set_loss_write(rm, channel);
	}
}

/* An end outside the ring is no launch, nor one with no doorbell to ring. */
static uint32_t read_put(const struct tnr_channel *channel)
{
	uint32_t put = userd_word(channel, NV_USERD_GP_PUT);

	return put < channel->params.ring_entries && channel->usermode ?
		       put :
		       channel->sent;
}

bool tnr_channel_has_work(void *context)
{
	return tnr_rm_has_work(context);
}

bool tnr_rm_has_work(const struct tnr_rm *rm)
{
	struct tnr_channel *channel;

	for_each_channel(channel, rm)
		if (channel->userd && read_put(channel) != channel->sent)
			return true;
	return false;
}

static bool track_grid(struct tnr_rm *rm, struct tnr_channel *channel,
		       const struct tnr_fence *store)
{
	uint64_t offset;
	const struct tnr_rm_mapping *mapping =
		tnr_uvm_resolve(rm, channel->object->node.client,
				store->address, sizeof(store->value), &offset);
	struct tnr_wire_word end;

	if (!mapping)
		return false;
	end = (struct tnr_wire_word){
		mapping->id,
		tnr_hint_grid_end(mapping->object->use, store->value), offset
	};
	if (!end.value)
		return false;
	if (channel->grid_ends.size < TNR_MAX_GRID_ENDS * sizeof(end))
		tnr_buffer_put(&channel->grid_ends, &end, sizeof(end));
	else
		channel->submit_flags |= TNR_SUBMIT_UNTRACKED;
	return true;
}

/* @words is NULL for commands that cannot be read. */
static void follow_commands(struct tnr_rm *rm, struct tnr_channel *channel,
			    const uint32_t *words, size_t count)
{
	const bool known = rm->connection->hints &&
			   tnr_hint_knows_macros(&channel->object->node);
	struct tnr_launches launches;
	bool tracked = false;

	tnr_fence_follow(&channel->finder, words, count, &launches);
	for (unsigned int i = 0; i < launches.store_count; i++)
		tracked |= track_grid(rm, channel, &launches.stores[i]);
	if (!tracked && (known ? launches.certain : launches.possible))
		channel->submit_flags |= TNR_SUBMIT_UNTRACKED;
}

static void send_entry_commands(struct tnr_rm *rm, struct tnr_channel *channel,
				uint64_t entry)
{
	uint64_t size = NV_ENTRY_BYTES(entry), offset;
	struct tnr_rm_mapping *mapping;

	if (!size) {
		if (NV_ENTRY_OPCODE(entry) == NV_OPCODE_EXTENDED_BASE)
			channel->extended_base = NV_ENTRY_EXTENDED_BASE(entry);
		return;
	}
	mapping = tnr_uvm_resolve(rm, channel->object->node.client,
				  channel->extended_base |
					  NV_ENTRY_ADDRESS(entry),
				  size, &offset);

	follow_commands(rm, channel,
			mapping ? (void *)(mapping->memory->view + offset) :
				  NULL,
			size / sizeof(uint32_t));

	if (mapping && !channel->started && !mapping->spec.read_only) {
		tnr_region_note_first_commands(mapping->region);
		if (tnr_hint_is_pushbuffer(&channel->object->node,
					   mapping->object->use,
					   mapping->memory->pages))
			channel->pushbuffer = mapping->id;
	}
	channel->started = true;
	if (mapping) {
		tnr_region_send_commands(mapping->region, offset, size,
					 channel->commands_end);
		channel->commands_end = offset + size;
	}
}

static void send_entries(struct tnr_rm *rm, struct tnr_channel *channel,
			 uint32_t first, uint32_t end)
{
	const uint8_t *ring = channel->ring->memory->view + channel->ring_at;

	for (uint64_t index = first; index < end; index++)
		send_entry_commands(rm, channel,
				    tnr_get64(ring, index * NV_ENTRY_SIZE));
	if (channel->direct_ring)
		tnr_region_send_direct(channel->ring->region,
				       channel->ring_at +
					       (uint64_t)first * NV_ENTRY_SIZE,
				       (uint64_t)(end - first) * NV_ENTRY_SIZE);
}

bool tnr_channel_send_commands(void *context)
{
	struct tnr_rm *rm = context;
	struct tnr_channel *channel;
	bool any = false;

	for_each_channel(channel, rm) {
		uint32_t put = channel->userd ? read_put(channel) :
						channel->sent;

		if (channel->ring && put < channel->sent) {
			send_entries(rm, channel, channel->sent,
				     channel->params.ring_entries);
			channel->sent = 0;
		}
		if (channel->ring && put > channel->sent)
			send_entries(rm, channel, channel->sent, put);
		if (!channel->ring && put != channel->sent)
			follow_commands(rm, channel, NULL, 0);
		channel->sent = put;
		any |= put != channel->rung;
	}
	return any;
}

static void check_filling(struct tnr_channel *channel)
{
	uint32_t entries = channel->params.ring_entries;
	uint32_t get = userd_word(channel, NV_USERD_GP_GET) % entries;

	channel->filling = channel->has_get &&
			   (channel->rung + entries - get) % entries >
				   entries / 4;
}

/*
 * Only a counter of the channel's own will do: one that the driver allocated,
 * that its commands have always ended with, and that grows.
 */
static struct tnr_wire_word find_fence(struct tnr_rm *rm,
				       struct tnr_channel *channel)
{
	const struct tnr_fence *found = &channel->finder.fence;
	struct tnr_fence *last = &channel->fence;
	struct tnr_rm_mapping *mapping = NULL;
	uint64_t offset;

	if (channel->finder.is_last &&
	    (!last->address || (found->address == last->address &&
				(int32_t)(found->value - last->value) > 0)))
		mapping = tnr_uvm_resolve(rm, channel->object->node.client,
					  found->address, sizeof(found->value),
					  &offset);
	if (!mapping || mapping->spec.device)
		return (struct tnr_wire_word){ 0 };

	if (!last->address) {
		tnr_region_keep_on_loss(mapping->region);
		if (mapping->object->use == TNR_USE_COUNTERS)
			tnr_region_classify(mapping->region, TNR_KIND_COUNTERS);
	}
	*last = *found;
	return (struct tnr_wire_word){ mapping->id, found->value, offset };
}

static void submit(struct tnr_rm *rm, struct tnr_channel *channel)
{
	struct tnr_rm_mapping *pushbuffer =
		tnr_map_get(&rm->mappings, channel->pushbuffer);
	const struct tnr_wire_submit wire = {
		.put = { channel->userd->id, channel->sent,
			 channel->userd_at + NV_USERD_GP_PUT },
		.fence = find_fence(rm, channel),
		.client = channel->object->node.client,
		.channel = channel->object->node.handle,
		.usermode = channel->usermode,
		.flags = channel->submit_flags,
	};
	struct tnr_link *link = &rm->connection->link;

	if (pushbuffer)
		tnr_uvm_protect(pushbuffer, TNR_KIND_PUSHBUFFER);
	channel->pushbuffer = 0;
	tnr_link_begin(link, TNR_FRAME_SUBMIT, &wire, sizeof(wire));
	tnr_buffer_put(&link->out, channel->grid_ends.data,
		       channel->grid_ends.size);
	tnr_link_end(link);
	tnr_buffer_reset(&channel->grid_ends);
	channel->submit_flags = 0;
	channel->rung = channel->sent;
	channel->peek_pause = TNR_FIRST_PEEK_PAUSE;
	check_filling(channel);
	rm->connection->stats.submits++;
	rm->connection->active = true;
	tnr_regions_note_submit(rm->regions);
}

void tnr_channel_submit(void *context)
{
	struct tnr_rm *rm = context;
	struct tnr_channel *channel;

	for_each_channel(channel, rm)
		if (channel->rung != channel->sent && channel->userd &&
		    channel->usermode)
			submit(rm, channel);
}

/* Reading GPGet is slow, and matters only to a writer that may run out of room. */
bool tnr_rm_track_gets(struct tnr_rm *rm)
{
	struct tnr_channel *channel;
	bool any = false;

	for_each_channel(channel, rm) {
		struct tnr_wire_word peek;

		if (!channel->filling)
			continue;
		any = true;
		if (channel->peeking || rm->connection->now < channel->peek_at)
			continue;

		peek = (struct tnr_wire_word){ channel->userd->id, 0,
					       channel->userd_at +
						       NV_USERD_GP_GET };
		tnr_link_send(&rm->connection->link, TNR_FRAME_PEEK, &peek,
			      sizeof(peek));
		channel->peeking = true;
		channel->peek_at = rm->connection->now + channel->peek_pause;
		channel->peek_pause = tnr_min(channel->peek_pause * 5 / 4,
					      TNR_LONGEST_PEEK_PAUSE);
	}
	return any;
}

void tnr_channel_got_word(void *context, void *owner, uint64_t offset)
{
	struct tnr_rm *rm = context;
	struct tnr_channel *channel;

	for_each_channel(channel, rm) {
		if (channel->userd != owner ||
		    offset != channel->userd_at + NV_USERD_GP_GET)
			continue;
		channel->peeking = false;
		check_filling(channel);
	}
}
