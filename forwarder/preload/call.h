/* SPDX-License-Identifier: MIT */
/* Opens and ioctls: a dialogue between the calling thread and the core. */
#ifndef TNR_PRELOAD_CALL_H
#define TNR_PRELOAD_CALL_H

#include "forwarder/preload/descriptor.h"

/* For application threads. They return as the system calls do, or -errno. */
int tnr_call_open(uint32_t node, int flags);
int tnr_call_ioctl(int fd, const struct tnr_identity *identity,
		   uint32_t request, uint64_t argument);

void tnr_call_caller_op(struct tnr_port *port, struct tnr_call *call);
void tnr_call_finish(struct tnr_port *port, struct tnr_call *call, int result,
		     const struct tnr_write *writes, unsigned int count);

#endif
