// SPDX-License-Identifier: MIT
/*
 * Right after libcuda has made an object, it asks the driver about it: a
 * hundred times for one context. Those queries are sent with the
 * allocation, so that their answers are here when they are asked.
 *
 * The driver itself gives each answer, about what is fixed for the object's
 * life. An answer serves only the very same question, and only until anything
 * else is asked. So a wrong guess costs a little time, and changes no result.
 */
#include "forwarder/libcuda/hints.h"
#include "lib/abi/nvidia.h"

#include <errno.h>

/*
 * The driver reads the first @asked bytes of the parameters, and all of any
 * other buffer but the last. It writes the last from @answer_at to its end.
 */
struct question {
	uint32_t command, size, asked, answer_at;
};

enum {
	ADDRESS_SPACE,
	CHANNEL_ID,
	ENGINE_ID,
	SUBMIT_TOKEN,
	CONTEXT_SIZE,
};

static const struct question questions[] = {
	[ADDRESS_SPACE] = { NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE, 12, 8,
			    8 },
	[CHANNEL_ID] = { NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST, 24, 4, 0 },
	[ENGINE_ID] = { NV906F_CTRL_GET_CLASS_ENGINEID, 16, 4, 4 },
	/* This also notes the token in the channel's notifier, as it would later. */
	[SUBMIT_TOKEN] = { NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, 4, 0,
			   0 },
	[CONTEXT_SIZE] = { NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE, 16, 4, 8 },
};

/* @words start the parameters. Returns NULL if the tables do not allow it. */
static struct tnr_plan *ask(const struct tnr_abi *abi,
			    struct tnr_prefetch *prefetch, int number,
			    const struct tnr_object *target,
			    const uint32_t words[6])
{
	const struct question *question = &questions[number];
	struct tnr_plan *plan = &prefetch->plans[prefetch->count];

	if (!target)
		return NULL;
	if (!tnr_plan_make_control(plan, abi, target->client, target->handle,
				   question->command, words, question->size)) {
		tnr_plan_free(plan);
		return NULL;
	}
	prefetch->count++;
	return plan;
}

#define ASK(number, target, ...) \
	ask(abi, prefetch, number, target, (uint32_t[6]){ __VA_ARGS__ })

/* The copy object is the last that libcuda gives a channel. */
static void ask_about_engine(const struct tnr_abi *abi,
			     struct tnr_prefetch *prefetch,
			     const struct nv_rm_alloc *alloc,
			     const struct tnr_object *channel)
{
	uint32_t kind = alloc->class_id & NV_CLASS_KIND_MASK;

	if (kind == NV_CLASS_KIND_COMPUTE || kind == NV_CLASS_KIND_COPY)
		ASK(ENGINE_ID, channel, alloc->object);
	if (kind != NV_CLASS_KIND_COPY)
		return;
	ASK(SUBMIT_TOKEN, channel, 0);
	if (tnr_object_child(channel, NV_CLASS_KIND_COMPUTE,
			     NV_CLASS_KIND_MASK))
		ASK(CONTEXT_SIZE,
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

void tnr_prefetch_choose(struct tnr_prefetch *prefetch,
			 const struct tnr_object_tree *objects,
			 const struct tnr_plan *plan, uint32_t file)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const struct tnr_abi *abi = plan->abi;
	const struct tnr_object *parent;
	struct tnr_plan *list;

	/* With no handle, the driver picks one that cannot be known here. */
	if (!alloc || !alloc->object)
		return;
	parent = tnr_object_find(objects, alloc->client, alloc->parent);
	prefetch->file = file;

	if (alloc->class_id == NV01_MEMORY_SYSTEM) {
		ASK(ADDRESS_SPACE, tnr_object_find(objects, alloc->client, 0),
		    alloc->object, NV_MAP_FIXED | NV_MAP_RESERVE_ON_UNMAP);
	} else if (plan->inner->flags & TNR_ROW_CHANNEL) {
		list = ASK(CHANNEL_ID, tnr_object_device(parent), 1, 0,
			   TNR_SOME_POINTER, 0, TNR_SOME_POINTER, 0);
		if (list)
			tnr_put32(list->pieces[2].data, 0, alloc->object);
	} else if (is_channel(abi, parent)) {
		ask_about_engine(abi, prefetch, alloc, parent);
	}
}

int tnr_prefetch_read(struct tnr_prefetch *answers,
		      struct tnr_prefetch *prefetch, struct tnr_reader *frame)
{
	unsigned int answered = 0, changed = 0;

	for (; answered < prefetch->count && frame->left; answered++) {
		struct tnr_plan *plan = &prefetch->plans[answered];

		if (!tnr_plan_get(frame, plan, plan->count, &changed))
			return -EPROTO;
	}
	while (prefetch->count > answered)
		tnr_plan_free(&prefetch->plans[--prefetch->count]);

	tnr_prefetch_free(answers);
	*answers = *prefetch;
	prefetch->count = 0;
	return 0;
}

static const struct question *find_question(const struct tnr_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
		if (tnr_plan_control(plan, questions[i].command, 0))
			return &questions[i];
	return NULL;
}

static bool is_same(const struct question *question,
		    const struct tnr_plan *plan, const struct tnr_plan *answer)
{
	if (plan->count != answer->count)
		return false;
	for (unsigned int i = 0; i < plan->count; i++) {
		const struct tnr_piece *piece = &plan->pieces[i];
		size_t read = i + 1 < plan->count ? piece->size : 0;

		if (i < 2)
			read = i ? question->asked :
				   offsetof(struct nv_rm_control, params);
		if (piece->size != answer->pieces[i].size ||
		    memcmp(piece->data, answer->pieces[i].data, read) != 0)
			return false;
	}
	return true;
}

unsigned int tnr_prefetch_answer(const struct tnr_prefetch *answers,
				 struct tnr_plan *plan, uint32_t file)
{
	const struct question *question = find_question(plan);

	if (!question || answers->file != file)
		return 0;
	for (unsigned int i = 0; i < answers->count; i++) {
		unsigned int last = plan->count - 1, changed = 1U << last;
		uint32_t at = question->answer_at;

		if (!is_same(question, plan, &answers->plans[i]))
			continue;
		memcpy(plan->pieces[last].data + at,
		       answers->plans[i].pieces[last].data + at,
		       plan->pieces[last].size - at);
		changed |= tnr_plan_status(plan) != NV_OK;
		tnr_plan_set_status(plan, NV_OK);
		return changed;
	}
	return 0;
}

void tnr_prefetch_free(struct tnr_prefetch *prefetch)
{
	while (prefetch->count)
		tnr_plan_free(&prefetch->plans[--prefetch->count]);
}
