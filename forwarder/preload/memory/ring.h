/* SPDX-License-Identifier: MIT */
/* What an io_uring of the application's may have pinned. Session thread only. */
#ifndef TNR_PRELOAD_RING_H
#define TNR_PRELOAD_RING_H

#include "lib/base/buffer.h"

struct tnr_ring {
	/* Its number in the application's table, and what tells it from others. */
	int fd;
	uint64_t inode;

	/* The rest is as of the last tnr_ring_read(). */
	/* A thread was inside it, and so the kernel told nothing. */
	bool locked;
	/* The start and the end of each registered buffer, as two uint64_t. */
	struct tnr_buffer buffers;
	/* It has registered files, whose flags cannot be seen. */
	bool has_files;
	/* Its counts of requests, of completions, and of those in poll(). */
	uint32_t submitted, completed, polling, cq_entries;

	/* Those counts are missing, or a request has had several completions. */
	bool uncountable;
	uint32_t checked_until;
};

void tnr_ring_init(void);
/* @task is a folder of /proc. Returns false if the descriptor has been closed. */
bool tnr_ring_read(struct tnr_ring *ring, const char *task);
bool tnr_ring_has_buffer(const struct tnr_ring *ring, uint64_t start,
			 uint64_t end);
/* Whether each request has ended or waits in poll(), where it pins nothing. */
bool tnr_ring_is_idle(struct tnr_ring *ring);

#endif
