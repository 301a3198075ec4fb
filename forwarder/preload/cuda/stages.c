// SPDX-License-Identifier: MIT
/*
 * The ring is ordinary pinned memory, and its bytes go as slices. Whenever the
 * core cannot take one, as during a move, loads and stores do the same.
 */
#include "forwarder/preload/cuda/stages.h"
#include "forwarder/preload/cuda/driver.h"
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/service.h"
#include "lib/pages/helpers.h"

struct tnr_stages {
	/* Rings are never freed. Their memory and events end with the context. */
	struct tnr_stages *next;
	uint64_t context_id;
	atomic_bool taken;

	uint8_t *memory;
	/* Each is recorded after the GPU's last use of its stage. */
	void *events[TNR_STAGES];
	/* Stages that were used so far; and slices that were asked and not taken. */
	size_t used, asked;

	struct tnr_request request;
	struct tnr_slice slice;
	/* One thread copies more slowly than the flows carry. */
	struct tnr_helpers helpers;
};

static struct tnr_stages *_Atomic rings;

/* ---- On the session thread ---- */

static void slice_done(struct tnr_slice *slice, int error)
{
	tnr_request_complete(
		&container_of(slice, struct tnr_stages, slice)->request, error);
}

static void serve_slice(struct tnr_request *request)
{
	struct tnr_stages *ring =
		container_of(request, struct tnr_stages, request);
	const uint64_t start = (uintptr_t)ring->memory;
	struct tnr_mapping *mapping =
		tnr_mapping_find(start, start + 1, TNR_MAPPING_GUARDED);

	if (!tnr_service_session || !mapping) {
		tnr_request_complete(request, -EAGAIN);
		return;
	}
	ring->slice.offset += tnr_mapping_page(mapping, start) * TNR_PAGE_SIZE;
	tnr_session_slice(tnr_service_session, &mapping->pages->memory,
			  &ring->slice);
}

/* ---- On the copying thread ---- */

static bool furnish(struct tnr_stages *ring)
{
	for (size_t i = 0; i < TNR_STAGES; i++)
		if (tnr_cuda.cuEventCreate(&ring->events[i],
					   CU_EVENT_DISABLE_TIMING))
			return false;
	return !tnr_cuda.cuMemHostAlloc((void **)&ring->memory,
					TNR_STAGES * TNR_STAGE_SIZE, 0);
}

struct tnr_stages *tnr_stages_get(void *context)
{
	struct tnr_stages *ring;
	unsigned int count = 0;
	uint64_t id;

	if (tnr_cuda.cuCtxGetId(context, &id))
		return NULL;
	for (ring = rings; ring; ring = ring->next) {
		count += ring->context_id == id;
		if (ring->context_id == id &&
		    !atomic_exchange(&ring->taken, true))
			return ring;
	}
	if (count >= TNR_RINGS)
		return NULL;

	ring = tnr_zalloc(sizeof(*ring));
	*ring = (struct tnr_stages){ rings, id, true,
				     .request.serve = serve_slice,
				     .slice.done = slice_done };
	tnr_helpers_init(&ring->helpers);
	ring->helpers.for_application = true;
	while (!atomic_compare_exchange_weak(&rings, &ring->next, ring))
		;
	/* One that fails stays taken, so that the tries come to an end. */
	return furnish(ring) ? ring : NULL;
}

void tnr_stages_put(struct tnr_stages *ring, int result)
{
	ring->taken = result;
}

static long run_slice(struct tnr_stages *ring, int op, const uint8_t *place,
		      size_t size)
{
	ring->slice.op = op;
	ring->slice.offset = place - ring->memory;
	ring->slice.size = size;
	return tnr_request_run(&ring->request);
}

/* After a loss the ring would raise SIGBUS, where libcuda gives an error. */
static bool may_touch(const struct tnr_stages *ring, long error)
{
	return error == -EAGAIN &&
	       tnr_mapping_touches(ring->memory, 1, TNR_MAPPING_GUARDED);
}

static int report_loss(const struct tnr_copy *copy)
{
	return tnr_cuda.cuStreamSynchronize(copy->stream) ?: CU_ERROR_UNKNOWN;
}

static bool send_slice(struct tnr_stages *ring, uint8_t *place,
		       const void *from, size_t size)
{
	struct tnr_buffer *buffer = &ring->slice.buffer;
	long error;

	buffer->size = 0;
	tnr_buffer_reserve(buffer, TNR_SLICE_HEADROOM + TNR_SLICE_SIZE);
	tnr_helpers_move(&ring->helpers, buffer->data + TNR_SLICE_HEADROOM,
			 from, size);
	buffer->size = TNR_SLICE_HEADROOM + size;
	error = run_slice(ring, TNR_SLICE_SEND, place, size);
	return !error || (may_touch(ring, error) && memcpy(place, from, size));
}

static uint8_t *stage_memory(const struct tnr_stages *ring, size_t stage)
{
	return ring->memory + stage % TNR_STAGES * TNR_STAGE_SIZE;
}

static void *stage_event(const struct tnr_stages *ring, size_t stage)
{
	return ring->events[stage % TNR_STAGES];
}

static int upload_stage(struct tnr_stages *ring, const struct tnr_copy *copy,
			size_t start)
{
	const size_t size = tnr_min(copy->size - start, TNR_STAGE_SIZE);
	const size_t stage = ring->used++;
	uint8_t *memory = stage_memory(ring, stage);
	int result = tnr_cuda.cuEventSynchronize(stage_event(ring, stage));

	for (size_t at = 0; !result && at < size; at += TNR_SLICE_SIZE)
		if (!send_slice(ring, memory + at,
				(const void *)(copy->from + start + at),
				tnr_min(size - at, TNR_SLICE_SIZE)))
			result = report_loss(copy);
	if (!result)
		result = tnr_cuda.cuMemcpyHtoDAsync_v2(copy->to + start, memory,
						       size, copy->stream);
	return result ?:
			tnr_cuda.cuEventRecord(stage_event(ring, stage),
					       copy->stream);
}

int tnr_stages_upload(struct tnr_stages *ring, const struct tnr_copy *copy)
{
	int result = 0;

	for (size_t at = 0; !result && at < copy->size; at += TNR_STAGE_SIZE)
		result = upload_stage(ring, copy, at);
	/* libcuda may return just before the end. We would be a whole ring early. */
	if (!result && !copy->async)
		result = tnr_cuda.cuEventSynchronize(
			stage_event(ring, ring->used - 1));
	return result;
}

/* Has the GPU fill stage @index of the copy, if that is not past its end. */
static int fill_stage(struct tnr_stages *ring, const struct tnr_copy *copy,
		      size_t index)
{
	const size_t start = index * TNR_STAGE_SIZE;
	void *event = stage_event(ring, index);

	if (start >= copy->size)
		return 0;
	/* An upload on another stream may still be reading it. */
	return tnr_cuda.cuEventSynchronize(event) ?:
		       tnr_cuda.cuMemcpyDtoHAsync_v2(stage_memory(ring, index), copy->from + start, tnr_min(copy->size - start, TNR_STAGE_SIZE), copy->stream) ?:
		       tnr_cuda.cuEventRecord(event, copy->stream);
}

static bool ask_slice(struct tnr_stages *ring, const uint8_t *place, void *to,
		      size_t size)
{
	long error;

	ring->slice.target = to;
	error = run_slice(ring, TNR_SLICE_ASK, place, size);
	ring->asked += !error;
	return !error || (may_touch(ring, error) && memcpy(to, place, size));
}

/* gpud answers before it takes the next launch, which may so use the stage. */
static int drain_stage(struct tnr_stages *ring, const struct tnr_copy *copy,
		       size_t index)
{
	const size_t start = index * TNR_STAGE_SIZE;
	const size_t size = tnr_min(copy->size - start, TNR_STAGE_SIZE);
	int result = tnr_cuda.cuEventSynchronize(stage_event(ring, index));

	for (size_t at = 0; !result && at < size; at += TNR_SLICE_SIZE)
		if (!ask_slice(ring, stage_memory(ring, index) + at,
			       (void *)(copy->to + start + at),
			       tnr_min(size - at, TNR_SLICE_SIZE)))
			result = report_loss(copy);
	return result ?: fill_stage(ring, copy, index + TNR_STAGES);
}

static int take_slice(struct tnr_stages *ring, const struct tnr_copy *copy)
{
	const struct tnr_slice *slice = &ring->slice;

	if (run_slice(ring, TNR_SLICE_TAKE, ring->memory, 0))
		return report_loss(copy);
	tnr_helpers_move(&ring->helpers, slice->target, slice->bytes.next,
			 slice->bytes.left);
	ring->asked--;
	return 0;
}

static bool may_drain(const struct tnr_stages *ring, size_t index)
{
	return !ring->asked ||
	       (ring->asked * TNR_SLICE_SIZE <=
			(TNR_STAGES - 1) * TNR_STAGE_SIZE &&
		!tnr_cuda.cuEventQuery(stage_event(ring, index)));
}

int tnr_stages_download(struct tnr_stages *ring, const struct tnr_copy *copy)
{
	const size_t count = DIV_ROUND_UP(copy->size, TNR_STAGE_SIZE);
	size_t drained = 0;
	int result = 0;

	for (size_t i = 0; !result && i < TNR_STAGES; i++)
		result = fill_stage(ring, copy, i);
	while (!result && (drained < count || ring->asked)) {
		if (drained < count && may_drain(ring, drained))
			result = drain_stage(ring, copy, drained++);
		else
			result = take_slice(ring, copy);
	}
	return result;
}
