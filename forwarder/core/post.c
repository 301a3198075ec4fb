// SPDX-License-Identifier: MIT
#include "forwarder/core/post.h"
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"

static uint64_t video_key(uint32_t client, uint32_t memory)
{
	return (uint64_t)client << 32 | memory;
}

/* The object that a control is for, and the file through which it is reached. */
static uintptr_t video_value(const struct tnr_exchange *exchange)
{
	const struct nv_rm_control *control =
		(void *)exchange->plan.pieces[0].data;

	return (uint64_t)exchange->wire.file << 32 | control->object;
}

void tnr_post_note(struct tnr_posts *posts, const struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	const struct nv_rm_control *control = (void *)plan->pieces[0].data;
	const struct nv_register_vidmem *video = tnr_plan_control(
		plan, NV503C_CTRL_CMD_REGISTER_VIDMEM, sizeof(*video));
	const struct nv_rm_free *freed = tnr_plan_escape(plan, NV_ESC_RM_FREE);
	struct tnr_object_place place;

	if (freed)
		tnr_map_remove(&posts->video,
			       video_key(freed->client, freed->object));
	if (tnr_object_place_of(plan, &place)) {
		tnr_map_remove(&posts->video,
			       video_key(place.client, place.handle));
		if (place.class_id == NV50_THIRD_PARTY_P2P)
			tnr_map_free(&posts->video);
	}
	if (video)
		tnr_map_put(&posts->video,
			    video_key(control->client, video->memory),
			    (void *)video_value(exchange));
}

bool tnr_post_send(struct tnr_posts *posts, struct tnr_link *link,
		   const struct tnr_object_tree *objects,
		   const struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	const struct nv_rm_control *control = (void *)plan->pieces[0].data;
	const uint32_t *memory = tnr_plan_control(
		plan, NV503C_CTRL_CMD_UNREGISTER_VIDMEM, sizeof(*memory));
	uintptr_t object;

	if (!memory)
		return false;
	object = (uintptr_t)tnr_map_remove(&posts->video,
					   video_key(control->client, *memory));
	if (!object || object != video_value(exchange) || control->flags ||
	    control->status || control->params_size != sizeof(*memory) ||
	    !tnr_object_find(objects, control->client, control->object) ||
	    !tnr_object_find(objects, control->client, *memory))
		return false;

	tnr_link_begin(link, TNR_FRAME_POST, &exchange->wire,
		       sizeof(exchange->wire));
	tnr_plan_put(&link->out, plan, plan->count);
	tnr_link_end(link);
	return true;
}

void tnr_post_free(struct tnr_posts *posts)
{
	tnr_map_free(&posts->video);
}
