// SPDX-License-Identifier: MIT
/*
 * Calls that libcuda always makes after certain others: it asks the driver about
 * each new object, and maps each new allocation for the GPU.
 */
#include "forwarder/libcuda/hints.h"
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"

#include <stdlib.h>

struct guessing {
	const struct tnr_abi *abi;
	uint32_t file;
	struct tnr_guesses *guesses;
};

static struct tnr_buffer *add(struct tnr_guesses *guesses, uint32_t node,
			      uint32_t file, uint32_t request)
{
	struct tnr_guess *guess = &guesses->calls[guesses->count++];

	*guess = (struct tnr_guess){ node, file, request, { 0 } };
	return &guess->flat;
}

/* @words start the parameters. A list of channels gets @channel. */
static void ask(const struct guessing *guessing, uint32_t command,
		uint32_t size, const struct tnr_object *target,
		const uint32_t words[6], uint32_t channel)
{
	struct tnr_plan plan;

	if (!target)
		return;
	if (tnr_plan_make_control(&plan, guessing->abi, target->client,
				  target->handle, command, words, size)) {
		if (channel) {
			tnr_put32(plan.pieces[2].data, 0, channel);
			tnr_put32(plan.pieces[3].data, 0, UINT32_MAX);
		}
		tnr_plan_flatten(add(guessing->guesses, TNR_NODE_CTL,
				     guessing->file, NV_RM_CONTROL),
				 &plan);
	}
	tnr_plan_free(&plan);
}

#define ASK(command, size, target, ...) \
	ask(guessing, command, size, target, (uint32_t[6]){ __VA_ARGS__ }, 0)

/* The copy object is the last that libcuda gives a channel. */
static void ask_about_engine(const struct guessing *guessing,
			     const struct nv_rm_alloc *alloc,
			     const struct tnr_object *channel)
{
	uint32_t kind = alloc->class_id & NV_CLASS_KIND_MASK;

	if (kind == NV_CLASS_KIND_COMPUTE || kind == NV_CLASS_KIND_COPY)
		ASK(NV906F_CTRL_GET_CLASS_ENGINEID, 16, channel, alloc->object);
	if (kind != NV_CLASS_KIND_COPY)
		return;
	ASK(NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, 4, channel, 0);
	if (tnr_object_child(channel, NV_CLASS_KIND_COMPUTE,
			     NV_CLASS_KIND_MASK))
		ASK(NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE, 16,
		    tnr_object_child(tnr_object_device(channel),
				     NV20_SUBDEVICE_0, UINT32_MAX),
		    channel->handle);
}

static bool is_channel(const struct tnr_abi *abi,
		       const struct tnr_object *object)
{
	const struct tnr_row *row =
		object ? tnr_abi_row(abi, TNR_ABI_CLASS, object->class_id) :
			 NULL;

	return row && row->flags & TNR_ROW_CHANNEL;
}

static void follow_alloc(const struct guessing *guessing,
			 const struct tnr_object_tree *objects,
			 const struct tnr_plan *plan)
{
	const struct nv_rm_alloc *alloc = (void *)plan->pieces[0].data;
	const struct tnr_object *parent =
		tnr_object_find(objects, alloc->client, alloc->parent);

	/* With no handle, the driver picks one that cannot be known here. */
	if (!alloc->object)
		return;
	if (alloc->class_id == NV01_MEMORY_SYSTEM)
		ASK(NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE, 12,
		    tnr_object_find(objects, alloc->client, 0), alloc->object,
		    NV_MAP_FIXED | NV_MAP_RESERVE_ON_UNMAP);
	else if (plan->inner->flags & TNR_ROW_CHANNEL)
		ask(guessing, NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST, 24,
		    tnr_object_device(parent),
		    (uint32_t[6]){ 1, 0, TNR_SOME_POINTER, 0,
				   TNR_SOME_POINTER },
		    alloc->object);
	else if (is_channel(plan->abi, parent))
		ask_about_engine(guessing, alloc, parent);
}

static uint64_t device_key(const struct tnr_object_place *place)
{
	return (uint64_t)place->client << 32 | place->parent;
}

/* As the last mapping on that device was, unless the range is @created. */
static void follow_address(const struct tnr_followers *followers,
			   struct tnr_guesses *guesses, uint64_t base,
			   uint64_t length, bool created)
{
	const struct tnr_guess *model = tnr_map_get(
		&followers->mappings, device_key(&followers->unmapped));
	const uint64_t range[3] = { base, length, 0 };
	struct tnr_buffer *flat;

	if (!model || !followers->unmapped.handle)
		return;
	if (!created)
		tnr_buffer_put_blob(add(guesses, TNR_NODE_UVM, model->file,
					UVM_CREATE_EXTERNAL_RANGE),
				    range, sizeof(range));
	flat = add(guesses, TNR_NODE_UVM, model->file, model->request);
	tnr_buffer_put(flat, model->flat.data, model->flat.size);
	memcpy(flat->data + sizeof(uint32_t), range, sizeof(range));
	tnr_put32(flat->data + flat->size -
			  sizeof(struct nv_uvm_map_external_tail),
		  offsetof(struct nv_uvm_map_external_tail, memory),
		  followers->unmapped.handle);
}

void tnr_follow_guess(const struct tnr_followers *followers,
		      const struct tnr_object_tree *objects,
		      const struct tnr_hinted_call *call,
		      struct tnr_guesses *guesses)
{
	const struct tnr_plan *plan = call->plan;
	const struct guessing guessing = { plan->abi, call->as_guess->file,
					   guesses };
	const struct nv_register_vidmem *video = tnr_plan_control(
		plan, NV503C_CTRL_CMD_REGISTER_VIDMEM, sizeof(*video));
	const struct nv_uvm_range *range =
		tnr_plan_uvm(plan, UVM_CREATE_EXTERNAL_RANGE);
	struct tnr_plan_mapping mapping;

	if (tnr_plan_escape(plan, NV_ESC_RM_ALLOC) &&
	    call->as_guess->node == TNR_NODE_CTL)
		follow_alloc(&guessing, objects, plan);
	else if (video && video->memory == followers->unmapped.handle)
		follow_address(followers, guesses, video->address, video->size,
			       false);
	else if (range)
		follow_address(followers, guesses, range->base, range->length,
			       true);
	/* A notifier, which it clears at once. */
	else if (tnr_plan_maps(plan, &mapping) && mapping.pages == 1)
		tnr_buffer_put(&guesses->touches,
			       &(struct tnr_touch){ call->region, 0, 1 },
			       sizeof(struct tnr_touch));
}

static void free_guess(struct tnr_guess *guess)
{
	if (guess)
		tnr_buffer_free(&guess->flat);
	free(guess);
}

void tnr_follow_note(struct tnr_followers *followers,
		     const struct tnr_hinted_call *call)
{
	const struct tnr_guess *made = call->as_guess;
	struct tnr_object_place place;
	struct tnr_guess *model;

	if (tnr_object_place_of(call->plan, &place) &&
	    (place.class_id == NV01_MEMORY_LOCAL_USER ||
	     place.class_id == NV01_MEMORY_SYSTEM ||
	     place.class_id == NV01_MEMORY_SYSTEM_OS_DESCRIPTOR))
		followers->unmapped = place;
	if (!tnr_plan_uvm(call->plan, UVM_MAP_EXTERNAL_ALLOCATION) ||
	    !followers->unmapped.handle)
		return;
	model = tnr_zalloc(sizeof(*model));
	*model = (struct tnr_guess){
		made->node, made->file, made->request, { 0 }
	};
	tnr_buffer_put(&model->flat, made->flat.data, made->flat.size);
	free_guess(tnr_map_put(&followers->mappings,
			       device_key(&followers->unmapped), model));
	followers->unmapped.handle = 0;
}

void tnr_follow_free(struct tnr_followers *followers)
{
	for (size_t i = 0; i < followers->mappings.count; i++)
		free_guess(followers->mappings.entries[i].value);
	tnr_map_free(&followers->mappings);
}
