// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"

#include <errno.h>

static struct tnr_reader reader_of(const struct tnr_buffer *buffer)
{
	return (struct tnr_reader){ buffer->data, buffer->size };
}

static const struct tnr_wire_ioctl *head_of(const struct tnr_buffer *call)
{
	return (const void *)call->data;
}

static int lead(struct tnr_worker *worker, struct tnr_reader *frame)
{
	struct tnr_ahead *ahead = &worker->ahead;

	if (ahead->started < ahead->count)
		return -EPROTO;
	ahead->started = ahead->count = 0;
	ahead->running = tnr_request_ioctl(worker, TNR_FRAME_LEAD, frame);
	return ahead->running ? 0 : -EPROTO;
}

static int enqueue(struct tnr_ahead *ahead, const struct tnr_reader *frame)
{
	if (ahead->count == TNR_MAX_AHEAD ||
	    frame->left < sizeof(struct tnr_wire_ioctl) ||
	    frame->left > TNR_MAX_AHEAD_SIZE)
		return -EPROTO;
	ahead->calls[ahead->count].size = ahead->undos[ahead->count].size = 0;
	tnr_buffer_put(&ahead->calls[ahead->count++], frame->next, frame->left);
	return 0;
}

static int retract(struct tnr_ahead *ahead, struct tnr_reader *frame)
{
	const struct tnr_wire_id *first =
		tnr_reader_get(frame, struct tnr_wire_id);

	if (!first)
		return -EPROTO;
	while (ahead->count &&
	       head_of(&ahead->calls[ahead->count - 1])->tag >= first->id)
		ahead->count--;
	ahead->fresh_length = 0;
	return 0;
}

int tnr_ahead_receive(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame)
{
	int error;

	if (type == TNR_FRAME_LEAD)
		return lead(worker, frame);
	error = type == TNR_FRAME_AHEAD ? enqueue(&worker->ahead, frame) :
					  retract(&worker->ahead, frame);
	tnr_ahead_go_on(worker);
	return error;
}

/* An object may be made on a GPU's file, but is freed on its root client's. */
static uint32_t find_undoing_file(const struct tnr_worker *worker,
				  const struct tnr_plan *plan, uint32_t file)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const struct tnr_device_file *open;

	if (!alloc)
		return file;
	if (!tnr_object_find(&worker->objects.tree, alloc->client, 0))
		return 0;
	for (size_t i = 0; i < worker->files.count; i++) {
		open = worker->files.entries[i].value;
		if (open->node == TNR_NODE_CTL &&
		    open->fd == tnr_objects_fd(&worker->objects, alloc->client))
			return open->id;
	}
	return 0;
}

static void note_undo(struct tnr_buffer *undo,
		      const struct tnr_request *request)
{
	struct tnr_wire_ioctl head = { .file = find_undoing_file(
					       request->worker, &request->plan,
					       request->ioctl.file) };

	tnr_buffer_put(undo, &head, sizeof(head));
	head.request = tnr_plan_undo(&request->plan, undo);
	memcpy(undo->data, &head, sizeof(head));
}

void tnr_ahead_note_end(struct tnr_ahead *ahead,
			const struct tnr_request *request)
{
	const struct nv_uvm_range *range;

	if (request != ahead->running)
		return;
	ahead->running = NULL;
	ahead->fresh_length = 0;
	if (!request->succeeded)
		return;
	range = tnr_plan_uvm(&request->plan, UVM_CREATE_EXTERNAL_RANGE);
	if (range) {
		ahead->fresh_base = range->base;
		ahead->fresh_length = range->length;
	}
	if (request->type == TNR_FRAME_AHEAD &&
	    tnr_plan_effect(&request->plan) != TNR_EFFECT_NONE)
		note_undo(&ahead->undos[ahead->started - 1], request);
}

static bool fills_fresh_range(const struct tnr_ahead *ahead,
			      const struct tnr_plan *plan)
{
	const struct nv_uvm_range *range = (void *)plan->pieces[0].data;

	return ahead->fresh_length && range->base == ahead->fresh_base &&
	       range->length == ahead->fresh_length;
}

static bool may_run(struct tnr_worker *worker, struct tnr_reader call)
{
	const struct tnr_wire_ioctl *head =
		tnr_reader_get(&call, struct tnr_wire_ioctl);
	const struct tnr_device_file *file =
		tnr_map_get(&worker->files, head->file);
	enum tnr_effect effect = TNR_EFFECT_UNKNOWN;
	struct tnr_plan plan;

	if (!file || head->region || worker->job_count == TNR_MAX_JOBS)
		return false;
	if (tnr_plan_parse(&plan, worker->abi, file->node, head->request,
			   call) &&
	    find_undoing_file(worker, &plan, file->id))
		effect = tnr_plan_effect(&plan);
	if (effect == TNR_EFFECT_FILLS_RANGE &&
	    !fills_fresh_range(&worker->ahead, &plan))
		effect = TNR_EFFECT_UNKNOWN;
	tnr_plan_free(&plan);
	return effect != TNR_EFFECT_UNKNOWN;
}

void tnr_ahead_go_on(struct tnr_worker *worker)
{
	struct tnr_ahead *ahead = &worker->ahead;
	struct tnr_wire_reply refusal = { .error = ECANCELED };
	struct tnr_reader call;

	while (!ahead->running && tnr_ahead_is_retracting(ahead)) {
		call = reader_of(&ahead->undos[--ahead->started]);
		if (call.left &&
		    tnr_request_post(worker, TNR_FRAME_POST, &call))
			tnr_worker_give_up(
				worker,
				"a call that was made ahead cannot be undone");
	}
	while (!ahead->running && ahead->started < ahead->count) {
		refusal.tag = head_of(&ahead->calls[ahead->started])->tag;
		call = reader_of(&ahead->calls[ahead->started++]);
		if (may_run(worker, call))
			ahead->running = tnr_request_ioctl(
				worker, TNR_FRAME_AHEAD, &call);
		else
			tnr_link_send(&worker->link, TNR_FRAME_OUTCOME,
				      &refusal, sizeof(refusal));
		ahead->fresh_length = 0;
	}
}
