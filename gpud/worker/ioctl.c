// SPDX-License-Identifier: MIT
/*
 * Running one ioctl. Every pointer and descriptor that the driver sees is put
 * there by this file, and the client's own values are put back afterwards.
 */
#include "gpud/counters.h"
#include "gpud/driver/driver.h"
#include "gpud/worker/checks/firmware.h"
#include "gpud/worker/checks/mig.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <assert.h>
#include <errno.h>

/* So that no client can fill the GPU host's disk. */
#define MAX_LOGGED_REFUSALS 1000

struct edit {
	uint8_t *place;
	size_t size;
	uint64_t original;
};

struct edits {
	/* One for each field and piece, and a few from adjust(). */
	struct edit list[2 * TNR_MAX_FIELDS + TNR_MAX_PIECES + 4];
	unsigned int count;
};

static void edit(struct edits *edits, void *base, size_t at, size_t size,
		 uint64_t value)
{
	struct edit *entry = &edits->list[edits->count++];

	assert(edits->count <= ARRAY_SIZE(edits->list));
	*entry = (struct edit){ (uint8_t *)base + at, size, 0 };
	memcpy(&entry->original, entry->place, size);
	memcpy(entry->place, &value, size);
}

static void undo(struct edits *edits)
{
	while (edits->count) {
		const struct edit *entry = &edits->list[--edits->count];

		memcpy(entry->place, &entry->original, entry->size);
	}
}

bool tnr_ioctl_refuse(struct tnr_request *request, uint32_t status,
		      const char *reason)
{
	static atomic_ulong refusals;
	unsigned long number;
	char name[160];

	/* If the application does make a guessed call, that is sent anew. */
	if (request->type == TNR_FRAME_AHEAD) {
		request->error = -ECANCELED;
		return false;
	}
	number = ++refusals;
	tnr_plan_describe(&request->plan, name, sizeof(name));
	if (number <= MAX_LOGGED_REFUSALS)
		tnr_log("refused %s: %s", name, reason);
	if (number == MAX_LOGGED_REFUSALS)
		tnr_log("further refusals are only counted");
	tnr_count_refusal(&request->plan);
	if (!request->error && !tnr_plan_set_status(&request->plan, status))
		request->error = -EINVAL;
	return false;
}

static struct tnr_device_file *named_file(const struct tnr_request *request,
					  uint32_t id)
{
	for (unsigned int i = 0; i < request->file_count; i++)
		if (request->files[i]->id == id)
			return request->files[i];
	return NULL;
}

static bool allows_clients(struct tnr_worker *worker, const uint8_t *handles,
			   uint32_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t client = tnr_get32(handles, i * sizeof(client));

		if (client && !tnr_client_allowed(worker, client))
			return false;
	}
	return true;
}

/* Returns false if a field names a root client that is someone else's. */
static bool translate(struct tnr_request *request, struct tnr_piece *piece,
		      struct edits *edits)
{
	if (piece->holds_clients)
		return allows_clients(request->worker, piece->data,
				      piece->size / sizeof(uint32_t));

	tnr_for_each_field(field, piece) {
		struct tnr_device_file *file;
		uint32_t value, count;

		/* tnr_plan_expand() has made pieces of these. */
		if (field->kind == TNR_FIELD_POINTER)
			continue;
		value = tnr_get32(piece->data, field->at);

		switch (field->kind) {
		case TNR_FIELD_UNUSED_POINTER:
			edit(edits, piece->data, field->at, 8, 0);
			break;
		case TNR_FIELD_RESTORED:
			edit(edits, piece->data, field->at, 8,
			     tnr_get64(piece->data, field->at));
			break;
		case TNR_FIELD_FD:
			file = named_file(request, value);
			edit(edits, piece->data, field->at, 4,
			     file ? file->fd : -1);
			break;
		case TNR_FIELD_CLIENT:
			if (!allows_clients(request->worker,
					    piece->data + field->at, 1))
				return false;
			break;
		case TNR_FIELD_CLIENTS:
			count = tnr_get32(piece->data, field->count_at);
			if (count > field->element ||
			    !allows_clients(request->worker,
					    piece->data + field->at, count))
				return false;
			break;
		default:
			break;
		}
	}
	return true;
}

/* Write-combined memory is very slow to read, and the worker must read it. */
static void make_cached(struct edits *edits, void *base, size_t at)
{
	uint32_t attr = tnr_get32(base, at);
	uint32_t others = attr & ((1U << NV_ATTR_COHERENCY_SHIFT) - 1);

	if (NV_ATTR_LOCATION(attr) == NV_LOCATION_VIDEO ||
	    attr >> NV_ATTR_COHERENCY_SHIFT != NV_COHERENCY_WRITE_COMBINE)
		return;
	attr = others | NV_COHERENCY_CACHED << NV_ATTR_COHERENCY_SHIFT;
	/* Only the top byte, so that the rest keeps the driver's answer. */
	edit(edits, base, at + 3, 1, attr >> 24);
}

/*
 * cudaIpcGetMemHandle() shares with everyone, which would include the GPU
 * host's own users. The same user, which is the same key, is enough for it.
 */
static void narrow_share(struct edits *edits, const struct tnr_plan *plan)
{
	uint8_t *share = tnr_plan_escape(plan, NV_ESC_RM_SHARE);
	struct nv_share_policy *policy = tnr_plan_control(
		plan, NV0000_CTRL_CMD_CLIENT_SET_INHERITED_SHARE_POLICY,
		sizeof(*policy));

	if (share)
		policy = (void *)(share + NV_SHARE_POLICY_AT);
	/* A requirement grants nothing, and translate() has seen the target. */
	if (!policy || policy->action & RS_SHARE_ACTION_FLAG_REQUIRE ||
	    policy->type == RS_SHARE_TYPE_NONE ||
	    policy->type == RS_SHARE_TYPE_CLIENT ||
	    policy->type == RS_SHARE_TYPE_PID)
		return;
	edit(edits, &policy->type, 0, sizeof(policy->type),
	     RS_SHARE_TYPE_OS_SECURITY_TOKEN);
}

/* What the tables cannot say. Returns false for a request to refuse. */
static bool adjust(struct tnr_request *request, struct edits *edits)
{
	struct tnr_plan *plan = &request->plan;
	struct nv_rm_alloc_memory *memory =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	void *uvm_flags = tnr_plan_uvm(plan, UVM_INITIALIZE);
	void *params = tnr_plan_params(plan, 0);

	if (request->registered)
		edit(edits, &memory->memory, 0, 8,
		     (uintptr_t)request->registered->base +
			     request->ioctl.first_page * TNR_PAGE_SIZE);
	else if (memory)
		memory->memory = 0;
	/* Graphics never uses its object for the registers, so it gets none. */
	if (memory && nv_asks_size(memory))
		edit(edits, &memory->class_id, 0, 4, NV01_MEMORY_LOCAL_USER);

	/* With HMM the GPU would take the worker's memory for the client's. */
	if (uvm_flags)
		edit(edits, uvm_flags, 0, 8,
		     tnr_get64(uvm_flags, 0) |
			     tnr_abi_layout(plan->abi,
					    TNR_LAYOUT_UVM_NO_PAGEABLE));

	if (heap &&
	    tnr_get32(heap, NV_HEAP_FUNCTION_AT) == NV_HEAP_ALLOC_SIZE) {
		edit(edits, heap, NV_HEAP_ADDRESS_AT, 8, 0);
		make_cached(edits, heap, NV_HEAP_ATTR_AT);
	}
	narrow_share(edits, plan);
	if (!alloc || !params)
		return true;
	if (alloc->class_id == NV01_MEMORY_SYSTEM ||
	    alloc->class_id == NV01_MEMORY_DEVICELESS)
		make_cached(edits, params, NV_MEMORY_ATTR_AT);
	/* The other kinds of event make the driver call an address. */
	return alloc->class_id != NV01_EVENT ||
	       tnr_get32(params, NV_EVENT_CLASS_AT) == NV01_EVENT_OS_EVENT;
}

/* The worker maps at once, so that the client's mmap() need not wait. */
static void map_armed_file(struct tnr_request *request)
{
	struct tnr_plan *plan = &request->plan;
	struct tnr_plan_mapping mapping;
	struct tnr_real_region *region;
	struct tnr_device_file *file;
	void *base = NULL;

	if (!request->ioctl.region || !tnr_plan_maps(plan, &mapping))
		return;
	file = named_file(request,
			  tnr_get32(plan->pieces[0].data, mapping.fd_at));
	region = tnr_real_region_new(request->ioctl.region,
				     request->ioctl.region_flags,
				     file && file->node == TNR_NODE_CTL ?
					     TNR_BACKING_SYSTEM :
					     TNR_BACKING_DEVICE,
				     mapping.pages);
	if (!region || !file ||
	    tnr_driver_map(file->fd, &base, mapping.pages * TNR_PAGE_SIZE,
			   mapping.writable)) {
		tnr_log("cannot map %lu pages of memory %#x", mapping.pages,
			mapping.memory);
		tnr_plan_set_status(plan, NV_ERR_NO_MEMORY);
		if (region)
			tnr_real_region_put(region);
		return;
	}
	region->base = base;
	region->writable = mapping.writable;
	request->mapped = region;
}

/* The GPU host's bus may carry atomics, but they do not reach the client. */
static void hide_host_atomics(const struct tnr_plan *plan, uint32_t command,
			      size_t answer_size)
{
	uint8_t *answer = tnr_plan_control(plan, command, answer_size);

	if (tnr_plan_control(plan, command,
			     NV_ATOMICS_QUESTION_SIZE + answer_size)) {
		if (tnr_get32(answer, 0) !=
		    NV2080_CTRL_CMD_BUS_PCIE_ATOMICS_CAPTYPE_SYSMEM)
			return;
		answer += NV_ATOMICS_QUESTION_SIZE;
	}
	if (answer)
		memset(answer, 0, answer_size);
}

static void call_driver(struct tnr_request *request)
{
	struct tnr_plan *plan = &request->plan;

	/* It would set the client's memory block size for the whole host. */
	if (tnr_plan_escape(plan, NV_ESC_SYS_PARAMS) || tnr_pids_run(request) ||
	    tnr_mig_run(request))
		return;
	request->error = tnr_driver_ioctl(request->files[0]->fd, plan->request,
					  plan->pieces[0].data);
}

void tnr_ioctl_run(struct tnr_request *request)
{
	struct tnr_plan *plan = &request->plan;
	struct edits edits = { .count = 0 };
	bool owned = true;

	for (unsigned int i = 0; i < plan->count && owned; i++) {
		struct tnr_piece *piece = &plan->pieces[i];

		owned = translate(request, piece, &edits);
		if (i)
			edit(&edits, plan->pieces[piece->parent].data,
			     piece->pointer_at, 8, (uintptr_t)piece->data);
	}

	if (!owned)
		tnr_ioctl_refuse(
			request, NV_ERR_INVALID_CLIENT,
			"it names a root client that is not the caller's");
	else if (!adjust(request, &edits))
		tnr_ioctl_refuse(request, NV_ERR_NOT_SUPPORTED,
				 "its parameters are not allowed");
	else if (tnr_firmware_admit(request) && tnr_gpus_admit(request) &&
		 tnr_quota_pay(request))
		call_driver(request);
	undo(&edits);

	if (!request->error && tnr_plan_status(plan) == NV_OK) {
		request->succeeded = true;
		tnr_gpus_filter(request);
		hide_host_atomics(plan,
				  NV2080_CTRL_CMD_BUS_GET_PCIE_REQ_ATOMICS_CAPS,
				  NV_ATOMICS_CAPS_SIZE);
		hide_host_atomics(
			plan,
			NV2080_CTRL_CMD_BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS,
			NV_ATOMICS_OPS_SIZE);
		tnr_client_track(request);
		map_armed_file(request);
	}
}
