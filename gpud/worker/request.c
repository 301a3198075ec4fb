// SPDX-License-Identifier: MIT
/* A request's way from the wire to a job, and its reply's way back. */
#include "gpud/counters.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_FETCHES_SIZE (TNR_MAX_AHEAD * sizeof(struct tnr_wire_fetch))

struct tnr_request *tnr_request_new(struct tnr_worker *worker, uint32_t type,
				    uint32_t tag)
{
	struct tnr_request *request;

	if (worker->job_count == TNR_MAX_JOBS)
		return NULL;
	worker->job_count++;
	request = tnr_zalloc(sizeof(*request));
	request->worker = worker;
	request->type = type;
	request->tag = tag;
	return request;
}

static void hold_files(struct tnr_request *request,
		       const struct tnr_piece *piece)
{
	tnr_for_each_field(field, piece) {
		struct tnr_device_file *file;

		if (field->kind != TNR_FIELD_FD)
			continue;
		file = tnr_file_get(request->worker,
				    tnr_get32(piece->data, field->at));
		if (file)
			request->files[request->file_count++] = file;
	}
}

/* Fills the plan. Sets *@status if the tables refuse the request. */
static int read_pieces(struct tnr_request *request, struct tnr_reader *frame,
		       uint32_t *status)
{
	struct tnr_plan *plan = &request->plan;

	for (unsigned int i = 0; i < plan->count && !*status; i++) {
		struct tnr_piece *piece = &plan->pieces[i];
		uint32_t size;
		const void *data = tnr_reader_blob(frame, &size);

		if (!data || size != piece->size)
			return -EPROTO;
		memcpy(piece->data, data, size);
		hold_files(request, piece);
		*status = tnr_plan_expand(plan, i);
	}
	return 0;
}

static int hold_registered(struct tnr_request *request)
{
	const struct nv_rm_alloc_memory *alloc =
		tnr_plan_registers(&request->plan);
	struct tnr_real_region *region;

	if (!alloc)
		return 0;
	region = tnr_real_region_find(request->worker, request->ioctl.region,
				      request->ioctl.first_page,
				      alloc->limit / TNR_PAGE_SIZE + 1);
	if (!region || region->backing != TNR_BACKING_ANONYMOUS)
		return -EPROTO;
	region->references++;
	request->registered = region;
	return 0;
}

static void run_ioctl(struct tnr_job *job)
{
	struct tnr_request *request =
		container_of(job, struct tnr_request, job);

	tnr_ioctl_run(request);
}

/* Takes the pieces from @frame, and decides whether the ioctl may run. */
static int admit(struct tnr_request *request,
		 const struct tnr_wire_ioctl *ioctl, struct tnr_reader *frame)
{
	struct tnr_worker *worker = request->worker;
	uint32_t status = NV_OK;

	tnr_count_call();
	request->ioctl = *ioctl;
	request->files[request->file_count++] =
		tnr_file_get(worker, ioctl->file);

	request->error = tnr_plan_start(&request->plan, worker->abi,
					request->files[0]->node,
					ioctl->request);
	if (read_pieces(request, frame, &status))
		return -EPROTO;
	if (request->error || status) {
		tnr_ioctl_refuse(request, status,
				 "the ABI tables do not allow it");
		return 0;
	}

	if (hold_registered(request))
		return -EPROTO;
	if (request->registered && !request->registered->base)
		tnr_plan_set_status(&request->plan, NV_ERR_NO_MEMORY);
	else
		request->admitted = tnr_objects_admit(request);
	return 0;
}

/* Returns NULL for a frame that breaks the protocol. */
static struct tnr_request *read_request(struct tnr_worker *worker,
					uint32_t type, struct tnr_reader *frame)
{
	const struct tnr_wire_ioctl *ioctl =
		tnr_reader_get(frame, struct tnr_wire_ioctl);
	struct tnr_request *request;

	if (!ioctl || !tnr_map_get(&worker->files, ioctl->file))
		return NULL;
	/* The driver may write any memory. */
	tnr_lease_clothe(worker);
	request = tnr_request_new(worker, type, ioctl->tag);
	return request && !admit(request, ioctl, frame) ? request : NULL;
}

struct tnr_request *tnr_request_ioctl(struct tnr_worker *worker, uint32_t type,
				      struct tnr_reader *frame)
{
	struct tnr_request *request = read_request(worker, type, frame);

	if (!request || (request->admitted && frame->left > MAX_FETCHES_SIZE))
		return NULL;
	tnr_channels_note_call(worker, &request->plan);
	request->job.run = run_ioctl;
	if (request->admitted) {
		tnr_buffer_put(&request->fetches, frame->next, frame->left);
		tnr_pool_run(&worker->pool, &request->job);
	} else {
		tnr_pool_finish(&worker->pool, &request->job);
	}
	return request;
}

static void fetch_first_pages(const struct tnr_request *request)
{
	struct tnr_reader fetches = { request->fetches.data,
				      request->fetches.size };

	while (fetches.left)
		if (tnr_lease_fetch(request->worker, &fetches))
			tnr_worker_give_up(request->worker,
					   "a fetch breaks the protocol");
}

static void finish_ioctl(struct tnr_request *request)
{
	struct tnr_device_file *file = request->files[0];

	if (tnr_plan_escape(&request->plan, NV_ESC_ALLOC_OS_EVENT))
		file->has_events = true;
	/* The call may have read the events that kept the file readable. */
	tnr_file_watch_events(file);

	if (request->admitted)
		tnr_objects_finish(request);
	if (request->mapped) {
		tnr_real_region_add(request->worker, request->mapped);
		fetch_first_pages(request);
		/* libcuda takes the first count that it reads as its base. */
		if (request->ioctl.region_flags & TNR_REGION_ERRORS) {
			tnr_send_error_counts(request->worker);
			tnr_send_clocks(request->worker);
		}
	}
	if (request->registered)
		tnr_real_region_put(request->registered);
	while (request->file_count)
		tnr_file_put(request->files[--request->file_count]);
}

static void free_request(struct tnr_request *request)
{
	request->worker->job_count--;
	tnr_plan_free(&request->plan);
	tnr_buffer_free(&request->fetches);
	free(request);
}

int tnr_request_post(struct tnr_worker *worker, uint32_t type,
		     struct tnr_reader *frame)
{
	struct tnr_request *request = read_request(worker, type, frame);
	char name[160], reason[256];

	if (!request || !request->admitted || request->ioctl.region ||
	    (type == TNR_FRAME_PROTECT &&
	     !tnr_plan_uvm(&request->plan, UVM_MAP_EXTERNAL_ALLOCATION)))
		return -EPROTO;
	/* The driver ends the old mapping before it makes the new. */
	if (type == TNR_FRAME_PROTECT)
		tnr_channels_pause(worker);
	tnr_ioctl_run(request);
	if (!request->succeeded) {
		tnr_plan_describe(&request->plan, name, sizeof(name));
		snprintf(
			reason, sizeof(reason),
			"%s: %s gives error %d, status %#x",
			type == TNR_FRAME_PROTECT ?
				"the driver cannot make a buffer read-only for the GPU" :
				"a call has failed that should not be able to",
			name, -request->error, tnr_plan_status(&request->plan));
		tnr_worker_give_up(worker, reason);
	}
	finish_ioctl(request);
	free_request(request);
	return 0;
}

void tnr_request_finish(struct tnr_request *request)
{
	struct tnr_link *link = &request->worker->link;
	struct tnr_wire_reply reply = { .tag = request->tag };

	if (request->file_count)
		finish_ioctl(request);
	else if (!request->error)
		tnr_file_opened(request);

	reply.error = -request->error;
	tnr_link_begin(link,
		       request->type == TNR_FRAME_AHEAD ? TNR_FRAME_OUTCOME :
							  TNR_FRAME_REPLY,
		       &reply, sizeof(reply));
	tnr_plan_put(&link->out, &request->plan, request->plan.count);
	tnr_link_end(link);
	tnr_ahead_note_end(&request->worker->ahead, request);
	free_request(request);
}
