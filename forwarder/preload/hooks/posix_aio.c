// SPDX-License-Identifier: MIT
/*
 * POSIX asynchronous I/O. libc's threads do it, past our hooks. A read is a
 * flight until the application learns of its end. Where the kernel cannot wait
 * for access, a request on our memory is done at once, through a bounce buffer.
 */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory/direct.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/memory.h"

#include <aio.h>
#include <fcntl.h>
#include <unistd.h>

static int queue_list(int mode, struct aiocb *const *list, int count,
		      struct sigevent *event);

static void end_flight(const struct aiocb *block)
{
	if (tnr_flight_any(TNR_FLIGHT_PLAIN) ||
	    tnr_flight_any(TNR_FLIGHT_PINNING))
		tnr_flight_end_by_key((uintptr_t)block);
}

static void begin_flight(const struct aiocb *block)
{
	uint64_t start = (uintptr_t)block->aio_buf;
	bool direct = tnr_direct_file(TNR_THIS_TASK, block->aio_fildes);

	/* A block is used again only after its last request has ended. */
	end_flight(block);
	tnr_flight_begin(direct ? TNR_FLIGHT_PINNING : TNR_FLIGHT_PLAIN,
			 (uintptr_t)block, start, start + block->aio_nbytes);
}

/* A pipe could keep the caller waiting, and appends have an order to keep. */
static bool can_do_at_once(const struct aiocb *block, int opcode)
{
	int fd = block->aio_fildes;

	return tnr_syscall(SYS_lseek, fd, 0, SEEK_CUR) >= 0 &&
	       (opcode == LIO_READ ||
		!(tnr_syscall(SYS_fcntl, fd, F_GETFL) & O_APPEND));
}

/* Returns true if the request has ended, and libc is not to have it. */
static bool take(struct aiocb *block, int opcode)
{
	void *data = (void *)block->aio_buf;
	size_t size = block->aio_nbytes;
	int saved_errno = errno;
	ssize_t result;

	if (!tnr_descriptor_any_seen() ||
	    (opcode != LIO_READ && opcode != LIO_WRITE))
		return false;
	if (opcode == LIO_READ)
		begin_flight(block);
	if (tnr_memory_serves_kernel() ||
	    !tnr_mapping_touches(data, size, TNR_MAPPING_GUARDED) ||
	    !can_do_at_once(block, opcode))
		return false;

	end_flight(block);
	do
		result = opcode == LIO_READ ? pread(block->aio_fildes, data,
						    size, block->aio_offset) :
					      pwrite(block->aio_fildes, data,
						     size, block->aio_offset);
	while (result < 0 && errno == EINTR);
	block->__return_value = result;
	block->__error_code = result < 0 ? errno : 0;
	errno = saved_errno;
	return true;
}

/* A list with no request has ended at once. */
static int notify(struct aiocb *block)
{
	struct aiocb *none = NULL;

	return queue_list(LIO_NOWAIT, &none, 1, &block->aio_sigevent);
}

TNR_HOOK(int, aio_read, struct aiocb *block)
{
	int result;

	if (take(block, LIO_READ))
		return notify(block);
	result = TNR_NEXT(aio_read)(block);
	if (result)
		end_flight(block);
	return result;
}
TNR_HOOK_ALIAS(aio_read64, aio_read);

TNR_HOOK(int, aio_write, struct aiocb *block)
{
	return take(block, LIO_WRITE) ? notify(block) :
					TNR_NEXT(aio_write)(block);
}
TNR_HOOK_ALIAS(aio_write64, aio_write);

TNR_HOOK(int, aio_error, const struct aiocb *block)
{
	int error = TNR_NEXT(aio_error)(block);

	if (error != EINPROGRESS)
		end_flight(block);
	return error;
}
TNR_HOOK_ALIAS(aio_error64, aio_error);

TNR_HOOK(ssize_t, aio_return, struct aiocb *block)
{
	hook_aio_error(block);
	return TNR_NEXT(aio_return)(block);
}
TNR_HOOK_ALIAS(aio_return64, aio_return);

TNR_HOOK(int, lio_listio, int mode, struct aiocb *const *list, int count,
	 struct sigevent *event)
{
	/* libc too keeps a word for each on the stack. */
	struct aiocb *rest[count > 0 ? count : 1];
	bool failed = false;
	int result;

	if (mode != LIO_WAIT && mode != LIO_NOWAIT)
		return queue_list(mode, list, count, event);
	for (int i = 0; i < count; i++) {
		rest[i] = list[i];
		if (!list[i] || !take(list[i], list[i]->aio_lio_opcode))
			continue;
		rest[i] = NULL;
		failed |= list[i]->__error_code;
		notify(list[i]);
	}
	result = queue_list(mode, rest, count, event);
	if (mode != LIO_WAIT)
		return result;

	for (int i = 0; i < count; i++)
		if (rest[i])
			hook_aio_error(rest[i]);
	return !result && failed ? tnr_hook_return(-EIO) : result;
}
TNR_HOOK_ALIAS(lio_listio64, lio_listio);

static int queue_list(int mode, struct aiocb *const *list, int count,
		      struct sigevent *event)
{
	return TNR_NEXT(lio_listio)(mode, list, count, event);
}
