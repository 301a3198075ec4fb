/* SPDX-License-Identifier: MIT */
/* The host service: a worker that serves uapi/tnr_host.h and no GPU call. */
#ifndef TNR_GPUD_SERVICE_H
#define TNR_GPUD_SERVICE_H

struct tnr_machine;
struct tnr_worker;

/* Before the sandbox: opens every file that may be served. */
void tnr_service_prepare(const struct tnr_machine *machine);

/*
 * Returns when the link has failed, and exits with the listener. It
 * reads files only with pread() and fstat().
 */
void tnr_service_serve(struct tnr_worker *worker);

#endif
