// SPDX-License-Identifier: MIT
/*
 * io_submit() copies a buffered read's bytes before it returns, but a direct read
 * pins its pages. So each read is a flight until its event is reaped.
 *
 * Where the kernel cannot wait for access, it gets the view's address of our
 * pages instead. Touching them first has the core make them right, and for a
 * read the flight then keeps them dirty. A bounce buffer would not do, as the
 * application can learn of the end without passing a hook.
 */
#include "forwarder/preload/hooks/async.h"
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/user.h"

#include <limits.h>
#include <linux/aio_abi.h>
#include <sys/mman.h>
#include <sys/uio.h>

struct parts {
	struct iovec *items;
	size_t count;
};

/*
 * The block that has our addresses in it for the moment. It is also a lock: the
 * thread that reaps the block's event may free it, and so waits.
 */
static _Atomic uint64_t altered;

static uint64_t key_of(uint64_t address, uint64_t data)
{
	return (address + data * 0x9e3779b97f4a7c15ULL) | 1;
}

static bool is_read(const struct iocb *block)
{
	return block->aio_lio_opcode == IOCB_CMD_PREAD ||
	       block->aio_lio_opcode == IOCB_CMD_PREADV;
}

static bool is_vector(const struct iocb *block)
{
	return block->aio_lio_opcode == IOCB_CMD_PREADV ||
	       block->aio_lio_opcode == IOCB_CMD_PWRITEV;
}

/* Returns false after the last, or where the kernel will refuse the block. */
static bool get_part(const struct iocb *block, size_t index, struct iovec *part)
{
	if (is_vector(block))
		return index < tnr_min(block->aio_nbytes, IOV_MAX) &&
		       !tnr_user_read(part,
				      block->aio_buf + index * sizeof(*part),
				      sizeof(*part));
	*part = (struct iovec){ (void *)block->aio_buf, block->aio_nbytes };
	return !index &&
	       (is_read(block) || block->aio_lio_opcode == IOCB_CMD_PWRITE);
}

static bool touch(uint64_t start, uint64_t end, int prot, bool write)
{
	if (!(prot & (write ? PROT_WRITE : PROT_READ)))
		return false;
	for (; start < end; start = ROUND_UP(start + 1, TNR_PAGE_SIZE)) {
		if (write)
			__asm__ volatile("lock orb $0, %0"
					 : "+m"(*(char *)start));
		else
			(void)*(volatile char *)start;
	}
	return true;
}

static bool add_part(struct parts *parts, uint64_t start, uint64_t size)
{
	if (parts->count == IOV_MAX)
		return false;
	if (size)
		parts->items[parts->count++] =
			(struct iovec){ (void *)start, size };
	return true;
}

static bool translate(struct parts *parts, const struct iovec *part, bool write)
{
	uint64_t at = (uintptr_t)part->iov_base, end = at + part->iov_len;
	struct tnr_span ours;

	while (tnr_mapping_peek(at, end, TNR_MAPPING_GUARDED, &ours)) {
		uint64_t from = tnr_max(at, ours.start);
		uint64_t to = tnr_min(end, ours.end);

		if (!touch(from, to, ours.prot, write) ||
		    !add_part(parts, at, from - at) ||
		    !add_part(parts, from + ours.to_view, to - from))
			return false;
		at = to;
	}
	return add_part(parts, at, end - at);
}

static long submit_altered(uint64_t context, struct iocb *block,
			   const struct parts *parts)
{
	const struct iocb original = *block;
	uint64_t none = 0;
	long result;

	while (!atomic_compare_exchange_weak(&altered, &none,
					     (uintptr_t)block)) {
		none = 0;
		tnr_syscall(SYS_sched_yield);
	}
	block->aio_lio_opcode = is_read(&original) ? IOCB_CMD_PREADV :
						     IOCB_CMD_PWRITEV;
	block->aio_buf = (uintptr_t)parts->items;
	block->aio_nbytes = parts->count;
	result = tnr_syscall(SYS_io_submit, context, 1, &block);
	block->aio_lio_opcode = original.aio_lio_opcode;
	block->aio_buf = original.aio_buf;
	block->aio_nbytes = original.aio_nbytes;
	altered = 0;
	return result;
}

static long submit_translated(uint64_t context, uint64_t address,
			      const struct iocb *block)
{
	const size_t size = IOV_MAX * sizeof(struct iovec);
	long items = tnr_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct parts parts = { (void *)items, 0 };
	long result = tnr_user_check(address, sizeof(*block), PROT_WRITE);
	struct iovec part;
	size_t i = 0;

	if (items < 0)
		return -EAGAIN;
	for (; !result && get_part(block, i, &part); i++)
		if (!translate(&parts, &part, is_read(block)))
			result = -EFAULT;
	if (is_vector(block) && i != block->aio_nbytes)
		result = -EFAULT;
	if (!result)
		result = submit_altered(context, (void *)address, &parts);
	tnr_syscall(SYS_munmap, items, size);
	return result;
}

/* Returns whether it has begun one. */
static bool begin_flight(uint64_t address, const struct iocb *block,
			 struct iovec *hull)
{
	uint64_t start = UINT64_MAX, end = 0;
	struct iovec part;

	for (size_t i = 0; get_part(block, i, &part); i++) {
		start = tnr_min(start, (uintptr_t)part.iov_base);
		end = tnr_max(end, (uintptr_t)part.iov_base + part.iov_len);
	}
	*hull = (struct iovec){ (void *)start, start < end ? end - start : 0 };
	if (!is_read(block) || !hull->iov_len)
		return false;
	tnr_flight_begin(TNR_FLIGHT_PINNING, key_of(address, block->aio_data),
			 start, end);
	return true;
}

static bool read_block(uint64_t list, long index, uint64_t *address,
		       struct iocb *block)
{
	return !tnr_user_read(address, list + index * sizeof(*address),
			      sizeof(*address)) &&
	       !tnr_user_read(block, *address, sizeof(*block));
}

/* Blocks that go to the kernel as they are, in one call. */
#define BATCH 64

/* Returns how many it has submitted, or a negative errno. Sets @tried. */
static long submit_some(uint64_t context, long count, uint64_t list,
			long *tried)
{
	uint64_t keys[BATCH], address = 0;
	bool translated = false;
	struct iovec hull;
	struct iocb block;
	long result, n = 0;

	for (; n < count && n < BATCH && !translated; n++) {
		if (!read_block(list, n, &address, &block))
			break;
		keys[n] = begin_flight(address, &block, &hull) ?
				  key_of(address, block.aio_data) :
				  0;
		translated = !tnr_memory_serves_kernel() &&
			     tnr_mapping_touches(hull.iov_base, hull.iov_len,
						 TNR_MAPPING_GUARDED);
	}
	*tried = n;
	result = n ? 0 : -EFAULT;
	if (n > translated)
		result = tnr_syscall(SYS_io_submit, context, n - translated,
				     list);
	if (translated && result == n - 1) {
		long last = submit_translated(context, address, &block);

		result = last > 0 ? n : result ?: last;
	}
	for (long i = result < 0 ? 0 : result; i < n; i++)
		if (keys[i])
			tnr_flight_end_by_key(keys[i]);
	return result;
}

long tnr_async_set_up(unsigned int events, uint64_t context)
{
	long error = tnr_syscall(SYS_io_setup, events, context);

	tnr_flight_contexts += !error;
	return error;
}

long tnr_async_destroy(uint64_t context)
{
	long error = tnr_syscall(SYS_io_destroy, context);

	tnr_flight_contexts -= !error;
	return error;
}

long tnr_async_submit(uint64_t context, long count, uint64_t list)
{
	long done = 0, tried, result;

	if (count <= 0 || !tnr_descriptor_any_seen())
		return tnr_syscall(SYS_io_submit, context, count, list);
	do {
		result = submit_some(context, count - done,
				     list + done * sizeof(void *), &tried);
		if (result < 0)
			return done ?: result;
		done += result;
	} while (result == tried && done < count);
	return done;
}

long tnr_async_reaped(long count, uint64_t events)
{
	const struct io_event *event = (void *)events;

	for (long i = 0; i < count; i++) {
		while (altered && altered == event[i].obj)
			tnr_syscall(SYS_sched_yield);
		if (tnr_flight_any(TNR_FLIGHT_PINNING))
			tnr_flight_end_by_key(
				key_of(event[i].obj, event[i].data));
	}
	return count;
}
