/* SPDX-License-Identifier: MIT */
/*
 * Parking and moving a process, given as an open target. Each of these logs why
 * it fails, and leaves the process running or parked, unless its worker has died
 * in the middle of a copy.
 */
#ifndef TNR_MOVE_MOVE_H
#define TNR_MOVE_MOVE_H

#include "cli/move/agent.h"

/* Whether it could go to @to, as far as can be told without touching it. */
bool tnr_move_is_possible(struct tnr_target *target,
			  const struct tnr_client_config *to);
/* It also says so, on standard output. */
bool tnr_move(struct tnr_target *target, const struct tnr_client_config *to);
bool tnr_park_is_possible(struct tnr_target *target);
bool tnr_park(struct tnr_target *target);
/* Brings it back where it was, from any state in which a command has left it. */
bool tnr_unpark(struct tnr_target *target);

#endif
