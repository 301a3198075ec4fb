/* SPDX-License-Identifier: MIT */
/*
 * The application's descriptors through which it can pin pages past our hooks.
 * For the session thread.
 */
#ifndef TNR_PRELOAD_CENSUS_H
#define TNR_PRELOAD_CENSUS_H

#include "forwarder/preload/memory/ring.h"

struct tnr_census {
	/* The folder in /proc of a thread that has the application's table. */
	char task[40];
	struct tnr_ring *rings;
	size_t ring_count;
	/* It has an RDMA device open. */
	bool verbs;
	/* /proc cannot be read, so it may have anything. */
	bool failed;
	/* Counts the times that it was taken. */
	unsigned int serial;
};

void tnr_census_init(void);
/* Has every ring that exists by now. Usually it costs one system call. */
struct tnr_census *tnr_census_get(void);
/* The same, when a descriptor in it has turned out to be closed. */
struct tnr_census *tnr_census_take(void);
/*
 * Whether a file is open whose reads go straight to the reader's pages. With
 * @guess, it says yes rather than repeat a long search at once.
 */
bool tnr_census_has_direct_file(bool guess);
/* Those of io_setup(). */
unsigned int tnr_census_aio_contexts(void);

#endif
