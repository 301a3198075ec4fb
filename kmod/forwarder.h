/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_FORWARDER_H
#define TNR_FORWARDER_H

#include "outbox.h"

int tnr_forwarder_attach(struct sk_buff *command);
void tnr_forwarder_detach(void);

/* A session has got its control, or lost it: 1 or -1. */
void tnr_forwarder_count_served(int change);

/* The commands of these names. */
int tnr_forwarder_publish(const u8 *minors, unsigned int count);
int tnr_forwarder_withdraw(void);
void tnr_forwarder_credit(u32 count);

void tnr_forwarder_exit(void);

#endif
