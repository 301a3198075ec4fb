// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The one forwarder, and what its coming and going means. */
#include "forwarder.h"
#include "node.h"
#include "proc.h"
#include "session.h"

static bool attached;
static struct tnr_outbox outbox;

int tnr_forwarder_attach(struct sk_buff *command)
{
	if (attached)
		return -EBUSY;

	attached = true;
	tnr_outbox_init(&outbox);
	tnr_outbox_connect(&outbox, command);
	tnr_sessions_allow(&outbox);
	return 0;
}

void tnr_forwarder_detach(void)
{
	/* First: removing a text waits for readers, who may be in a fault. */
	tnr_sessions_fail_all();
	tnr_nodes_withdraw();
	tnr_proc_withdraw();
	tnr_outbox_close(&outbox);
	attached = false;
}

void tnr_forwarder_credit(u32 count)
{
	tnr_outbox_credit(&outbox, count);
}
