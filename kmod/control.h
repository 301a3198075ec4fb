/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_CONTROL_H
#define TNR_CONTROL_H

#include "session.h"

enum tnr_role {
	TNR_ROLE_FRESH = BIT(0),
	TNR_ROLE_FORWARDER = BIT(1),
	TNR_ROLE_SESSION = BIT(2),
};

int tnr_control_init(void);
void tnr_control_exit(void);

/* Returns 0 if @file is no control. Only a fresh control's role can change. */
enum tnr_role tnr_control_role(struct file *file);
/* Returns NULL unless @control is a session's. */
struct tnr_session *tnr_control_session(struct file *control);

/* Each gives a fresh control its role, with the socket that sent @command. */
int tnr_control_attach(struct file *control, struct sk_buff *command);
int tnr_control_accept(struct file *control, struct sk_buff *command, u64 id);

#endif
