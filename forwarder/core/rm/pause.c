// SPDX-License-Identifier: MIT
/*
 * A batch does not say which of its stores came last, and a kernel that is
 * running would see them land one by one. With TNR_STRICT_ORDER=1 the process's
 * channels are taken off the GPU meanwhile, which costs two calls to its
 * firmware for each batch. Otherwise lib/pages/patch.h's order has to do.
 */
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"

static bool is_one_store(const struct tnr_watch *watch)
{
	return !watch->unread && tnr_changes_are_one_store(watch->changes);
}

bool tnr_pause_is_needed(const struct tnr_session *session)
{
	const struct tnr_watch_array *moved = &session->dirty.moved;
	unsigned int stores = 0;

	if (!session->strict_order)
		return false;
	for (size_t i = 0; i < moved->count && stores < 2; i++)
		if (!moved->items[i]->flagless)
			stores += is_one_store(moved->items[i]) ? 1 : 2;
	return stores >= 2;
}

static void send_list(struct tnr_session *session,
		      const struct tnr_object *device,
		      struct nv_disable_channels *list)
{
	const struct tnr_object *subdevice =
		tnr_object_child(device, NV20_SUBDEVICE_0, UINT32_MAX);
	const struct tnr_object *root =
		tnr_object_find(session, device->client, device->client);
	const struct tnr_wire_ioctl ioctl = { .file = (root ?: device)->file,
					      .request = NV_RM_CONTROL };
	struct tnr_plan plan;

	/* Without a subdevice gpud refuses it, and says so. */
	tnr_plan_make_control(&plan, session->abi, device->client,
			      subdevice ? subdevice->handle : 0,
			      NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, list,
			      sizeof(*list));
	tnr_link_begin(&session->link, TNR_FRAME_PAUSE, &ioctl, sizeof(ioctl));
	tnr_plan_put(&session->link.out, &plan, plan.count);
	tnr_link_end(&session->link);
	tnr_plan_free(&plan);
	list->count = 0;
}

/* gpud may find it gone, and would take that for a failure. */
static bool is_being_freed(const struct tnr_object *object)
{
	while (object && !object->frees)
		object = object->parent;
	return object;
}

void tnr_pause_channels(struct tnr_session *session, bool paused)
{
	struct nv_disable_channels list = { .disable = paused };
	const struct tnr_object *listed = NULL;

	for (size_t i = 0; i < session->channels.count; i++) {
		struct tnr_object *channel =
			tnr_channel_if_used(session->channels.entries[i].value);
		const struct tnr_object *device = tnr_object_device(channel);

		if (!device || is_being_freed(channel))
			continue;
		if (list.count && (device != listed ||
				   list.count == ARRAY_SIZE(list.clients)))
			send_list(session, listed, &list);
		listed = device;
		list.clients[list.count] = channel->client;
		list.channels[list.count++] = channel->handle;
	}
	if (list.count)
		send_list(session, listed, &list);
}
