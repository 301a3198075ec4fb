/* SPDX-License-Identifier: MIT */
/*
 * The session thread: one for each process, started at first need. It owns all
 * state of this port, and connects again when asked to after a failure.
 */
#ifndef TNR_PRELOAD_SERVICE_H
#define TNR_PRELOAD_SERVICE_H

#include "forwarder/port.h"

/* The session thread's. NULL unless the core may be called. */
extern struct tnr_session *tnr_service_session;

/* For application threads, as is the next. Returns 0 or a negative errno. */
int tnr_service_connect(void);

/* Connects if it has to. Returns NULL, or a copy that is never freed. */
const struct tnr_machine *tnr_service_machine(void);

/* The fork handlers, for a fork that does not run them. */
void tnr_service_before_fork(void);
void tnr_service_after_fork_in_parent(void);
void tnr_service_after_fork_in_child(void);

#endif
