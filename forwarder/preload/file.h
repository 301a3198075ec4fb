/* SPDX-License-Identifier: MIT */
/* The device files that this process's session has heard of. */
#ifndef TNR_PRELOAD_FILE_H
#define TNR_PRELOAD_FILE_H

#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory/memory.h"

struct tnr_file {
	LIST_ENTRY(tnr_file) link;
	struct tnr_identity identity;
	uint64_t id;
	/* The peer if we opened it, or else a copy of the application's end. */
	int fd;
	bool foreign;
	bool opening;
	/* Its session has failed. */
	bool lost;

	struct tnr_pages *armed;
	uint64_t first;
	uint64_t count;
	bool writable;
};

/* ---- On the session thread ---- */

int tnr_file_init(struct tnr_loop *loop);

/* Takes @peer. Returns NULL with errno set. One of the next two must follow. */
struct tnr_file *tnr_file_create(int peer, uint32_t node);
void tnr_file_opened(struct tnr_file *file, const struct tnr_ticket *ticket);
void tnr_file_discard(struct tnr_file *file);
/* Returns NULL unless the core may be told of the file. */
struct tnr_file *tnr_file_find(const struct tnr_identity *identity);
struct tnr_file_name tnr_file_name(const struct tnr_file *file);

/* Tells the core of each file whose last descriptor has been closed. */
void tnr_file_collect_closed(void);
void tnr_file_disarm_all(const struct tnr_pages *pages);
void tnr_file_fail_all(void);

int tnr_file_arm(struct tnr_port *port, uint64_t id, struct tnr_memory *memory,
		 uint64_t first, uint64_t count, bool writable);
void tnr_file_raise_event(struct tnr_port *port, uint64_t id);

/* ---- On application threads ---- */

/* Makes a file that another process opened known. Returns 0 or -errno. */
int tnr_file_introduce(int fd, const struct tnr_identity *identity);

/* Whether closing @fd must be followed by tnr_file_closed(). */
bool tnr_file_is_foreign(int fd, struct tnr_identity *identity);
void tnr_file_closed(const struct tnr_identity *identity);

#endif
