/* SPDX-License-Identifier: MIT */
/* How much memory each GPU has, which the driver's /proc does not tell. */
#ifndef TNR_LISTENER_CAPACITY_H
#define TNR_LISTENER_CAPACITY_H

#include "lib/abi/machine.h"

struct tnr_capacities {
	/* By minor. 0 until it is known. */
	_Atomic uint64_t bytes[TNR_NODE_LAST_GPU + 1];
};

/*
 * A child asks the driver, since a GPU that is asleep takes seconds to answer. This
 * waits a moment for it. The child closes @unwanted. The result is never freed.
 */
const struct tnr_capacities *
tnr_capacities_measure(const struct tnr_machine *machine, int unwanted);

#endif
