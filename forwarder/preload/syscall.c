// SPDX-License-Identifier: MIT
/* syscall(), for the calls that would otherwise get past a hook. */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory.h"
#include "forwarder/preload/tree.h"
#include "forwarder/preload/user.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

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

/* An asynchronous read cannot be bounced, so the core has to hear of it. */
static void expose_reads(uint64_t list, long count)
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

static bool is_device(int fd)
{
	struct tnr_identity identity;

	return tnr_descriptor_any_seen() &&
	       tnr_descriptor_identify(fd, &identity);
}

/*
 * Only calls that concern us go to their hooks: a library behind us may define
 * mmap() by syscall().
 */
TNR_HOOK(long, syscall, long number, long a, long b, long c, long d, long e,
	 long f)
{
	void *address = (void *)a;

	switch (number) {
	case SYS_open:
		if (tnr_tree_covers(AT_FDCWD, address))
			return open(address, b, c);
		break;
	case SYS_openat:
		if (tnr_tree_covers(a, (char *)b))
			return openat(a, (char *)b, c, d);
		break;
	case SYS_ioctl:
		if (_IOC_TYPE(b) != _IOC_TYPE(FIOCLEX) && is_device(a))
			return ioctl(a, b, c);
		break;
	case SYS_mmap:
		if ((!(d & MAP_ANONYMOUS) && is_device(e)) ||
		    ((d & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED &&
		     tnr_mapping_touches(address, b, TNR_MAPPING_ANY) &&
		     tnr_request_is_served()))
			return (long)mmap(address, b, c, d, e, f);
		break;
	case SYS_munmap:
		if (tnr_mapping_touches(address, b, TNR_MAPPING_ANY) &&
		    tnr_request_is_served())
			return munmap(address, b);
		break;
	case SYS_io_submit:
		expose_reads(c, b);
		break;
	}
	return TNR_NEXT(syscall)(number, a, b, c, d, e, f);
}
