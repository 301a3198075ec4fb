/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_CALL_H
#define TNR_CALL_H

#include "caller_op.h"
#include "file.h"

/* For application threads, which wait. An open sets the ticket in @name. */
int tnr_call_open(struct tnr_session *session, struct tnr_file_name *name);
int tnr_call_ioctl(struct tnr_session *session,
		   const struct tnr_file_name *name, u32 request, u64 argument);

/* For the forwarder, which does not. @ticket may be NULL. */
int tnr_call_ask_caller(struct tnr_session *session,
			const struct tnr_caller_op *op);
int tnr_call_add_write(struct tnr_session *session, u64 id, u64 address,
		       const void *data, size_t size);
int tnr_call_finish(struct tnr_session *session, u64 id, int result,
		    const u8 *ticket);

/* The caller holds session->lock, and has marked it failed. */
void tnr_calls_abort(struct tnr_session *session);

#endif
