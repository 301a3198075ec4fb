// SPDX-License-Identifier: MIT
/*
 * An asynchronous read cannot be bounced, and we do not see it end. So its
 * pages count from then on as ones that I/O may still write to.
 */
#include "forwarder/preload/hooks/async.h"
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/user.h"

#include <aio.h>
#include <linux/aio_abi.h>
#include <sys/uio.h>

struct exposure {
	struct tnr_request request;
	uint64_t start;
	uint64_t end;
};

static void serve_exposure(struct tnr_request *request)
{
	struct exposure *range =
		container_of(request, struct exposure, request);

	tnr_memory_expose(range->start, range->end);
	tnr_request_complete(request, 0);
}

static void expose(uint64_t start, uint64_t size)
{
	struct exposure range = { { .serve = serve_exposure },
				  start,
				  start + size };

	if (tnr_mapping_touches((void *)start, size, TNR_MAPPING_GUARDED))
		tnr_request_run(&range.request);
}

static void expose_vector(uint64_t address, uint64_t count)
{
	struct iovec part;

	for (; count && !tnr_user_read(&part, address, sizeof(part));
	     count--, address += sizeof(part))
		expose((uintptr_t)part.iov_base, part.iov_len);
}

void tnr_async_submitting(uint64_t list, long count)
{
	struct iocb block;
	uint64_t address;

	if (!tnr_mapping_touches(NULL, SIZE_MAX, TNR_MAPPING_GUARDED))
		return;

	for (; count > 0; count--, list += sizeof(address)) {
		if (tnr_user_read(&address, list, sizeof(address)) ||
		    tnr_user_read(&block, address, sizeof(block)))
			return;
		if (block.aio_lio_opcode == IOCB_CMD_PREAD)
			expose(block.aio_buf, block.aio_nbytes);
		if (block.aio_lio_opcode == IOCB_CMD_PREADV)
			expose_vector(block.aio_buf, block.aio_nbytes);
	}
}

TNR_HOOK(int, aio_read, struct aiocb *block)
{
	expose((uintptr_t)block->aio_buf, block->aio_nbytes);
	return TNR_NEXT(aio_read)(block);
}
TNR_HOOK_ALIAS(aio_read64, aio_read);

TNR_HOOK(int, lio_listio, int mode, struct aiocb *const *list, int count,
	 struct sigevent *event)
{
	for (int i = 0; i < count; i++)
		if (list[i] && list[i]->aio_lio_opcode == LIO_READ)
			expose((uintptr_t)list[i]->aio_buf,
			       list[i]->aio_nbytes);
	return TNR_NEXT(lio_listio)(mode, list, count, event);
}
TNR_HOOK_ALIAS(lio_listio64, lio_listio);
