// SPDX-License-Identifier: MIT
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#include <errno.h>
#include <stdio.h>

uint32_t tnr_channel_control(struct tnr_worker *worker,
			     const struct tnr_object *object, uint32_t command,
			     void *params, uint32_t size)
{
	struct nv_rm_control call = { .client = object->client,
				      .object = object->handle,
				      .command = command,
				      .params = (uintptr_t)params,
				      .params_size = size };

	if (tnr_driver_ioctl(tnr_objects_fd(&worker->objects, object->client),
			     NV_RM_CONTROL, &call))
		return NV_ERR_OPERATING_SYSTEM;
	return call.status;
}

void tnr_channel_give_up(struct tnr_worker *worker, const char *what,
			 const struct tnr_object *channel, uint32_t status)
{
	char reason[120];

	snprintf(reason, sizeof(reason),
		 "the driver does not %s channel %#x: status %#x", what,
		 channel->handle, status);
	tnr_worker_give_up(worker, reason);
}

uint32_t tnr_channel_ask_token(struct tnr_worker *worker,
			       const struct tnr_object *object, uint32_t *token)
{
	return tnr_channel_control(worker, object,
				   NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
				   token, sizeof(*token));
}

struct tnr_real_channel *tnr_channel_find(struct tnr_worker *worker,
					  uint32_t client, uint32_t handle)
{
	return tnr_map_get(&worker->channels.all,
			   (uintptr_t)tnr_object_find(&worker->objects.tree,
						      client, handle));
}

/* Not every owner asks for the token, and none is trusted with it. */
static struct tnr_real_channel *add(struct tnr_worker *worker, uint32_t client,
				    uint32_t handle)
{
	const struct tnr_object *object =
		tnr_object_find(&worker->objects.tree, client, handle);
	struct tnr_real_channel *channel;
	uint32_t status, token = 0;

	if (!object || tnr_objects_are_freeing(&worker->objects, object))
		return NULL;
	status = tnr_channel_ask_token(worker, object, &token);
	if (status)
		tnr_channel_give_up(worker, "give the submit token of", object,
				    status);
	channel = tnr_zalloc(sizeof(*channel));
	*channel = (struct tnr_real_channel){ .object = object,
					      .submit_token = token };
	tnr_map_put(&worker->channels.all, (uintptr_t)object, channel);
	return channel;
}

void tnr_channels_forget(struct tnr_channels *channels,
			 const struct tnr_object *object)
{
	struct tnr_real_channel *channel =
		tnr_map_remove(&channels->all, (uintptr_t)object);

	if (!channel)
		return;
	channels->waiting -= channel->waiting;
	channels->paused -= channel->paused;
	if (!channels->all.count)
		tnr_grids_clear(&channels->grids);
	tnr_buffer_free(&channel->grid_ends);
	free(channel);
}

static volatile uint32_t *find_word(struct tnr_worker *worker,
				    const struct tnr_wire_word *word,
				    bool write)
{
	return tnr_real_region_words(worker, word->region, word->offset,
				     sizeof(word->value), write);
}

int tnr_channels_submit(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_submit *submit =
		tnr_reader_get(frame, struct tnr_wire_submit);
	const struct tnr_real_region *usermode =
		submit ? tnr_map_get(&worker->usermodes, submit->usermode) :
			 NULL;
	const size_t most_ends =
		TNR_MAX_GRID_ENDS * sizeof(struct tnr_wire_word);
	struct tnr_real_channel *channel;
	uint32_t flags;

	if (!usermode || !usermode->writable || frame->left > most_ends ||
	    frame->left % sizeof(struct tnr_wire_word) ||
	    !find_word(worker, &submit->put, true))
		return -EPROTO;
	worker->channels.submits++;

	/* A doorbell may cross the end of its channel, as on a local GPU. */
	channel = tnr_channel_find(worker, submit->client, submit->channel) ?:
			  add(worker, submit->client, submit->channel);
	if (!channel)
		return 0;
	flags = channel->waiting ? channel->submit.flags : 0;
	if (channel->grid_ends.size > most_ends)
		flags |= TNR_SUBMIT_UNTRACKED;
	else
		tnr_buffer_put(&channel->grid_ends, frame->next, frame->left);
	channel->submit = *submit;
	channel->submit.flags |= flags;
	worker->channels.waiting += !channel->waiting;
	channel->waiting = true;
	return 0;
}

static bool has_fence_value(struct tnr_worker *worker,
			    const struct tnr_real_channel *channel)
{
	volatile uint32_t *word = find_word(worker, &channel->fence, false);

	/* Pairs with the GPU's release: a scan after this sees all its work. */
	return word &&
	       __atomic_load_n(word, __ATOMIC_ACQUIRE) == channel->fence.value;
}

static void add_grids(struct tnr_worker *worker,
		      struct tnr_real_channel *channel)
{
	struct tnr_reader all = { channel->grid_ends.data,
				  channel->grid_ends.size };
	const bool untracked = channel->submit.flags & TNR_SUBMIT_UNTRACKED;
	const struct tnr_wire_word *end;

	while ((end = tnr_reader_get(&all, struct tnr_wire_word)))
		tnr_grids_add(worker, end);
	worker->channels.grids.untracked |= untracked;
	channel->launches |= untracked || channel->grid_ends.size;
	tnr_buffer_reset(&channel->grid_ends);
}

static void ring(struct tnr_worker *worker, struct tnr_real_channel *channel)
{
	const struct tnr_wire_submit *submit = &channel->submit;
	volatile uint32_t *put = find_word(worker, &submit->put, true);
	const struct tnr_real_region *usermode =
		tnr_map_get(&worker->usermodes, submit->usermode);

	add_grids(worker, channel);
	if (!put || !usermode || !usermode->writable)
		return;
	channel->busy = true;
	channel->fence = submit->fence;
	/* A word that has the value already would prove nothing. */
	if (has_fence_value(worker, channel))
		channel->fence.region = 0;
	worker->watched.skip_pinned = false;
	worker->channels.rung_at = worker->now;
	worker->channels.pauses = 0;

	/* Rings are write-combined: only a fence keeps these stores in order. */
	__builtin_ia32_sfence();
	*put = submit->put.value;
	__builtin_ia32_mfence();
	/* Stores to different BARs may pass each other, but a read cannot. */
	if (usermode->flags & TNR_REGION_ERRORS)
		(void)*put;
	tnr_driver_ring(usermode->base, channel->submit_token);
}

bool tnr_channel_is_busy(struct tnr_worker *worker,
			 struct tnr_real_channel *channel)
{
	channel->busy = channel->busy && !has_fence_value(worker, channel);
	return channel->busy;
}

bool tnr_channels_are_busy(struct tnr_worker *worker)
{
	struct tnr_real_channel *channel;

	for_each_channel(channel, worker)
		if (tnr_channel_is_busy(worker, channel))
			return true;
	return false;
}

bool tnr_channels_are_running(struct tnr_worker *worker)
{
	return !worker->channels.paused &&
	       (tnr_channels_are_busy(worker) || tnr_grids_may_run(worker));
}

void tnr_channels_run(struct tnr_worker *worker)
{
	struct tnr_real_channel *channel;

	tnr_channels_resume(worker);
	if (!worker->channels.waiting)
		return;
	for_each_channel(channel, worker) {
		if (channel->waiting)
			ring(worker, channel);
		channel->waiting = false;
	}
	worker->channels.waiting = 0;
}
