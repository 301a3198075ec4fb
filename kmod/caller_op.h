/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ERRAND_H
#define TNR_ERRAND_H

#include "session.h"

struct tnr_errand {
	/* TNR_NL_CMD_READ, TNR_NL_CMD_NAME_FD or TNR_NL_CMD_CLAIM. */
	enum tnr_nl_type kind;
	u64 call;
	u64 address;
	u64 size;
	unsigned int fd;
	bool read_only;
	/* Empty if no file may be pinned twice. */
	char shareable[TNR_NL_MAX_STRING];
};

/* Each posts the errand's result. Only the calling thread can run it. */
void tnr_errand_run(struct tnr_session *session,
		    const struct tnr_errand *errand);
void tnr_errand_fail(struct tnr_session *session,
		     const struct tnr_errand *errand, int error);

#endif
