// SPDX-License-Identifier: MIT
/*
 * Channels. CUDA launches with no system call: it writes commands, appends an
 * entry to a ring, stores the ring's new end (GPPut) in the channel's USERD, and
 * stores a token to a doorbell. The token never changes, so GPPut is what we
 * watch, and the doorbell serves only to wake the session.
 */
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"

#include <stdlib.h>

/* clc86f.h: a ring entry */
#define ENTRY_SIZE 8
#define ENTRY_ADDRESS(entry) ((entry)&0xfffffffffcULL)
#define ENTRY_BYTES(entry) (((entry) >> 42 & 0x1fffff) * 4)
#define ENTRY_OPCODE(entry) ((entry) >> 32 & 0xff)
#define OPCODE_EXTENDED_BASE 4
#define ENTRY_EXTENDED_BASE(entry) (((entry) >> 8 & 0x1ffff) << 40)

/* nverror.h: the Xid of a GPU that has fallen off the bus */
#define XID_GPU_LOST 79

#define FIRST_PEEK_PAUSE (100 * TNR_US)
#define LONGEST_PEEK_PAUSE (50 * TNR_MS)

struct tnr_channel {
	struct tnr_object *object;
	struct nv_channel_params params;
	uint32_t submit_token;
	bool has_submit_token, has_loss_write;

	/* Set once it is watched. Without @ring, that is ordinary memory. */
	struct tnr_region *userd, *ring;
	uint64_t userd_at, ring_at;
	uint32_t usermode;

	/* GPPut as far as its commands have been sent, and as far as rung. */
	uint32_t sent, rung;
	bool used;
	uint64_t extended_base, commands_end;
	/* Where its first commands lay, if that may be a pushbuffer. */
	uint32_t pushbuffer;
	bool started;

	/* A quarter of the ring is full, as far as the application can tell. */
	bool filling, peeking;
	uint64_t peek_at, peek_pause;
};

#define for_each_channel(channel, session)                                     \
	for (size_t i = 0; i < (session)->channels.count &&                    \
			   ((channel) = (session)->channels.entries[i].value); \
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
	return (uint64_t)channel->params.ring_entries * ENTRY_SIZE /
	       TNR_PAGE_SIZE;
}

void tnr_channel_create(struct tnr_session *session, struct tnr_object *object,
			const void *params)
{
	struct tnr_channel *channel = tnr_zalloc(sizeof(*channel));

	memcpy(&channel->params, params, sizeof(channel->params));
	channel->object = object;
	object->channel = channel;
	tnr_map_put(&session->channels, (uintptr_t)channel, channel);
}

static void unbind(struct tnr_channel *channel)
{
	if (channel->userd)
		tnr_region_end_direct(channel->userd,
				      channel->userd_at / TNR_PAGE_SIZE, 1);
	if (channel->ring)
		tnr_region_end_direct(channel->ring,
				      channel->ring_at / TNR_PAGE_SIZE,
				      ring_pages(channel));
	channel->userd = channel->ring = NULL;
	channel->filling = channel->peeking = false;
}

void tnr_channel_destroy(struct tnr_session *session,
			 struct tnr_channel *channel)
{
	unbind(channel);
	tnr_map_remove(&session->channels, (uintptr_t)channel);
	free(channel);
}

void tnr_channel_forget_region(struct tnr_region *region)
{
	struct tnr_channel *channel;

	for_each_channel(channel, region->session)
		if (channel->userd == region || channel->ring == region ||
		    channel->usermode == region->id)
			unbind(channel);
}

void tnr_channel_set_token(struct tnr_channel *channel, uint32_t submit_token)
{
	channel->submit_token = submit_token;
	channel->has_submit_token = true;
}

struct tnr_object *tnr_channel_if_used(const struct tnr_channel *channel)
{
	return channel->used ? channel->object : NULL;
}

static struct tnr_region *find_memory(struct tnr_session *session,
				      const struct tnr_channel *channel,
				      uint32_t handle, uint64_t *offset,
				      uint64_t size)
{
	struct tnr_region *region = tnr_mapping_locate(
		tnr_object_find(session, channel->object->client, handle),
		offset, size);

	return region && region->writable ? region : NULL;
}

/* The last one mapped for the channel's device, which libcuda rings too. */
static uint32_t find_usermode(struct tnr_session *session,
			      const struct tnr_channel *channel)
{
	for (size_t i = session->usermodes.count; i--;) {
		struct tnr_region *region = session->usermodes.entries[i].value;

		if (region->writable &&
		    tnr_object_device(region->object) ==
			    tnr_object_device(channel->object))
			return region->id;
	}
	return 0;
}

/* Only whole pages beside the USERD are sure to hold nothing but the ring. */
static void bind_ring(struct tnr_session *session, struct tnr_channel *channel)
{
	uint64_t size = (uint64_t)channel->params.ring_entries * ENTRY_SIZE;
	struct tnr_region *ring = tnr_uvm_resolve(
		session, channel->params.ring_address, size, &channel->ring_at);

	if (ring != channel->userd || (channel->ring_at | size) % TNR_PAGE_SIZE)
		return;
	channel->ring = ring;
	tnr_region_make_direct(ring, channel->ring_at / TNR_PAGE_SIZE,
			       ring_pages(channel));
}

static void bind(struct tnr_session *session, struct tnr_channel *channel)
{
	uint64_t at = channel->params.userd_offset[0];
	struct tnr_region *userd = find_memory(session, channel,
					       channel->params.userd_memory[0],
					       &at, NV_USERD_SIZE);

	channel->usermode = find_usermode(session, channel);
	if (!userd || at % NV_USERD_SIZE || !channel->usermode ||
	    !channel->params.ring_entries)
		return;

	/* What was written to these pages so far still goes the ordinary way. */
	tnr_send_changes(session);
	channel->userd = userd;
	channel->userd_at = at;
	memset(userd->memory->view + at, 0, NV_USERD_SIZE);
	tnr_put32(userd->memory->view, at + NV_USERD_GP_PUT, channel->sent);
	tnr_region_make_direct(userd, at / TNR_PAGE_SIZE, 1);
	tnr_region_keep_on_loss(userd);
	bind_ring(session, channel);
}

/* libcuda spins until a semaphore moves, or the error notifier is written. */
static void set_loss_write(struct tnr_session *session,
			   struct tnr_channel *channel)
{
	struct nv_notification lost = { .info32 = XID_GPU_LOST,
					.status = 0xffff };
	uint64_t at = 0;
	struct tnr_region *notifier = find_memory(session, channel,
						  channel->params.error_memory,
						  &at, sizeof(lost));

	if (notifier)
		session->port->ops->on_loss(session->port, notifier->memory, at,
					    &lost);
	channel->has_loss_write = notifier;
}

void tnr_channel_bind_all(struct tnr_session *session)
{
	struct tnr_channel *channel;

	for_each_channel(channel, session) {
		if (channel->has_submit_token && !channel->userd)
			bind(session, channel);
		if (!channel->has_loss_write)
			set_loss_write(session, channel);
	}
}

/* An end outside the ring is no launch; the real GPU would stop on it. */
static uint32_t read_put(const struct tnr_channel *channel)
{
	uint32_t put = userd_word(channel, NV_USERD_GP_PUT);

	return put < channel->params.ring_entries ? put : channel->sent;
}

bool tnr_channel_poll(struct tnr_session *session)
{
	struct tnr_channel *channel;

	for_each_channel(channel, session)
		if (channel->userd && read_put(channel) != channel->sent)
			return true;
	return false;
}

static void send_entry_commands(struct tnr_session *session,
				struct tnr_channel *channel, uint64_t entry)
{
	uint64_t size = ENTRY_BYTES(entry), offset;
	struct tnr_region *region;

	if (!size) {
		if (ENTRY_OPCODE(entry) == OPCODE_EXTENDED_BASE)
			channel->extended_base = ENTRY_EXTENDED_BASE(entry);
		return;
	}
	region = tnr_uvm_resolve(session,
				 channel->extended_base | ENTRY_ADDRESS(entry),
				 size, &offset);

	/*
	 * The application's write-combined memory is allocated as the pushbuffer
	 * is, and the GPU writes to it. Only a channel's very first commands
	 * are sure to be libcuda's own.
	 */
	if (region && region->object->write_combined && region->writable &&
	    !channel->started)
		channel->pushbuffer = region->id;
	channel->started = true;

	if (region && region->one_way) {
		tnr_pushbuffer_send(region, offset, size,
				    channel->commands_end);
		channel->commands_end = offset + size;
	}
}

static void send_entries(struct tnr_session *session,
			 struct tnr_channel *channel, uint32_t first,
			 uint32_t end)
{
	const uint8_t *ring = channel->ring->memory->view + channel->ring_at;

	for (uint64_t index = first; index < end; index++)
		send_entry_commands(session, channel,
				    tnr_get64(ring, index * ENTRY_SIZE));
	tnr_send_direct(channel->ring,
			channel->ring_at + (uint64_t)first * ENTRY_SIZE,
			(uint64_t)(end - first) * ENTRY_SIZE);
}

bool tnr_channel_send_commands(struct tnr_session *session)
{
	struct tnr_channel *channel;
	bool any = false;

	for_each_channel(channel, session) {
		uint32_t put = channel->userd ? read_put(channel) :
						channel->sent;

		if (channel->ring && put < channel->sent) {
			send_entries(session, channel, channel->sent,
				     channel->params.ring_entries);
			channel->sent = 0;
		}
		if (channel->ring && put > channel->sent)
			send_entries(session, channel, channel->sent, put);
		channel->sent = put;
		any |= put != channel->rung;
	}
	return any;
}

static void check_filling(struct tnr_channel *channel)
{
	uint32_t entries = channel->params.ring_entries;
	uint32_t get = userd_word(channel, NV_USERD_GP_GET) % entries;

	channel->filling = (channel->rung + entries - get) % entries >
			   entries / 4;
}

void tnr_channel_submit(struct tnr_session *session)
{
	struct tnr_channel *channel;

	for_each_channel(channel, session) {
		struct tnr_wire_submit submit;
		struct tnr_region *pushbuffer;

		if (channel->rung == channel->sent || !channel->userd)
			continue;
		submit = (struct tnr_wire_submit){
			.put = { channel->userd->id, channel->sent,
				 channel->userd_at + NV_USERD_GP_PUT },
			.usermode = channel->usermode,
			.submit_token = channel->submit_token
		};
		tnr_link_send(&session->link, TNR_FRAME_SUBMIT, &submit,
			      sizeof(submit));
		channel->rung = channel->sent;
		channel->used = true;
		channel->peek_pause = FIRST_PEEK_PAUSE;
		check_filling(channel);
		session->stats.submits++;
		session->gpu_busy_at = session->now;
		session->grace.until = 0;
		session->active = true;

		pushbuffer =
			tnr_map_get(&session->regions, channel->pushbuffer);
		if (pushbuffer && !pushbuffer->one_way)
			tnr_pushbuffer_classify(pushbuffer);
		channel->pushbuffer = 0;
	}
}

/* Reading GPGet is slow, and matters only to a writer that may run out of room. */
bool tnr_channel_track_gets(struct tnr_session *session)
{
	struct tnr_channel *channel;
	bool any = false;

	for_each_channel(channel, session) {
		struct tnr_wire_word peek;

		if (!channel->filling)
			continue;
		any = true;
		if (channel->peeking || session->now < channel->peek_at)
			continue;

		peek = (struct tnr_wire_word){ channel->userd->id, 0,
					       channel->userd_at +
						       NV_USERD_GP_GET };
		tnr_link_send(&session->link, TNR_FRAME_PEEK, &peek,
			      sizeof(peek));
		channel->peeking = true;
		channel->peek_at = session->now + channel->peek_pause;
		channel->peek_pause = tnr_min(channel->peek_pause * 5 / 4,
					      LONGEST_PEEK_PAUSE);
	}
	return any;
}

void tnr_channel_got_word(struct tnr_region *region, uint64_t offset)
{
	struct tnr_channel *channel;

	for_each_channel(channel, region->session) {
		if (channel->userd != region ||
		    offset != channel->userd_at + NV_USERD_GP_GET)
			continue;
		channel->peeking = false;
		check_filling(channel);
	}
}

void tnr_channel_trap_doorbells(struct tnr_session *session, bool trapped)
{
	if (session->doorbells_trapped == trapped)
		return;
	session->doorbells_trapped = trapped;
	session->stats.rests += trapped;

	for (size_t i = 0; i < session->usermodes.count; i++) {
		struct tnr_region *region = session->usermodes.entries[i].value;

		region->states[0].granted = trapped ? TNR_ACCESS_READ :
						      TNR_ACCESS_WRITE;
		tnr_region_enforce(region, 0, 1);
	}
}
