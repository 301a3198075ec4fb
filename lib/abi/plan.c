// SPDX-License-Identifier: MIT
#include "lib/abi/plan.h"
#include "lib/abi/nvidia.h"
#include "lib/abi/machine.h"

#include <assert.h>
#include <errno.h>
#include <linux/ioctl.h>
#include <stdio.h>
#include <stdlib.h>

/* What fits a frame. */
#define MAX_PLAN_SIZE (3U << 20)

/* NVOS02_FLAGS_MAPPING, and NVOS02_FLAGS_ALLOC_NONE */
#define ALLOC_MEMORY_UNMAPPED (3U << 30 | 1U << 16)

static const struct tnr_field no_fields[] = { { .kind = TNR_FIELD_END } };

static struct tnr_piece *add_piece(struct tnr_plan *plan, uint64_t size,
				   const struct tnr_field *fields)
{
	uint64_t total = size;
	struct tnr_piece *piece;

	for (unsigned int i = 0; i < plan->count; i++)
		total += plan->pieces[i].size;
	if (size > TNR_MAX_PIECE_SIZE || total > MAX_PLAN_SIZE ||
	    plan->count == TNR_MAX_PIECES)
		return NULL;

	piece = &plan->pieces[plan->count++];
	*piece = (struct tnr_piece){ .data = tnr_zalloc(size),
				     .size = size,
				     .fields = fields ? fields : no_fields };
	return piece;
}

static int start_escape(struct tnr_plan *plan, uint32_t node)
{
	uint32_t size = _IOC_SIZE(plan->request);
	const struct tnr_row *row =
		tnr_abi_row(plan->abi, TNR_ABI_ESCAPE, _IOC_NR(plan->request));
	bool on_ctl = node == TNR_NODE_CTL;

	if (!row || _IOC_TYPE(plan->request) != NV_IOCTL_MAGIC ||
	    !(row->flags & (on_ctl ? TNR_ROW_ON_CTL : TNR_ROW_ON_GPU)))
		return -EINVAL;

	if (row->id == NV_ESC_RM_ALLOC && size == NV_SHORT_ALLOC_SIZE)
		plan->status_at = NV_SHORT_ALLOC_STATUS_AT;
	else if (row->flags & TNR_ROW_ARRAY ? !size || size % row->size :
					      size != row->size)
		return -EINVAL;
	else
		plan->status_at = row->status_at;

	plan->row = row;
	add_piece(plan, size, row->fields);
	return 0;
}

int tnr_plan_start(struct tnr_plan *plan, const struct tnr_abi *abi,
		   uint32_t node, uint32_t request)
{
	*plan = (struct tnr_plan){ .abi = abi,
				   .request = request,
				   .uvm = node == TNR_NODE_UVM,
				   .status_at = TNR_NO_STATUS };
	if (!plan->uvm)
		return start_escape(plan, node);

	plan->row = tnr_abi_row(abi, TNR_ABI_UVM, request);
	if (!plan->row)
		return -ENOSYS;
	plan->status_at = plan->row->status_at;
	add_piece(plan, plan->row->size, plan->row->fields);
	return 0;
}

/*
 * Adds the piece that the pointer at @at leads to, unless that is NULL.
 * @pointer is its field, if the tables have one.
 */
static uint32_t follow(struct tnr_plan *plan, unsigned int parent, uint32_t at,
		       uint64_t size, const struct tnr_field *fields,
		       const struct tnr_field *pointer)
{
	struct tnr_piece *piece;

	assert(plan->pieces[parent].data);
	if (!tnr_get64(plan->pieces[parent].data, at))
		return NV_OK;
	piece = add_piece(plan, size, fields);
	if (!piece)
		return NV_ERR_INVALID_ARGUMENT;
	piece->parent = parent;
	piece->pointer_at = at;
	piece->input_only = pointer && pointer->input_only;
	piece->holds_clients = pointer && pointer->holds_clients;
	return NV_OK;
}

static uint32_t expand_control(struct tnr_plan *plan,
			       const struct nv_rm_control *control)
{
	const struct tnr_row *row =
		tnr_abi_row(plan->abi, TNR_ABI_CONTROL, control->command);

	if (!row || control->flags & NV_CONTROL_FLAG_SERIALIZED)
		return NV_ERR_NOT_SUPPORTED;
	plan->inner = row;
	if (control->params && control->params_size != row->size &&
	    !(row->flags & TNR_ROW_ANY_SIZE))
		return NV_ERR_INVALID_PARAM_STRUCT;
	return follow(plan, 0, offsetof(struct nv_rm_control, params),
		      control->params_size, row->fields, NULL);
}

static uint32_t expand_alloc(struct tnr_plan *plan,
			     const struct nv_rm_alloc *alloc)
{
	const struct tnr_row *row =
		tnr_abi_row(plan->abi, TNR_ABI_CLASS, alloc->class_id);

	if (!row || (plan->pieces[0].size == sizeof(*alloc) &&
		     alloc->flags & NV_ALLOC_FLAG_SERIALIZED))
		return NV_ERR_NOT_SUPPORTED;
	plan->inner = row;
	return follow(plan, 0, offsetof(struct nv_rm_alloc, params), row->size,
		      row->fields, NULL);
}

/* Escapes whose meaning depends on one of their fields. */
static uint32_t expand_escape(struct tnr_plan *plan)
{
	const void *argument = plan->pieces[0].data;
	const struct nv_rm_alloc_memory *memory = argument;
	const struct nv_rm_context_dma *context_dma = argument;
	uint32_t function;

	switch (plan->row->id) {
	case NV_ESC_RM_CONTROL:
		return expand_control(plan, argument);
	case NV_ESC_RM_ALLOC:
		return expand_alloc(plan, argument);
	case NV_ESC_RM_ALLOC_MEMORY:
		if (memory->class_id != NV01_MEMORY_SYSTEM &&
		    memory->class_id != NV01_MEMORY_SYSTEM_OS_DESCRIPTOR &&
		    !nv_asks_size(memory))
			return NV_ERR_NOT_SUPPORTED;
		return NV_OK;
	case NV_ESC_RM_ALLOC_CONTEXT_DMA2:
		/* The driver would make any class, from the wrong parameters. */
		if (context_dma->class_id != NV01_CONTEXT_DMA)
			return NV_ERR_NOT_SUPPORTED;
		return NV_OK;
	case NV_ESC_RM_VID_HEAP_CONTROL:
		/* Another function would pin the worker's own memory. */
		function = tnr_get32(argument, NV_HEAP_FUNCTION_AT);
		if (function != NV_HEAP_ALLOC_SIZE && function != NV_HEAP_INFO)
			return NV_ERR_NOT_SUPPORTED;
		return NV_OK;
	default:
		return NV_OK;
	}
}

static uint64_t buffer_size(const struct tnr_field *field, const uint8_t *data)
{
	uint64_t count = field->count_size ? 0 : 1;

	memcpy(&count, data + field->count_at, field->count_size);
	if (field->count_squared)
		count *= count;
	return tnr_min(count, UINT32_MAX) * field->element;
}

uint32_t tnr_plan_expand(struct tnr_plan *plan, unsigned int index)
{
	const struct tnr_piece *piece = &plan->pieces[index];
	/* The short form of RM_ALLOC ends before its last pointer. */
	const bool is_short = !index && !plan->uvm &&
			      plan->row->id == NV_ESC_RM_ALLOC &&
			      plan->status_at == NV_SHORT_ALLOC_STATUS_AT;
	uint32_t status = NV_OK;

	if (!index && !plan->uvm)
		status = expand_escape(plan);

	tnr_for_each_field(field, piece) {
		if (status || field->kind != TNR_FIELD_POINTER || is_short)
			continue;
		status = follow(plan, index, field->at,
				buffer_size(field, piece->data), NULL, field);
	}
	return status;
}

bool tnr_plan_make_control(struct tnr_plan *plan, const struct tnr_abi *abi,
			   uint32_t client, uint32_t object, uint32_t command,
			   const void *params, uint32_t size)
{
	const struct nv_rm_control control = { .client = client,
					       .object = object,
					       .command = command,
					       .params = TNR_SOME_POINTER,
					       .params_size = size };

	if (tnr_plan_start(plan, abi, TNR_NODE_CTL, NV_RM_CONTROL))
		return false;
	memcpy(plan->pieces[0].data, &control, sizeof(control));
	if (tnr_plan_expand(plan, 0))
		return false;
	memcpy(plan->pieces[1].data, params, size);
	return !tnr_plan_expand(plan, 1);
}

void tnr_plan_free(struct tnr_plan *plan)
{
	while (plan->count)
		free(plan->pieces[--plan->count].data);
}

void tnr_plan_put(struct tnr_buffer *out, const struct tnr_plan *plan,
		  unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		tnr_buffer_put_blob(out, plan->pieces[i].data,
				    plan->pieces[i].size);
}

bool tnr_plan_get(struct tnr_reader *in, struct tnr_plan *plan,
		  unsigned int count, unsigned int *changed)
{
	for (unsigned int i = 0; i < count; i++) {
		struct tnr_piece *piece = &plan->pieces[i];
		uint32_t size;
		const void *data = tnr_reader_blob(in, &size);

		if (!data || size != piece->size)
			return false;
		/* Memory that the driver left alone may be read-only. */
		if (piece->input_only || !memcmp(piece->data, data, size))
			continue;
		memcpy(piece->data, data, size);
		*changed |= 1U << i;
	}
	return true;
}

void *tnr_plan_escape(const struct tnr_plan *plan, uint32_t escape)
{
	if (plan->uvm || !plan->row || plan->row->id != escape)
		return NULL;
	return plan->pieces[0].data;
}

void *tnr_plan_uvm(const struct tnr_plan *plan, uint32_t command)
{
	if (!plan->uvm || !plan->row || plan->row->id != command)
		return NULL;
	return plan->pieces[0].data;
}

void *tnr_plan_params(const struct tnr_plan *plan, size_t size)
{
	const struct tnr_piece *piece = &plan->pieces[1];

	if (!plan->inner || plan->count < 2 || piece->size < size ||
	    piece->pointer_at != offsetof(struct nv_rm_control, params))
		return NULL;
	return piece->data;
}

void *tnr_plan_control(const struct tnr_plan *plan, uint32_t command,
		       size_t size)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);

	if (!control || control->command != command)
		return NULL;
	return tnr_plan_params(plan, size);
}

uint32_t tnr_plan_status(const struct tnr_plan *plan)
{
	if (plan->status_at == TNR_NO_STATUS)
		return NV_OK;
	return tnr_get32(plan->pieces[0].data, plan->status_at);
}

bool tnr_plan_set_status(struct tnr_plan *plan, uint32_t status)
{
	if (plan->status_at == TNR_NO_STATUS)
		return false;
	tnr_put32(plan->pieces[0].data, plan->status_at, status);
	return true;
}

bool tnr_plan_maps(const struct tnr_plan *plan,
		   struct tnr_plan_mapping *mapping)
{
	const struct nv_rm_map_memory *map =
		tnr_plan_escape(plan, NV_ESC_RM_MAP_MEMORY);
	const struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);

	if (map) {
		*mapping = (struct tnr_plan_mapping){
			.client = map->client,
			.memory = map->memory,
			.fd_at = offsetof(struct nv_rm_map_memory, fd),
			.first_page = map->offset / TNR_PAGE_SIZE,
			.pages = DIV_ROUND_UP(map->offset % TNR_PAGE_SIZE +
						      map->length,
					      TNR_PAGE_SIZE),
			.writable = (map->flags & NV_MAP_ACCESS_MASK) !=
				    NV_MAP_ACCESS_READ_ONLY,
		};
		return true;
	}
	if (alloc && alloc->class_id == NV01_MEMORY_SYSTEM &&
	    !(alloc->flags & ALLOC_MEMORY_UNMAPPED)) {
		*mapping = (struct tnr_plan_mapping){
			.client = alloc->client,
			.memory = alloc->object,
			.fd_at = offsetof(struct nv_rm_alloc_memory, fd),
			.pages = alloc->limit / TNR_PAGE_SIZE + 1,
			.writable = !(alloc->flags & NV_ALLOC_MEMORY_READ_ONLY),
		};
		return true;
	}
	return false;
}

bool tnr_plan_channel(const struct tnr_plan *plan,
		      struct nv_channel_params *channel)
{
	const uint8_t *params = tnr_plan_params(plan, sizeof(*channel));

	if (!params || !(plan->inner->flags & TNR_ROW_CHANNEL))
		return false;
	memcpy(channel, params, sizeof(*channel));
	memcpy(channel->userd_memory,
	       params + tnr_abi_layout(plan->abi, TNR_LAYOUT_USERD_MEMORY_AT),
	       sizeof(channel->userd_memory));
	memcpy(channel->userd_offset,
	       params + tnr_abi_layout(plan->abi, TNR_LAYOUT_USERD_OFFSET_AT),
	       sizeof(channel->userd_offset));
	return true;
}

struct nv_rm_alloc_memory *tnr_plan_registers(const struct tnr_plan *plan)
{
	struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);

	if (!alloc || alloc->class_id != NV01_MEMORY_SYSTEM_OS_DESCRIPTOR)
		return NULL;
	return alloc;
}

void tnr_plan_describe(const struct tnr_plan *plan, char *text, size_t size)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const struct tnr_row *row = control || alloc ? plan->inner : plan->row;
	const char *name = row ? row->name : "unknown";

	if (control)
		snprintf(text, size, "control 0x%08x size %u (%s)",
			 control->command, control->params_size, name);
	else if (alloc)
		snprintf(text, size, "class 0x%04x (%s)", alloc->class_id,
			 name);
	else if (plan->uvm)
		snprintf(text, size, "uvm %u (%s)", plan->request, name);
	else
		snprintf(text, size, "escape 0x%02x size %u (%s)",
			 _IOC_NR(plan->request), _IOC_SIZE(plan->request),
			 name);
}
