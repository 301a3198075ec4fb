/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_FORWARDER_H
#define TNR_FORWARDER_H

#include "outbox.h"

/* The caller lets only one of these two run at a time. */
int tnr_forwarder_attach(struct sk_buff *command);
void tnr_forwarder_detach(void);

void tnr_forwarder_credit(u32 count);

#endif
