/* SPDX-License-Identifier: MIT */
/*
 * Each application process is served by a child of the forwarder. As threads
 * they would all queue for one address space's lock, at each mapping and many
 * a fault, and one that ran out of memory would end them all. They outlive the
 * forwarder, so that it can be restarted.
 */
#ifndef TNR_MODULE_CHILDREN_H
#define TNR_MODULE_CHILDREN_H

#include "forwarder/port.h"

/*
 * All three are for the main thread.
 *
 * Starts the child for the module's session @id, which serves until that ends.
 * Returns 0 or a negative errno.
 */
int tnr_child_start(uint64_t id, const struct tnr_session_options *options);
/* Reaps children until one has failed, and returns its session; or 0. */
uint64_t tnr_children_reap(void);
/* Fails every session, also an earlier forwarder's, and waits until @deadline. */
void tnr_children_stop(uint64_t deadline);

#endif
