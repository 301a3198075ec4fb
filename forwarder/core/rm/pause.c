// SPDX-License-Identifier: MIT
/*
 * A batch does not say which of its stores came last, and a kernel that is
 * running would see them land one by one. With TNR_STRICT_ORDER=1 the process's
 * channels are taken off the GPU meanwhile, which costs two calls to its
 * firmware for each batch. Otherwise lib/pages/patch.h's order has to do.
 */
#include "forwarder/core/rm/private.h"

static void send_list(struct tnr_rm *rm, const struct tnr_object *device,
		      struct nv_disable_channels *list)
{
	const struct tnr_object *subdevice =
		tnr_object_child(device, NV20_SUBDEVICE_0, UINT32_MAX);
	const struct tnr_rm_object *root =
		tnr_rm_find(rm, device->client, device->client) ?:
			tnr_rm_object(device);
	const struct tnr_wire_ioctl ioctl = { .file = root->file,
					      .request = NV_RM_CONTROL };
	struct tnr_plan plan;

	/* Without a subdevice gpud refuses it, and says so. */
	tnr_plan_make_control(&plan, rm->connection->abi, device->client,
			      subdevice ? subdevice->handle : 0,
			      NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, list,
			      sizeof(*list));
	tnr_link_begin(&rm->connection->link, TNR_FRAME_PAUSE, &ioctl,
		       sizeof(ioctl));
	tnr_plan_put(&rm->connection->link.out, &plan, plan.count);
	tnr_link_end(&rm->connection->link);
	tnr_plan_free(&plan);
	list->count = 0;
}

/* gpud may find it gone, and would take that for a failure. */
static bool is_being_freed(const struct tnr_object *object)
{
	while (object && !tnr_rm_object(object)->frees)
		object = object->parent;
	return object;
}

void tnr_pause_channels(void *context, bool paused)
{
	struct tnr_rm *rm = context;
	struct nv_disable_channels list = { .disable = paused };
	const struct tnr_object *listed = NULL;

	for (size_t i = 0; i < rm->channels.count; i++) {
		struct tnr_object *channel =
			tnr_channel_if_used(rm->channels.entries[i].value);
		const struct tnr_object *device = tnr_object_device(channel);

		if (!device || is_being_freed(channel))
			continue;
		if (list.count && (device != listed ||
				   list.count == ARRAY_SIZE(list.clients)))
			send_list(rm, listed, &list);
		listed = device;
		list.clients[list.count] = channel->client;
		list.channels[list.count++] = channel->handle;
	}
	if (list.count)
		send_list(rm, listed, &list);
}
