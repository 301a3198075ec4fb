// SPDX-License-Identifier: MIT
/* Keeps channels off the GPU, so that memory can change as if at one instant. */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/* Channels of one device, for one call. */
struct call {
	struct nv_disable_channels list;
	struct tnr_real_channel *first;
};

static uint32_t switch_listed(struct tnr_worker *worker,
			      const struct tnr_object *channel,
			      struct nv_disable_channels *list)
{
	const struct tnr_object *subdevice = tnr_object_child(
		tnr_object_device(channel), NV20_SUBDEVICE_0, UINT32_MAX);

	if (!subdevice)
		return NV_ERR_OBJECT_NOT_FOUND;
	return tnr_channel_control(worker, subdevice,
				   NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, list,
				   sizeof(*list));
}

/* The driver frees a channel unannounced, with an object that it depends on. */
static void drop_vanished(struct tnr_worker *worker,
			  struct nv_disable_channels *list)
{
	uint32_t kept = 0, token;

	for (uint32_t i = 0; i < list->count; i++)
		if (!tnr_channel_ask_token(worker,
					   tnr_object_find(&worker->objects.tree,
							   list->clients[i],
							   list->channels[i]),
					   &token))
			list->channels[kept++] = list->channels[i];
	list->count = kept;
}

static bool any_draws(struct tnr_worker *worker)
{
	struct tnr_real_channel *channel;

	for_each_channel(channel, worker)
		if (channel->paused &&
		    tnr_object_child(channel->object, NV_CLASS_KIND_3D,
				     NV_CLASS_KIND_MASK))
			return true;
	return false;
}

static void make_call(struct tnr_worker *worker, struct call *call)
{
	struct nv_disable_channels *list = &call->list;
	const struct tnr_object *first = call->first->object;
	uint32_t status = switch_listed(worker, first, list);

	/*
	 * The driver resets a channel that does not leave the GPU in time. CUDA
	 * reports that, but OpenGL would go on with blank frames.
	 */
	if (status == NV_ERR_BUSY_RETRY && list->disable && any_draws(worker))
		tnr_worker_give_up(
			worker,
			"the driver has discarded this process's drawing, which it could not pause; a GPU can need a reset for that after any kernel's fault");
	if (status) {
		drop_vanished(worker, list);
		status = list->count ? switch_listed(worker, first, list) :
				       NV_OK;
	}
	if (status)
		tnr_channel_give_up(worker, list->disable ? "pause" : "resume",
				    first, status);
	list->count = 0;
}

/* The channels of one group share their engine's state, and so its grids. */
static bool may_have_work(struct tnr_worker *worker,
			  const struct tnr_real_channel *one)
{
	const struct tnr_object *group = one->object->parent;
	struct tnr_real_channel *channel;

	for_each_channel(channel, worker)
		if (channel->object->parent == group &&
		    (channel->launches || tnr_channel_is_busy(worker, channel)))
			return true;
	return false;
}

/* All that have work, since one that waits may be released at any time. */
static void switch_all(struct tnr_worker *worker, bool paused)
{
	struct call call = { .list.disable = paused };
	struct nv_disable_channels *list = &call.list;
	struct tnr_real_channel *channel;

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
			     tnr_object_device(call.first->object)))
			make_call(worker, &call);
		if (!list->count)
			call.first = channel;
		list->clients[list->count] = channel->object->client;
		list->channels[list->count++] = channel->object->handle;
	}
	if (list->count)
		make_call(worker, &call);
}

/* A pause that cut a grid short shows in the state of some channel of its group. */
static bool pause_met_nothing(struct tnr_worker *worker)
{
	struct tnr_real_channel *channel;
	uint32_t state;

	if (tnr_channels_are_busy(worker))
		return false;
	for_each_channel(channel, worker) {
		state = 0;
		if (channel->paused &&
		    (tnr_channel_control(worker, channel->object,
					 NVB06F_CTRL_CMD_GET_CHANNEL_HW_STATE,
					 &state, sizeof(state)) ||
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

void tnr_channels_resume(struct tnr_worker *worker)
{
	if (!worker->channels.paused)
		return;
	/* What has landed in a BAR must be there first. */
	__builtin_ia32_sfence();
	worker->watched.skip_pinned = false;
	switch_all(worker, false);
}

void tnr_channels_note_call(struct tnr_worker *worker,
			    const struct tnr_plan *plan)
{
	const struct nv_disable_channels *list = tnr_plan_control(
		plan, NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, sizeof(*list));

	for (size_t i = 0;
	     list && i < tnr_min(list->count, ARRAY_SIZE(list->channels));
	     i++) {
		struct tnr_real_channel *channel = tnr_channel_find(
			worker, list->clients[i], list->channels[i]);

		if (channel)
			channel->disabled = list->disable;
	}
}
