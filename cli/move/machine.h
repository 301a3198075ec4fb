/* SPDX-License-Identifier: MIT */
/* Moving all the processes of an attached machine. */
#ifndef TNR_MOVE_MACHINE_H
#define TNR_MOVE_MACHINE_H

#include "cli/forwarder.h"

/*
 * Each returns how many of the processes that @forwarder reports are not on the
 * server of @config, and cannot go there or have not. It logs why, for each.
 */
unsigned int tnr_count_immovable(const struct tnr_forwarder *forwarder,
				 const struct tnr_client_config *config);
unsigned int tnr_move_all(const struct tnr_forwarder *forwarder,
			  const struct tnr_client_config *config);

#endif
