/* SPDX-License-Identifier: MIT */
/* Reading and writing pages that are pinned in place, at one instant. */
#ifndef TNR_PRELOAD_INSTANT_H
#define TNR_PRELOAD_INSTANT_H

#include "forwarder/port.h"

#include <stdatomic.h>

/*
 * Odd while the session thread has such pages hidden. It changes before the
 * first is hidden and after the last is back, so a thread whose access has
 * failed and who then finds it as it was before, has met a fault of its own.
 */
extern atomic_uint tnr_instant_sequence;

/* For any thread. Waits until it is even, and uses no thread-local data. */
unsigned int tnr_instant_await(void);

/* At registration: readies what hiding @area will take. */
struct tnr_area;
void tnr_instant_prepare(const struct tnr_area *area);

void tnr_instant_transfer(struct tnr_port *port,
			  const struct tnr_transfer *transfers, size_t count);

#endif
