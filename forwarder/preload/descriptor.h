/* SPDX-License-Identifier: MIT */
/*
 * A device descriptor, as the application holds it: a Unix stream socket whose
 * peer the opener's session thread keeps. Unread bytes are a pending event, and
 * end of file is a lost GPU. All of this is for application threads.
 */
#ifndef TNR_PRELOAD_DESCRIPTOR_H
#define TNR_PRELOAD_DESCRIPTOR_H

#include "forwarder/port.h"

/* What every holder of the descriptor can read, and nobody else. */
struct tnr_identity {
	/* Random, for each session thread. */
	uint64_t opener;
	uint64_t serial;
	struct tnr_ticket ticket;
	uint32_t node;
	uint32_t magic;
};

static inline bool tnr_identity_equal(const struct tnr_identity *a,
				      const struct tnr_identity *b)
{
	return a->opener == b->opener && a->serial == b->serial;
}

/* Returns 0 or a negative errno. */
int tnr_descriptor_label(int fd, const struct tnr_identity *identity);
/* Returns whether @fd is a device. Costs one system call. */
bool tnr_descriptor_identify(int fd, struct tnr_identity *identity);
/* False until this process has met a device: hooks then need not look. */
bool tnr_descriptor_any_seen(void);
/* Whether any descriptor of this process is that file. */
bool tnr_descriptor_is_open(const struct tnr_identity *identity);

/* Clears the event of a device. Returns POLLIN | POLLPRI, POLLHUP or 0. */
short tnr_descriptor_take_event(int fd);

#endif
