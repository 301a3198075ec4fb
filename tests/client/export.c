/* SPDX-License-Identifier: MIT */
/* Memory that travels by a descriptor, as from cuMemCreate(). */
#include "tests/client/client.h"

uint32_t alloc_host_memory(struct context *context, size_t size)
{
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };

	tnr_put64(params, MEMORY_SIZE_AT, size);
	return rm_alloc(context, context->device, NV01_MEMORY_SYSTEM, params,
			sizeof(params));
}

uint32_t try_map(const struct context *context, uint32_t handle)
{
	struct nv_rm_map_memory call = { context->client, context->device,
					 handle, .length = PAGE,
					 .fd = open_node("nvidiactl") };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_MAP_MEMORY, &call,
			 sizeof(call)));
	return call.status;
}

uint32_t try_export(const struct context *context, int fd, uint16_t slot,
		    uint32_t handle)
{
	struct export_objects params = { fd,
					 context->device,
					 .capacity = 8,
					 .objects = { handle },
					 .count = 1,
					 .first = slot };

	return rm_control(context, context->client, CONTROL_EXPORT_TO_FD,
			  &params, sizeof(params));
}

uint32_t try_import(struct context *context, int fd, uint16_t slot)
{
	struct import_objects params = { fd,
					 context->device,
					 { ++context->last_handle },
					 .count = 1,
					 .first = slot };

	return rm_control(context, context->client, CONTROL_IMPORT_FROM_FD,
			  &params, sizeof(params));
}
