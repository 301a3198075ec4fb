/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_TRANSFER_H
#define TNR_TRANSFER_H

#include "session.h"

/* TNR_NL_IOC_TRANSFER. */
int tnr_transfer(struct tnr_session *session,
		 const struct tnr_nl_transfers *transfers);

#endif
