/* SPDX-License-Identifier: MIT */
/*
 * The reads that have passed a hook and have not ended. For any thread: nothing
 * here locks or allocates.
 *
 * A hook begins its flight and then looks at the mappings, or has the kernel
 * look at the page tables. The session thread changes those and then looks at
 * the flights. All is sequentially consistent, so one side sees the other.
 */
#ifndef TNR_PRELOAD_FLIGHT_H
#define TNR_PRELOAD_FLIGHT_H

#include "lib/base/util.h"

#include <stdatomic.h>

/* Bits, so that a search can ask for several. */
enum tnr_flight_kind {
	/* It found none of our memory at its addresses, and relies on that. */
	TNR_FLIGHT_PLAIN = 1,
	/* It pins the pages, and writes them with no fault. */
	TNR_FLIGHT_PINNING = 2,
};

struct tnr_flight;

/* Those that io_setup() has made past a hook are not counted, and have no flights. */
extern atomic_uint tnr_flight_contexts;

/* @key is 0 if the caller keeps the result, for tnr_flight_end(). */
struct tnr_flight *tnr_flight_begin(enum tnr_flight_kind kind, uint64_t key,
				    uint64_t start, uint64_t end);
/* Takes NULL too. */
void tnr_flight_end(struct tnr_flight *flight);
/* One flight with @key has ended. If several have it, the last ends them all. */
void tnr_flight_end_by_key(uint64_t key);

bool tnr_flight_any(enum tnr_flight_kind kind);
bool tnr_flight_overlaps(uint64_t start, uint64_t end, unsigned int kinds);
/* In a forked child. */
void tnr_flight_forget_all(void);

#endif
