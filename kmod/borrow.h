/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_BORROW_H
#define TNR_BORROW_H

#include "registration.h"

/* For a range of the current process. After -EAGAIN it can still be pinned. */
int tnr_borrow(struct tnr_registration *registration,
	       struct tnr_session *session, unsigned long start,
	       unsigned long end);

#endif
