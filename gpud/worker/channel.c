// SPDX-License-Identifier: MIT
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#include <errno.h>
#include <stdio.h>

struct channel {
	const struct tnr_object *object;
	uint32_t submit_token;
	/* The last that came. While @waiting, it has yet to be rung. */
	struct tnr_wire_submit submit;
	bool waiting;
	/* struct tnr_wire_word, for the grids of all SUBMITs that are waiting. */
	struct tnr_buffer grid_ends;
	/* It may have commands left. @fence may tell, or have region 0. */
	bool busy;
	struct tnr_wire_word fence;
	/* It has launched a grid at some time. */
	bool launches;
	/* By us; by the application. */
	bool paused, disabled;
};

#define for_each_channel(channel, worker)                           \
	for (size_t i = 0;                                          \
	     i < (worker)->channels.all.count &&                    \
	     ((channel) = (worker)->channels.all.entries[i].value); \
	     i++)

/* Returns the driver's status. */
static uint32_t control(struct tnr_worker *worker,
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

static void give_up(struct tnr_worker *worker, const char *what,
		    const struct tnr_object *channel, uint32_t status)
{
	char reason[120];

	snprintf(reason, sizeof(reason),
		 "the driver does not %s channel %#x: status %#x", what,
		 channel->handle, status);
	tnr_worker_give_up(worker, reason);
}

static uint32_t ask_token(struct tnr_worker *worker,
			  const struct tnr_object *object, uint32_t *token)
{
	return control(worker, object,
		       NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, token,
		       sizeof(*token));
}

static struct channel *find(struct tnr_worker *worker, uint32_t client,
			    uint32_t handle)
{
	return tnr_map_get(&worker->channels.all,
			   (uintptr_t)tnr_object_find(&worker->objects.tree,
						      client, handle));
}

/* Not every owner asks for the token, and none is trusted with it. */
static struct channel *add(struct tnr_worker *worker, uint32_t client,
			   uint32_t handle)
{
	const struct tnr_object *object =
		tnr_object_find(&worker->objects.tree, client, handle);
	struct channel *channel;
	uint32_t status, token = 0;

	if (!object || tnr_objects_are_freeing(&worker->objects, object))
		return NULL;
	status = ask_token(worker, object, &token);
	if (status)
		give_up(worker, "give the submit token of", object, status);
	channel = tnr_zalloc(sizeof(*channel));
	*channel = (struct channel){ .object = object, .submit_token = token };
	tnr_map_put(&worker->channels.all, (uintptr_t)object, channel);
	return channel;
}

void tnr_channels_forget(struct tnr_channels *channels,
			 const struct tnr_object *object)
{
	struct channel *channel =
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
	struct channel *channel;
	uint32_t flags;

	if (!usermode || !usermode->writable || frame->left > most_ends ||
	    frame->left % sizeof(struct tnr_wire_word) ||
	    !find_word(worker, &submit->put, true))
		return -EPROTO;
	worker->channels.submits++;

	/* A doorbell may cross the end of its channel, as on a local GPU. */
	channel = find(worker, submit->client, submit->channel) ?:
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
			    const struct channel *channel)
{
	volatile uint32_t *word = find_word(worker, &channel->fence, false);

	/* Pairs with the GPU's release: a scan after this sees all its work. */
	return word &&
	       __atomic_load_n(word, __ATOMIC_ACQUIRE) == channel->fence.value;
}

static void add_grids(struct tnr_worker *worker, struct channel *channel)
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

static void ring(struct tnr_worker *worker, struct channel *channel)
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

static bool is_busy(struct tnr_worker *worker, struct channel *channel)
{
	channel->busy = channel->busy && !has_fence_value(worker, channel);
	return channel->busy;
}

static bool any_is_busy(struct tnr_worker *worker)
{
	struct channel *channel;

	for_each_channel(channel, worker)
		if (is_busy(worker, channel))
			return true;
	return false;
}

bool tnr_channels_are_running(struct tnr_worker *worker)
{
	return !worker->channels.paused &&
	       (any_is_busy(worker) || tnr_grids_may_run(worker));
}

/* Channels of one device, for one call. */
struct group {
	struct nv_disable_channels list;
	struct channel *first;
};

static uint32_t switch_listed(struct tnr_worker *worker,
			      const struct tnr_object *channel,
			      struct nv_disable_channels *list)
{
	const struct tnr_object *subdevice = tnr_object_child(
		tnr_object_device(channel), NV20_SUBDEVICE_0, UINT32_MAX);

	if (!subdevice)
		return NV_ERR_OBJECT_NOT_FOUND;
	return control(worker, subdevice, NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS,
		       list, sizeof(*list));
}

/* The driver frees a channel unannounced, with an object that it depends on. */
static void drop_vanished(struct tnr_worker *worker,
			  struct nv_disable_channels *list)
{
	uint32_t kept = 0, token;

	for (uint32_t i = 0; i < list->count; i++)
		if (!ask_token(worker,
			       tnr_object_find(&worker->objects.tree,
					       list->clients[i],
					       list->channels[i]),
			       &token))
			list->channels[kept++] = list->channels[i];
	list->count = kept;
}

static void switch_group(struct tnr_worker *worker, struct group *group)
{
	struct nv_disable_channels *list = &group->list;
	const struct tnr_object *first = group->first->object;
	uint32_t status = switch_listed(worker, first, list);

	if (status) {
		drop_vanished(worker, list);
		status = list->count ? switch_listed(worker, first, list) :
				       NV_OK;
	}
	if (status)
		give_up(worker, list->disable ? "pause" : "resume", first,
			status);
	list->count = 0;
}

/* The channels of one group share their engine's state, and so its grids. */
static bool may_have_work(struct tnr_worker *worker, const struct channel *one)
{
	const struct tnr_object *group = one->object->parent;
	struct channel *channel;

	for_each_channel(channel, worker)
		if (channel->object->parent == group &&
		    (channel->launches || is_busy(worker, channel)))
			return true;
	return false;
}

/* All that have work, since one that waits may be released at any time. */
static void switch_all(struct tnr_worker *worker, bool paused)
{
	struct group group = { .list.disable = paused };
	struct nv_disable_channels *list = &group.list;
	struct channel *channel;

	for_each_channel(channel, worker) {
		if (channel->paused == paused ||
		    tnr_objects_are_freeing(&worker->objects,
					    channel->object) ||
		    (paused && !may_have_work(worker, channel)))
			continue;
		channel->paused = paused;
		worker->channels.paused += paused ? 1 : -1;
		if (channel->disabled)
			continue;
		if (list->count &&
		    (list->count == ARRAY_SIZE(list->channels) ||
		     tnr_object_device(channel->object) !=
			     tnr_object_device(group.first->object)))
			switch_group(worker, &group);
		if (!list->count)
			group.first = channel;
		list->clients[list->count] = channel->object->client;
		list->channels[list->count++] = channel->object->handle;
	}
	if (list->count)
		switch_group(worker, &group);
}

/* A pause that cut a grid short shows in the state of some channel of its group. */
static bool pause_met_nothing(struct tnr_worker *worker)
{
	struct channel *channel;
	uint32_t state;

	if (any_is_busy(worker))
		return false;
	for_each_channel(channel, worker) {
		state = 0;
		if (channel->paused &&
		    (control(worker, channel->object,
			     NVB06F_CTRL_CMD_GET_CHANNEL_HW_STATE, &state,
			     sizeof(state)) ||
		     state))
			return false;
	}
	return true;
}

bool tnr_channels_pause(struct tnr_worker *worker)
{
	struct tnr_channels *channels = &worker->channels;

	if (tnr_channels_are_running(worker)) {
		switch_all(worker, true);
		/* To ask costs more than a pause, so only when pauses repeat. */
		if (++channels->pauses % TNR_PAUSES_PER_QUERY == 2 &&
		    pause_met_nothing(worker)) {
			tnr_grids_clear(&channels->grids);
			switch_all(worker, false);
		}
	}
	return channels->paused || channels->waiting;
}

void tnr_channels_run(struct tnr_worker *worker)
{
	struct channel *channel;

	if (worker->channels.paused) {
		/* What has landed in a BAR must be there first. */
		__builtin_ia32_sfence();
		worker->watched.skip_pinned = false;
		switch_all(worker, false);
	}
	if (!worker->channels.waiting)
		return;
	for_each_channel(channel, worker) {
		if (channel->waiting)
			ring(worker, channel);
		channel->waiting = false;
	}
	worker->channels.waiting = 0;
}

void tnr_channels_note_call(struct tnr_worker *worker,
			    const struct tnr_plan *plan)
{
	const struct nv_disable_channels *list = tnr_plan_control(
		plan, NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, sizeof(*list));

	for (size_t i = 0;
	     list && i < tnr_min(list->count, ARRAY_SIZE(list->channels));
	     i++) {
		struct channel *channel =
			find(worker, list->clients[i], list->channels[i]);

		if (channel)
			channel->disabled = list->disable;
	}
}
