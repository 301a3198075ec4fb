/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_CALLER_OP_H
#define TNR_CALLER_OP_H

#include "session.h"

struct tnr_caller_op {
	/* TNR_NL_CMD_READ, TNR_NL_CMD_NAME_FD or TNR_NL_CMD_REGISTER. */
	enum tnr_nl_type kind;
	u64 call;
	u64 address;
	u64 size;
	unsigned int fd;
	bool read_only;
	/* Empty if no file may be pinned twice. */
	char shareable[TNR_NL_MAX_STRING];
};

/* Each posts the result of @op. Only the calling thread can run it. */
void tnr_caller_op_run(struct tnr_session *session,
		       const struct tnr_caller_op *op);
void tnr_caller_op_fail(struct tnr_session *session,
			const struct tnr_caller_op *op, int error);

#endif
