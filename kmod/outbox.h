/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_OUTBOX_H
#define TNR_OUTBOX_H

#include <net/genetlink.h>

#include "uapi/tnr_netlink.h"

/* Messages on their way to one socket of the forwarder. */
struct tnr_outbox {
	/* Guards all of it, and keeps the messages in order. */
	struct mutex lock;
	struct sk_buff_head queue;
	u64 credits;
	bool closed;
	/* Held, so that no other socket can take over the port. */
	struct socket *socket;
	u32 port;
};

void tnr_outbox_init(struct tnr_outbox *outbox);
/* Directs the messages to the socket that sent @command. */
void tnr_outbox_connect(struct tnr_outbox *outbox, struct sk_buff *command);
/* Drops the messages that wait, and all later ones. */
void tnr_outbox_close(struct tnr_outbox *outbox);

void tnr_outbox_credit(struct tnr_outbox *outbox, u32 count);
/* Takes over @message. */
void tnr_outbox_post(struct tnr_outbox *outbox, struct sk_buff *message);

static inline bool tnr_outbox_is_flooded(struct tnr_outbox *outbox)
{
	return skb_queue_len_lockless(&outbox->queue) >= TNR_NL_MAX_BACKLOG;
}

/*
 * A message has room for every attribute but DATA, so putting those cannot
 * fail. Neither can tnr_message_new(): much that it reports cannot be undone.
 */
struct sk_buff *tnr_message_new(enum tnr_nl_type type);
/* With DATA from user memory. Returns -ENOMEM or -EFAULT as a pointer. */
struct sk_buff *tnr_message_from_user(enum tnr_nl_type type,
				      const void __user *data, size_t size);

static inline void tnr_message_put_u64(struct sk_buff *message,
				       enum tnr_nl_attribute type, u64 value)
{
	nla_put_u64_64bit(message, type, value, TNR_NL_A_PAD);
}

#endif
