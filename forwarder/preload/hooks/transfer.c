// SPDX-License-Identifier: MIT
/*
 * Hooks that read into or write from a buffer. One that lies in our memory is
 * replaced by a bounce buffer in two cases: where the kernel cannot wait for
 * access, and where it would pin pages, and write them after access is gone.
 * The first case includes pages that are pinned in place, which may be hidden.
 */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory/direct.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/user.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum direction {
	FROM_MEMORY,
	INTO_MEMORY
};

struct bounce {
	enum direction direction;
	const struct iovec *parts;
	size_t count;
	/* What the call gets instead, if @used. */
	struct iovec whole;
	bool used;
	/* The one part of a call that takes no vector. */
	struct iovec single;
	/* Keeps the pages of a read that is not bounced from being borrowed. */
	struct tnr_flight *flight;
};

static unsigned int bounced_kinds(void)
{
	return TNR_MAPPING_GUARDED |
	       (tnr_memory_serves_kernel() ? 0 : TNR_MAPPING_PINNED);
}

static bool is_needed(int fd, enum direction direction,
		      const struct iovec *parts, size_t count)
{
	unsigned int kinds = bounced_kinds();
	size_t i = 0;

	/* Without memory of ours, not even @parts is read. */
	if (!tnr_mapping_touches(NULL, SIZE_MAX, kinds) || !parts ||
	    count > IOV_MAX)
		return false;

	while (i < count &&
	       !tnr_mapping_touches(parts[i].iov_base, parts[i].iov_len, kinds))
		i++;
	if (i == count)
		return false;
	return !tnr_memory_serves_kernel() ||
	       (direction == INTO_MEMORY && tnr_direct_file(TNR_THIS_TASK, fd));
}

static struct tnr_flight *begin_flight(const struct iovec *parts, size_t count)
{
	uint64_t start = UINT64_MAX, end = 0;

	if (!tnr_descriptor_any_seen() || !parts || count > IOV_MAX)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		start = tnr_min(start, (uintptr_t)parts[i].iov_base);
		end = tnr_max(end,
			      (uintptr_t)parts[i].iov_base + parts[i].iov_len);
	}
	return tnr_flight_begin(TNR_FLIGHT_PLAIN, 0, start, end);
}

static int copy_parts(const struct bounce *bounce, size_t size)
{
	char *data = bounce->whole.iov_base;

	for (size_t i = 0; size && i < bounce->count; i++) {
		const struct iovec *part = &bounce->parts[i];
		uint64_t address = (uintptr_t)part->iov_base;
		size_t length = tnr_min(size, part->iov_len);

		if (bounce->direction == INTO_MEMORY ?
			    tnr_user_write(address, data, length) :
			    tnr_user_read(data, address, length))
			return -EFAULT;
		data += length;
		size -= length;
	}
	return 0;
}

/* Takes what the call has returned, and returns what the hook should. */
static ssize_t end(struct bounce *bounce, ssize_t result)
{
	tnr_flight_end(bounce->flight);
	if (!bounce->used)
		return result;

	if (result > 0 && bounce->direction == INTO_MEMORY &&
	    copy_parts(bounce, tnr_min(result, bounce->whole.iov_len)))
		result = tnr_hook_return(-EFAULT);
	tnr_syscall(SYS_munmap, bounce->whole.iov_base, bounce->whole.iov_len);
	return result;
}

static bool refuse(int error)
{
	errno = error;
	return false;
}

/* Returns false, with errno set, if the call must fail. */
static bool begin_vector(struct bounce *bounce, int fd,
			 enum direction direction, const struct iovec *parts,
			 size_t count)
{
	size_t size = 0;
	long address;

	bounce->flight = NULL;
	if (direction == INTO_MEMORY || !tnr_memory_serves_kernel())
		bounce->flight = begin_flight(parts, count);
	bounce->used = is_needed(fd, direction, parts, count);
	if (!bounce->used)
		return true;
	tnr_flight_end(bounce->flight);
	bounce->flight = NULL;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(size, parts[i].iov_len, &size))
			return refuse(EINVAL);
	address = tnr_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			      0);
	if (address < 0)
		return refuse(-address);

	bounce->direction = direction;
	bounce->parts = parts;
	bounce->count = count;
	bounce->whole = (struct iovec){ (void *)address, size };
	if (direction == INTO_MEMORY || !copy_parts(bounce, size))
		return true;
	end(bounce, 0);
	return refuse(EFAULT);
}

static bool begin(struct bounce *bounce, int fd, enum direction direction,
		  const void *data, size_t size)
{
	bounce->used = false;
	bounce->flight = NULL;
	bounce->single = (struct iovec){ (void *)data, size };
	bounce->whole = bounce->single;
	return begin_vector(bounce, fd, direction, &bounce->single, 1);
}

/* @arguments name the buffer to use as "data", or "parts" and "count". */
#define HOOK_BUFFER(name, direction, arguments, ...)             \
	TNR_HOOK(ssize_t, name, int fd, void *data, size_t size, \
		 ##__VA_ARGS__)                                  \
	{                                                        \
		struct bounce bounce;                            \
                                                                 \
		if (!begin(&bounce, fd, direction, data, size))  \
			return -1;                               \
		data = bounce.whole.iov_base;                    \
		return end(&bounce, TNR_NEXT(name) arguments);   \
	}

#define HOOK_VECTOR(name, direction, arguments, ...)                          \
	TNR_HOOK(ssize_t, name, int fd, const struct iovec *parts, int count, \
		 ##__VA_ARGS__)                                               \
	{                                                                     \
		struct bounce bounce;                                         \
                                                                              \
		if (!begin_vector(&bounce, fd, direction, parts, count))      \
			return -1;                                            \
		if (bounce.used) {                                            \
			parts = &bounce.whole;                                \
			count = 1;                                            \
		}                                                             \
		return end(&bounce, TNR_NEXT(name) arguments);                \
	}

/* clang-format off */
HOOK_BUFFER(read, INTO_MEMORY, (fd, data, size))
HOOK_BUFFER(write, FROM_MEMORY, (fd, data, size))
HOOK_BUFFER(pread, INTO_MEMORY, (fd, data, size, at), off_t at)
HOOK_BUFFER(pwrite, FROM_MEMORY, (fd, data, size, at), off_t at)
HOOK_BUFFER(recv, INTO_MEMORY, (fd, data, size, flags), int flags)
HOOK_BUFFER(send, FROM_MEMORY, (fd, data, size, flags), int flags)
HOOK_BUFFER(recvfrom, INTO_MEMORY, (fd, data, size, flags, peer, length),
	    int flags, void *peer, socklen_t *length)
HOOK_BUFFER(sendto, FROM_MEMORY, (fd, data, size, flags, peer, length),
	    int flags, const void *peer, socklen_t length)

/* What _FORTIFY_SOURCE makes of some of those. */
HOOK_BUFFER(__read_chk, INTO_MEMORY, (fd, data, size, room), size_t room)
HOOK_BUFFER(__pread_chk, INTO_MEMORY, (fd, data, size, at, room),
	    off_t at, size_t room)
HOOK_BUFFER(__recv_chk, INTO_MEMORY, (fd, data, size, room, flags),
	    size_t room, int flags)
HOOK_BUFFER(__recvfrom_chk, INTO_MEMORY,
	    (fd, data, size, room, flags, peer, length),
	    size_t room, int flags, void *peer, socklen_t *length)

HOOK_VECTOR(readv, INTO_MEMORY, (fd, parts, count))
HOOK_VECTOR(writev, FROM_MEMORY, (fd, parts, count))
HOOK_VECTOR(preadv, INTO_MEMORY, (fd, parts, count, at), off_t at)
HOOK_VECTOR(pwritev, FROM_MEMORY, (fd, parts, count, at), off_t at)
HOOK_VECTOR(preadv2, INTO_MEMORY, (fd, parts, count, at, flags),
	    off_t at, int flags)
HOOK_VECTOR(pwritev2, FROM_MEMORY, (fd, parts, count, at, flags),
	    off_t at, int flags)

TNR_HOOK_ALIAS(pread64, pread);
/* clang-format on */
TNR_HOOK_ALIAS(pwrite64, pwrite);
TNR_HOOK_ALIAS(__pread64_chk, __pread_chk);
TNR_HOOK_ALIAS(preadv64, preadv);
TNR_HOOK_ALIAS(pwritev64, pwritev);
TNR_HOOK_ALIAS(preadv64v2, preadv2);
TNR_HOOK_ALIAS(pwritev64v2, pwritev2);

static bool begin_message(struct bounce *bounce, int fd,
			  enum direction direction,
			  const struct msghdr *message)
{
	bounce->used = false;
	bounce->flight = NULL;
	return !message || begin_vector(bounce, fd, direction, message->msg_iov,
					message->msg_iovlen);
}

TNR_HOOK(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	struct bounce bounce;
	struct msghdr copy;

	if (!begin_message(&bounce, fd, FROM_MEMORY, message))
		return -1;
	if (bounce.used) {
		copy = *message;
		copy.msg_iov = &bounce.whole;
		copy.msg_iovlen = 1;
		message = &copy;
	}
	return end(&bounce, TNR_NEXT(sendmsg)(fd, message, flags));
}

TNR_HOOK(ssize_t, recvmsg, int fd, struct msghdr *message, int flags)
{
	struct bounce bounce;
	ssize_t result;

	if (!begin_message(&bounce, fd, INTO_MEMORY, message))
		return -1;
	if (!bounce.used)
		return end(&bounce, TNR_NEXT(recvmsg)(fd, message, flags));

	message->msg_iov = &bounce.whole;
	message->msg_iovlen = 1;
	result = TNR_NEXT(recvmsg)(fd, message, flags);
	message->msg_iov = (struct iovec *)bounce.parts;
	message->msg_iovlen = bounce.count;
	return end(&bounce, result);
}

static bool any_needs_bounce(int fd, enum direction direction,
			     const struct mmsghdr *messages, unsigned int count)
{
	if (!messages || !tnr_mapping_touches(NULL, SIZE_MAX, bounced_kinds()))
		return false;
	for (unsigned int i = 0; i < tnr_min(count, IOV_MAX); i++)
		if (is_needed(fd, direction, messages[i].msg_hdr.msg_iov,
			      messages[i].msg_hdr.msg_iovlen))
			return true;
	return false;
}

TNR_HOOK(int, sendmmsg, int fd, struct mmsghdr *messages, unsigned int count,
	 int flags)
{
	unsigned int done = 0;

	if (!any_needs_bounce(fd, FROM_MEMORY, messages, count))
		return TNR_NEXT(sendmmsg)(fd, messages, count, flags);
	for (ssize_t size; done < count; messages[done++].msg_len = size) {
		size = hook_sendmsg(fd, &messages[done].msg_hdr, flags);
		if (size < 0)
			break;
	}
	return done ? (int)done : -1;
}

/* As in the kernel, the time is looked at only after each message. */
TNR_HOOK(int, recvmmsg, int fd, struct mmsghdr *messages, unsigned int count,
	 int flags, struct timespec *timeout)
{
	uint64_t deadline = UINT64_MAX;
	unsigned int done = 0;

	if (!any_needs_bounce(fd, INTO_MEMORY, messages, count))
		return TNR_NEXT(recvmmsg)(fd, messages, count, flags, timeout);
	if (timeout)
		deadline = tnr_now() + timeout->tv_sec * TNR_SECOND +
			   timeout->tv_nsec;
	do {
		ssize_t size = hook_recvmsg(fd, &messages[done].msg_hdr,
					    flags & ~MSG_WAITFORONE);

		if (size < 0)
			break;
		messages[done++].msg_len = size;
		if (flags & MSG_WAITFORONE)
			flags |= MSG_DONTWAIT;
	} while (done < count && tnr_now() < deadline);
	return done ? (int)done : -1;
}

TNR_HOOK(ssize_t, getrandom, void *data, size_t size, unsigned int flags)
{
	struct bounce bounce;

	if (!begin(&bounce, -1, INTO_MEMORY, data, size))
		return -1;
	return end(&bounce,
		   TNR_NEXT(getrandom)(bounce.whole.iov_base, size, flags));
}

/* Only the local side: the other process's pages are not ours to bounce. */
#define HOOK_PROCESS(name, direction)                                         \
	TNR_HOOK(ssize_t, name, pid_t pid, const struct iovec *parts,         \
		 size_t count, const void *remote, size_t remote_count,       \
		 unsigned long flags)                                         \
	{                                                                     \
		struct bounce bounce;                                         \
                                                                              \
		if (!begin_vector(&bounce, -1, direction, parts, count))      \
			return -1;                                            \
		if (bounce.used) {                                            \
			parts = &bounce.whole;                                \
			count = 1;                                            \
		}                                                             \
		return end(&bounce, TNR_NEXT(name)(pid, parts, count, remote, \
						   remote_count, flags));     \
	}

/* stdio hands a large buffer straight to the kernel, past the hooks above. */
#define HOOK_STREAM(name, direction, arguments, ...)                           \
	TNR_HOOK(size_t, name, void *data, ##__VA_ARGS__, size_t size,         \
		 size_t count, FILE *stream)                                   \
	{                                                                      \
		struct bounce bounce;                                          \
                                                                               \
		if (size * count < TNR_PAGE_SIZE &&                            \
		    !tnr_mapping_touches(data, size * count, bounced_kinds())) \
			return TNR_NEXT(name) arguments;                       \
		if (!begin(&bounce, stream->_fileno, direction, data,          \
			   size * count))                                      \
			return 0;                                              \
		data = bounce.whole.iov_base;                                  \
		count = TNR_NEXT(name) arguments;                              \
		return end(&bounce, size * count) < 0 ? 0 : count;             \
	}

/* clang-format off */
HOOK_PROCESS(process_vm_readv, INTO_MEMORY)
HOOK_PROCESS(process_vm_writev, FROM_MEMORY)

HOOK_STREAM(fread, INTO_MEMORY, (data, size, count, stream))
HOOK_STREAM(fread_unlocked, INTO_MEMORY, (data, size, count, stream))
HOOK_STREAM(fwrite, FROM_MEMORY, (data, size, count, stream))
HOOK_STREAM(fwrite_unlocked, FROM_MEMORY, (data, size, count, stream))
HOOK_STREAM(__fread_chk, INTO_MEMORY, (data, room, size, count, stream),
	    size_t room)
HOOK_STREAM(__fread_unlocked_chk, INTO_MEMORY,
	    (data, room, size, count, stream), size_t room)
/* clang-format on */
