// SPDX-License-Identifier: MIT
/*
 * All comes from the ring's fdinfo. Its requests do not: the application may
 * overwrite an entry as soon as the kernel has taken it.
 */
#include "forwarder/preload/memory/ring.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "lib/base/text.h"

#include <linux/io_uring.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* A submission holds the ring's lock for about as long as one try takes. */
#define TRIES 8

enum section {
	OTHER,
	FILES,
	BUFFERS,
	POLLS
};

/* Where the completions lie in any ring's mapping. */
static uint32_t cqes_offset;

void tnr_ring_init(void)
{
	struct io_uring_params params = { 0 };
	long fd = tnr_syscall(SYS_io_uring_setup, 1, &params);

	cqes_offset = params.cq_off.cqes;
	if (fd >= 0)
		tnr_syscall(SYS_close, fd);
}

static uint64_t value_of(const char *line)
{
	return strtoull(strchr(line, ':') + 1, NULL, 0);
}

/* "    3: 0x7f0000000000/4096", or "<none>" after the colon. */
static void take_buffer(struct tnr_ring *ring, const char *text)
{
	uint64_t ends[2];
	char *slash;

	ends[0] = strtoull(text, &slash, 16);
	if (*slash != '/')
		return;
	ends[1] = ends[0] + strtoull(slash + 1, NULL, 10);
	tnr_buffer_put(&ring->buffers, ends, sizeof(ends));
}

static void take_item(struct tnr_ring *ring, enum section section,
		      const char *line)
{
	const char *colon = strchr(line, ':');

	if (section == POLLS)
		ring->polling++;
	else if (section == BUFFERS && colon)
		take_buffer(ring, colon + 1);
	/* Sockets, pipes and their like have a name in brackets. */
	else if (section == FILES && !strstr(line, "<none>"))
		ring->has_files |= strchr(line, '/') || !strchr(line, '[');
}

/* Returns the inode, or 0. */
static uint64_t parse(struct tnr_ring *ring, struct tnr_lines *lines)
{
	uint64_t inode = 0, buffer_count = 0;
	enum section section = OTHER;
	const char *line;

	ring->locked = true;
	ring->has_files = false;
	ring->buffers.size = ring->polling = ring->cq_entries = 0;
	while ((line = tnr_lines_next(lines))) {
		if (section != OTHER && strchr(" 0123456789", *line)) {
			take_item(ring, section, line);
			/* Before Linux 6.15, a lock only hid the items. */
			ring->locked &= section != BUFFERS;
			continue;
		}
		section = tnr_starts(line, "UserFiles:") ? FILES :
			  tnr_starts(line, "UserBufs:")	 ? BUFFERS :
			  tnr_starts(line, "PollList:")	 ? POLLS :
							   OTHER;
		if (section == BUFFERS) {
			buffer_count = value_of(line);
			ring->locked = buffer_count;
		} else if (tnr_starts(line, "ino:")) {
			inode = value_of(line);
		} else if (tnr_starts(line, "SqTail:")) {
			ring->submitted = value_of(line);
		} else if (tnr_starts(line, "CqTail:")) {
			ring->completed = value_of(line);
		} else if (tnr_starts(line, "CqMask:")) {
			ring->cq_entries = value_of(line) + 1;
		}
	}
	return inode;
}

bool tnr_ring_read(struct tnr_ring *ring, const char *task)
{
	struct tnr_lines lines;
	char path[64];
	int tries = 0;

	snprintf(path, sizeof(path), "%s/fdinfo/%d", task, ring->fd);
	do {
		uint64_t inode;

		if (!tnr_lines_open(&lines, path))
			return false;
		inode = parse(ring, &lines);
		tnr_lines_close(&lines);
		if (inode != ring->inode)
			return false;
	} while (ring->locked && ++tries < TRIES);
	return true;
}

bool tnr_ring_has_buffer(const struct tnr_ring *ring, uint64_t start,
			 uint64_t end)
{
	const uint64_t *ends = (void *)ring->buffers.data;

	for (size_t i = 0; i < ring->buffers.size / sizeof(*ends); i += 2)
		if (ends[i] < end && ends[i + 1] > start)
			return true;
	return false;
}

/* Old completions stay in the ring. Returns true also if it cannot tell. */
static bool any_promised_more(const struct tnr_ring *ring)
{
	size_t size =
		cqes_offset + ring->cq_entries * sizeof(struct io_uring_cqe);
	long process = tnr_syscall(SYS_pidfd_open, getpid(), 0);
	long fd = tnr_syscall(SYS_pidfd_getfd, process, ring->fd, 0);
	long start = tnr_syscall(SYS_mmap, NULL, size, PROT_READ, MAP_SHARED,
				 fd, IORING_OFF_CQ_RING);
	const struct io_uring_cqe *cqes = (void *)(start + cqes_offset);
	uint32_t flags = 0;

	tnr_syscall(SYS_close, fd);
	tnr_syscall(SYS_close, process);
	if (start < 0)
		return true;
	for (uint32_t i = 0; i < ring->cq_entries; i++)
		flags |= cqes[i].flags;
	tnr_syscall(SYS_munmap, start, size);
	return !cqes_offset || flags & IORING_CQE_F_MORE;
}

bool tnr_ring_is_idle(struct tnr_ring *ring)
{
	int32_t running = ring->submitted - ring->completed - ring->polling;

	if (ring->locked || !ring->cq_entries)
		return false;
	ring->uncountable |= running < 0;
	if (running || ring->uncountable)
		return false;
	/* A surplus of completions could make up for a request that runs. */
	if (ring->checked_until != ring->completed)
		ring->uncountable = any_promised_more(ring);
	ring->checked_until = ring->completed;
	return !ring->uncountable;
}
