/* SPDX-License-Identifier: MIT */
/* RM_CONTROL, and the controls that act on objects. */
#include <unistd.h>

#include "lib/abi/effect.h"
#include "lib/base/log.h"
#include "tests/sim/sim.h"

#define LEGACY_CONTROL 0x8000

static uint32_t get_submit_token(struct sim_control *control)
{
	if (control->object->class_id != CLASS_CHANNEL)
		return NV_ERR_NOT_SUPPORTED;
	tnr_put32(control->params, 0, control->object->key);
	return NV_OK;
}

/* Each of the next four is about the object that its first word names. */
static const struct sim_object *subject_of(const struct sim_control *control)
{
	return sim_object_find(control->client->handle,
			       tnr_get32(control->params, 0));
}

static uint32_t get_address_space(struct sim_control *control)
{
	const struct sim_object *memory = subject_of(control);
	bool reflected = tnr_get32(control->params, 4) & MAP_REFLECTED;

	if (!memory)
		return STATUS_NOT_FOUND;
	tnr_put32(control->params, 8,
		  memory->memory.kind == SIM_MEMORY_VIDEO || reflected ?
			  SPACE_VIDEO :
			  SPACE_SYSTEM);
	return NV_OK;
}

static uint32_t get_handle_info(struct sim_control *control)
{
	const struct sim_object *object = subject_of(control);
	bool wants_parent = tnr_get32(control->params, 4) == HANDLE_INFO_PARENT;

	if (!object)
		return STATUS_NOT_FOUND;
	tnr_put64(control->params, 8,
		  wants_parent ?
			  object->parent :
			  sim_class_on(sim_host->chip, object->class_id));
	return NV_OK;
}

static uint32_t get_engine(struct sim_control *control)
{
	const struct sim_object *engine = subject_of(control);

	if (!engine)
		return STATUS_NOT_FOUND;
	tnr_put32(control->params, 4,
		  sim_class_on(sim_host->chip, engine->class_id));
	tnr_put32(control->params, 8, tnr_get32(control->params, 4));
	tnr_put32(control->params, 12, 1);
	return NV_OK;
}

static uint32_t get_context_size(struct sim_control *control)
{
	if (!subject_of(control))
		return STATUS_NOT_FOUND;
	tnr_put64(control->params, 8, SIM_CONTEXT_SIZE);
	return NV_OK;
}

static uint32_t schedule_group(struct sim_control *control)
{
	sim_channels_schedule(control->object);
	return NV_OK;
}

static uint32_t disable_channels(struct sim_control *control)
{
	const struct nv_disable_channels *list = control->params;
	static unsigned int tries;

	if (control->object->class_id != NV20_SUBDEVICE_0 ||
	    list->count > ARRAY_SIZE(list->channels))
		return NV_ERR_INVALID_ARGUMENT;
	if (sim_host->stuck && list->disable && ++tries % 2)
		return NV_ERR_BUSY_RETRY;
	for (uint32_t i = 0; i < list->count; i++) {
		const struct sim_object *channel =
			sim_object_find(list->clients[i], list->channels[i]);

		if (!channel || channel->class_id != CLASS_CHANNEL ||
		    channel->gpu != control->object->gpu)
			return STATUS_NOT_FOUND;
		sim_channel_disable(channel, list->disable);
	}
	return NV_OK;
}

static uint32_t get_channel_state(struct sim_control *control)
{
	if (control->object->class_id != CLASS_CHANNEL)
		return NV_ERR_INVALID_ARGUMENT;
	*(uint32_t *)control->params = sim_channel_state(control->object);
	return NV_OK;
}

static uint32_t list_channels(struct sim_control *control)
{
	const struct channel_list *params = control->params;
	size_t size = params->count * sizeof(uint32_t);
	const uint32_t *handles;
	uint32_t *ids;

	if (!params->handles || !params->ids)
		return NV_ERR_INVALID_ARGUMENT;
	handles = sim_pointer(params->handles, size);
	ids = sim_pointer(params->ids, size);

	for (uint32_t i = 0; i < params->count; i++) {
		const struct sim_object *channel =
			sim_object_find(control->client->handle, handles[i]);

		if (!channel || channel->class_id != CLASS_CHANNEL)
			return STATUS_NOT_FOUND;
		ids[i] = channel->key & 0xfff;
	}
	return NV_OK;
}

static uint32_t export_objects(struct sim_control *control)
{
	const struct export_objects *params = control->params;
	const struct sim_file *file = sim_file_of(params->fd);

	if (!file || file->node != TNR_NODE_CTL ||
	    params->count > ARRAY_SIZE(params->objects))
		return NV_ERR_INVALID_ARGUMENT;

	for (unsigned int i = 0; i < params->count; i++) {
		const struct sim_object *object = sim_object_find(
			control->client->handle, params->objects[i]);

		if (!object || object->memory.kind == SIM_MEMORY_NONE)
			return STATUS_NOT_FOUND;
		sim_object_add(&(struct sim_object){
			.file = file->serial,
			.class_id = SIM_CLASS_EXPORT,
			.key = params->first + i,
			.memory = object->memory,
		});
	}
	return NV_OK;
}

static uint32_t import_object(const struct sim_control *control, uint64_t file,
			      unsigned int index)
{
	const struct import_objects *params = control->params;
	struct sim_object copy;
	uint32_t status;

	sim_for_each_object(export) {
		if (export->file != file ||
		    export->class_id != SIM_CLASS_EXPORT ||
		    export->key != params->first + index)
			continue;
		status = sim_object_prepare(
			&copy, control->client, params->parent,
			params->objects[index],
			export->memory.kind == SIM_MEMORY_VIDEO ?
				NV01_MEMORY_LOCAL_USER :
				NV01_MEMORY_SYSTEM);
		copy.memory = export->memory;
		if (!status)
			sim_object_add(&copy);
		return status;
	}
	return NV_ERR_INVALID_ARGUMENT;
}

static uint32_t import_objects(struct sim_control *control)
{
	const struct import_objects *params = control->params;
	const struct sim_file *file = sim_file_of(params->fd);
	uint32_t status = NV_OK;

	if (!file || params->count > ARRAY_SIZE(params->objects))
		return NV_ERR_INVALID_ARGUMENT;
	for (unsigned int i = 0; !status && i < params->count; i++)
		status = import_object(control, file->serial, i);
	return status;
}

/* Noted, for tests to see. Objects here do not inherit it. */
static uint32_t share_client(struct sim_control *control)
{
	const struct nv_share_policy *policy = control->params;

	control->client->share_type = policy->type;
	return NV_OK;
}

static uint32_t access_memory(const struct sim_control *control, bool write)
{
	const struct nv_debug_access *params = control->params;
	const struct sim_object *object = subject_of(control);
	void *bytes = sim_pointer(params->buffer, params->length);
	uint64_t at;

	if (!object ||
	    !tnr_fits(params->offset, params->length, object->memory.size))
		return NV_ERR_INVALID_ARGUMENT;
	at = object->memory.start + params->offset;
	if ((write ? pwrite(sim_host->arena_fd, bytes, params->length, at) :
		     pread(sim_host->arena_fd, bytes, params->length, at)) !=
	    params->length)
		sim_die("cannot reach a debugged memory: %m");
	return NV_OK;
}

static uint32_t read_memory(struct sim_control *control)
{
	return access_memory(control, false);
}

static uint32_t write_memory(struct sim_control *control)
{
	return access_memory(control, true);
}

/* Each register holds the complement of its offset. */
static uint32_t read_registers(struct sim_control *control)
{
	const struct register_ops *params = control->params;
	struct register_op *ops =
		sim_pointer(params->ops, params->count * sizeof(*ops));

	for (uint32_t i = 0; i < params->count; i++)
		ops[i].low = ~ops[i].offset;
	return NV_OK;
}

/* The memory's key says whether it is registered for other devices. */
static uint32_t switch_video(struct sim_control *control)
{
	struct sim_object *memory = sim_object_find(
		control->object->client, tnr_get32(control->params, 0));
	const bool registers = control->size > sizeof(uint32_t);

	if (!memory || memory->key == registers)
		return STATUS_NOT_FOUND;
	memory->key = registers;
	return NV_OK;
}

static const struct sim_handler actions[] = {
	{ NV83DE_CTRL_CMD_DEBUG_READ_MEMORY, sizeof(struct nv_debug_access),
	  read_memory },
	{ NV83DE_CTRL_CMD_DEBUG_WRITE_MEMORY, sizeof(struct nv_debug_access),
	  write_memory },
	{ CONTROL_REGISTER_OPS, sizeof(struct register_ops), read_registers },
	{ NV503C_CTRL_CMD_REGISTER_VIDMEM, sizeof(struct nv_register_vidmem),
	  switch_video },
	{ NV503C_CTRL_CMD_UNREGISTER_VIDMEM, 4, switch_video },
	{ NV0000_CTRL_CMD_CLIENT_SET_INHERITED_SHARE_POLICY,
	  sizeof(struct nv_share_policy), share_client },
	{ NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, 4, get_submit_token },
	{ NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE, 12, get_address_space },
	{ CONTROL_HANDLE_INFO, 16, get_handle_info },
	{ NV906F_CTRL_GET_CLASS_ENGINEID, 16, get_engine },
	{ NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE, 16, get_context_size },
	{ NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS,
	  sizeof(struct nv_disable_channels), disable_channels },
	{ NVB06F_CTRL_CMD_GET_CHANNEL_HW_STATE, 4, get_channel_state },
	{ CONTROL_SCHEDULE, SIM_ANY_SIZE, schedule_group },
	{ NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST, sizeof(struct channel_list),
	  list_channels },
	{ CONTROL_EXPORT_TO_FD, sizeof(struct export_objects), export_objects },
	{ CONTROL_IMPORT_FROM_FD, sizeof(struct import_objects),
	  import_objects },
	{ 0 },
};

static const struct sim_handler *find_handler(uint32_t command)
{
	static const struct sim_handler *const tables[] = {
		actions, sim_reports, sim_mig_reports, sim_hooks
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct sim_handler *one = tables[i]; one->command;
		     one++)
			if (one->command == command)
				return one;
	return NULL;
}

uint32_t sim_control(struct sim_file *file, struct nv_rm_control *call)
{
	const struct sim_handler *handler = find_handler(call->command);
	struct sim_control control = {
		.client = sim_client_find(file, call->client),
		.object = sim_object_find(call->client, call->object),
		.size = call->params_size,
	};

	if (!call->params != !call->params_size)
		return NV_ERR_INVALID_ARGUMENT;
	control.params = sim_pointer(call->params, call->params_size);
	if (!control.client)
		return NV_ERR_INVALID_CLIENT;
	if (!control.object)
		return STATUS_NOT_FOUND;
	if (sim_host->closed && call->command & LEGACY_CONTROL &&
	    (control.object == control.client ||
	     control.object->gpu >= sim_host->firmware_gpus))
		sim_die("no firmware takes control %#x", call->command);
	if (!handler) {
		tnr_debug("simulator: no control %#x, of %u bytes",
			  call->command, control.size);
		return NV_ERR_NOT_SUPPORTED;
	}
	if (handler->size != SIM_ANY_SIZE && handler->size != control.size)
		return NV_ERR_INVALID_PARAM_STRUCT;
	return handler->run ? handler->run(&control) : NV_OK;
}
