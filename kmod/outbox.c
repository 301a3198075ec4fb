// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Netlink drops what a socket has no room for. So a message waits here until
 * the forwarder has given a credit for it.
 */
#include <linux/file.h>
#include <net/sock.h>

#include "netlink.h"
#include "outbox.h"

/* More than the longest message takes without its DATA. */
#define ATTRIBUTE_ROOM 192

static struct sk_buff *message_alloc(enum tnr_nl_type type, size_t extra,
				     gfp_t gfp)
{
	struct sk_buff *message = genlmsg_new(ATTRIBUTE_ROOM + extra, gfp);

	if (message)
		genlmsg_put(message, 0, 0, &tnr_family, 0, type);
	return message;
}

struct sk_buff *tnr_message_new(enum tnr_nl_type type)
{
	return message_alloc(type, 0, GFP_KERNEL | __GFP_NOFAIL);
}

struct sk_buff *tnr_message_from_user(enum tnr_nl_type type,
				      const void __user *data, size_t size)
{
	struct sk_buff *message;
	struct nlattr *attribute;

	message = message_alloc(type, nla_total_size(size), GFP_KERNEL_ACCOUNT);
	if (!message)
		return ERR_PTR(-ENOMEM);

	attribute = nla_reserve(message, TNR_NL_A_DATA, size);
	if (copy_from_user(nla_data(attribute), data, size)) {
		nlmsg_free(message);
		return ERR_PTR(-EFAULT);
	}
	return message;
}

static void flush(struct tnr_outbox *outbox)
{
	lockdep_assert_held(&outbox->lock);

	while (outbox->credits && !skb_queue_empty(&outbox->queue)) {
		outbox->credits--;
		/* If this fails, the forwarder learns of it by ENOBUFS. */
		genlmsg_unicast(sock_net(outbox->socket->sk),
				__skb_dequeue(&outbox->queue), outbox->port);
	}
}

void tnr_outbox_init(struct tnr_outbox *outbox)
{
	*outbox = (struct tnr_outbox){};
	mutex_init(&outbox->lock);
	__skb_queue_head_init(&outbox->queue);
}

void tnr_outbox_connect(struct tnr_outbox *outbox, struct sk_buff *command)
{
	mutex_lock(&outbox->lock);
	outbox->socket = NETLINK_CB(command).sk->sk_socket;
	outbox->port = NETLINK_CB(command).portid;
	get_file(outbox->socket->file);
	mutex_unlock(&outbox->lock);
}

void tnr_outbox_close(struct tnr_outbox *outbox)
{
	mutex_lock(&outbox->lock);
	outbox->closed = true;
	__skb_queue_purge(&outbox->queue);
	if (outbox->socket)
		fput(outbox->socket->file);
	outbox->socket = NULL;
	mutex_unlock(&outbox->lock);
}

void tnr_outbox_credit(struct tnr_outbox *outbox, u32 count)
{
	mutex_lock(&outbox->lock);
	outbox->credits += count;
	flush(outbox);
	mutex_unlock(&outbox->lock);
}

void tnr_outbox_post(struct tnr_outbox *outbox, struct sk_buff *message)
{
	nlmsg_end(message, nlmsg_hdr(message));

	mutex_lock(&outbox->lock);
	if (outbox->closed)
		nlmsg_free(message);
	else
		__skb_queue_tail(&outbox->queue, message);
	flush(outbox);
	mutex_unlock(&outbox->lock);
}
