// SPDX-License-Identifier: MIT
/*
 * Which copies get a ring. One that libcuda might refuse, or might record in a
 * graph, is declined, so that errors and graphs are exactly libcuda's.
 */
#include "forwarder/preload/cuda/copy.h"
#include "forwarder/preload/cuda/driver.h"
#include "forwarder/preload/cuda/stages.h"
#include "forwarder/preload/memory/mapping.h"
#include "lib/base/tuning.h"

struct pointer {
	void *context;
	unsigned int type, managed;
	uint64_t start, size;
};

/* Memory that CUDA does not know gives zeros. */
static bool describe(uint64_t address, struct pointer *pointer)
{
	static const int names[] = { CU_POINTER_CONTEXT, CU_POINTER_MEMORY_TYPE,
				     CU_POINTER_IS_MANAGED,
				     CU_POINTER_RANGE_START,
				     CU_POINTER_RANGE_SIZE };
	void *values[] = { &pointer->context, &pointer->type, &pointer->managed,
			   &pointer->start, &pointer->size };

	*pointer = (struct pointer){ 0 };
	return !tnr_cuda.cuPointerGetAttributes(ARRAY_SIZE(names), names,
						values, address);
}

static bool is_ordinary(uint64_t address, size_t size)
{
	struct pointer pointer;

	return address && address + size > address &&
	       describe(address, &pointer) && !pointer.type &&
	       !tnr_mapping_touches((void *)address, size,
				    TNR_MAPPING_OURS | TNR_MAPPING_TAKEN);
}

/* A reserved range, which has no context, may have holes. */
static bool is_on_device(uint64_t address, size_t size, void *context)
{
	struct pointer pointer;
	uint64_t base;
	size_t length;

	if (!describe(address, &pointer) ||
	    pointer.type != CU_MEMORY_TYPE_DEVICE || pointer.managed ||
	    (pointer.context && pointer.context != context) ||
	    !tnr_fits(address - pointer.start, size, pointer.size))
		return false;
	for (uint64_t at = address; at < address + size; at = base + length)
		if (tnr_cuda.cuMemGetAddressRange_v2(&base, &length, at) ||
		    base + length <= at)
			return false;
	return true;
}

static int run(const struct tnr_copy *copy)
{
	void *context = NULL, *stream_context = NULL;
	struct tnr_stages *ring;
	int capturing = 1, result;
	bool up;

	if (tnr_cuda.cuCtxGetCurrent(&context) || !context)
		return TNR_COPY_DECLINED;
	up = copy->way == TNR_COPY_EITHER ?
		     is_ordinary(copy->from, copy->size) :
		     copy->way == TNR_COPY_UP;
	if (!is_ordinary(up ? copy->from : copy->to, copy->size) ||
	    !is_on_device(up ? copy->to : copy->from, copy->size, context) ||
	    tnr_cuda.cuStreamIsCapturing(copy->stream, &capturing) ||
	    capturing ||
	    tnr_cuda.cuStreamGetCtx(copy->stream, &stream_context) ||
	    stream_context != context)
		return TNR_COPY_DECLINED;

	/* Earlier work may be what writes the source, as a host function can. */
	result = up ? tnr_cuda.cuStreamSynchronize(copy->stream) : 0;
	ring = result ? NULL : tnr_stages_get(context);
	if (!ring)
		return result ?: TNR_COPY_DECLINED;
	result = up ? tnr_stages_upload(ring, copy) :
		      tnr_stages_download(ring, copy);
	tnr_stages_put(ring, result);
	return result;
}

int tnr_copy_run(const struct tnr_copy *copy)
{
	int mode = CU_CAPTURE_MODE_RELAXED, result;

	/* Otherwise our waits would spoil a graph that another thread records. */
	if (copy->size <= TNR_STAGED_FROM ||
	    tnr_cuda.cuThreadExchangeStreamCaptureMode(&mode))
		return TNR_COPY_DECLINED;
	result = run(copy);
	tnr_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	return result;
}
