/* SPDX-License-Identifier: MIT */
/* Parking the processes of a lease, once all of them are idle. */
#ifndef TNR_POOL_IDLE_H
#define TNR_POOL_IDLE_H

#include "lib/base/util.h"

/* The first argument with which tnr-vgpu does so. SECONDS, SERVER and KEY-FILE follow. */
#define TNR_IDLE_ARGUMENT "--park-idle"

/* Its exit status. It says why only for the last. */
enum tnr_idle_result {
	TNR_IDLE_PARKED,
	TNR_IDLE_BUSY = 3,
	TNR_IDLE_FAILED,
};

enum tnr_idle_result tnr_idle_main(char **arguments);

#endif
