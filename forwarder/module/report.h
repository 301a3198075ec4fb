/* SPDX-License-Identifier: MIT */
/* The sockets of uapi/tnr_report.h, and the metrics, on the main thread. */
#ifndef TNR_MODULE_REPORT_H
#define TNR_MODULE_REPORT_H

#include "lib/io/loop.h"

/*
 * Only for the forwarder that the module has accepted, since it takes the
 * sockets over. @metrics is an address, or NULL. Logs why it fails.
 */
bool tnr_report_start(struct tnr_loop *loop, const char *metrics);
void tnr_report_stop(void);

#endif
