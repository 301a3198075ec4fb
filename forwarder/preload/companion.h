/* SPDX-License-Identifier: MIT */
/* Starting the companion of lib/link/companion.h from inside an application. */
#ifndef TNR_PRELOAD_COMPANION_H
#define TNR_PRELOAD_COMPANION_H

#include "forwarder/port.h"

/* On an application thread, since it may need the loader's lock. */
void tnr_companion_prepare(void);
/* The port's op. */
int tnr_companion_start(struct tnr_port *port);

#endif
