/* SPDX-License-Identifier: MIT */
/* A parked process that calls CUDA only blocks. So another has to watch it. */
#ifndef TNR_MOVE_KEEPER_H
#define TNR_MOVE_KEEPER_H

#include "cli/move/target.h"

/*
 * Starts a process that calls @wake, again and again if need be, once a thread of
 * the target waits for a lock that @holder has. It ends with the target's parking.
 */
bool tnr_keeper_start(struct tnr_target *target, pid_t holder,
		      bool (*wake)(struct tnr_target *target));

#endif
