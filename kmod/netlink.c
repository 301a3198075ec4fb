// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The forwarder's commands. A handler runs in the sender's context, so the
 * descriptor of a control is both its credential and its address.
 */
#include <linux/module.h>

#include "call.h"
#include "control.h"
#include "forwarder.h"
#include "netlink.h"
#include "proc.h"

/* From there up, errors would make the kernel restart the call. */
#define MAX_ERROR (ERESTARTSYS - 1)

struct request {
	struct sk_buff *skb;
	enum tnr_nl_type type;
	struct nlattr **attributes;
	struct file *control;
	/* NULL unless the control is a session's. */
	struct tnr_session *session;
};

static const struct nla_policy policy[TNR_NL_A_MAX + 1] = {
	[TNR_NL_A_CONTROL] = { .type = NLA_U32 },
	[TNR_NL_A_VERSION] = { .type = NLA_U32 },
	[TNR_NL_A_COUNT] = { .type = NLA_U32 },
	[TNR_NL_A_SESSION] = { .type = NLA_U64 },
	[TNR_NL_A_PATH] = { .type = NLA_NUL_STRING,
			    .len = TNR_NL_MAX_STRING - 1 },
	[TNR_NL_A_DATA] = { .type = NLA_BINARY, .len = TNR_NL_MAX_DATA },
	[TNR_NL_A_CALL] = { .type = NLA_U64 },
	[TNR_NL_A_FILE] = { .type = NLA_U64 },
	[TNR_NL_A_TICKET] = NLA_POLICY_EXACT_LEN(TNR_NL_TICKET_SIZE),
	[TNR_NL_A_ADDRESS] = { .type = NLA_U64 },
	[TNR_NL_A_SIZE] = { .type = NLA_U64 },
	[TNR_NL_A_FD] = { .type = NLA_U32 },
	[TNR_NL_A_ERROR] = NLA_POLICY_MAX(NLA_U32, MAX_ERROR),
	[TNR_NL_A_READ_ONLY] = { .type = NLA_FLAG },
};

/* An attribute that is not there counts as 0. */
static u32 get_u32(const struct request *request, enum tnr_nl_attribute type)
{
	const struct nlattr *attribute = request->attributes[type];

	return attribute ? nla_get_u32(attribute) : 0;
}

static u64 get_u64(const struct request *request, enum tnr_nl_attribute type)
{
	const struct nlattr *attribute = request->attributes[type];

	return attribute ? nla_get_u64(attribute) : 0;
}

static int handle_attach(const struct request *request)
{
	const u32 version = get_u32(request, TNR_NL_A_VERSION);

	if (version != TNR_NL_VERSION) {
		pr_notice_ratelimited(
			"the module speaks version %u and the forwarder %u: install one release of both, and reload the module\n",
			TNR_NL_VERSION, version);
		return -EPROTONOSUPPORT;
	}
	return tnr_control_attach(request->control, request->skb);
}

static int handle_accept(const struct request *request)
{
	return tnr_control_accept(request->control, request->skb,
				  get_u64(request, TNR_NL_A_SESSION));
}

static int handle_credit(const struct request *request)
{
	const u32 count = get_u32(request, TNR_NL_A_COUNT);

	if (request->session)
		tnr_outbox_credit(&request->session->outbox, count);
	else
		tnr_forwarder_credit(count);
	return 0;
}

static int handle_refuse(const struct request *request)
{
	struct tnr_session *session =
		tnr_session_take(get_u64(request, TNR_NL_A_SESSION));

	if (session)
		tnr_session_close(session);
	return 0;
}

static int handle_add_text(const struct request *request)
{
	const struct nlattr *text = request->attributes[TNR_NL_A_DATA];

	return tnr_proc_add(nla_data(request->attributes[TNR_NL_A_PATH]),
			    nla_data(text), nla_len(text));
}

static int handle_publish(const struct request *request)
{
	const struct nlattr *minors = request->attributes[TNR_NL_A_DATA];

	return tnr_forwarder_publish(nla_data(minors), nla_len(minors));
}

static int handle_withdraw(const struct request *request)
{
	return tnr_forwarder_withdraw();
}

static int handle_caller_op(const struct request *request)
{
	const struct nlattr *path = request->attributes[TNR_NL_A_PATH];
	struct tnr_caller_op op = {
		.kind = request->type,
		.call = get_u64(request, TNR_NL_A_CALL),
		.address = get_u64(request, TNR_NL_A_ADDRESS),
		.size = get_u64(request, TNR_NL_A_SIZE),
		.fd = get_u32(request, TNR_NL_A_FD),
		.read_only = request->attributes[TNR_NL_A_READ_ONLY],
	};

	if (op.kind == TNR_NL_CMD_READ && op.size > TNR_NL_MAX_TRANSFER)
		return -E2BIG;
	if (path)
		nla_strscpy(op.shareable, path, sizeof(op.shareable));
	return tnr_call_ask_caller(request->session, &op);
}

static int handle_write(const struct request *request)
{
	const struct nlattr *data = request->attributes[TNR_NL_A_DATA];

	return tnr_call_add_write(request->session,
				  get_u64(request, TNR_NL_A_CALL),
				  get_u64(request, TNR_NL_A_ADDRESS),
				  nla_data(data), nla_len(data));
}

static int handle_finish(const struct request *request)
{
	const struct nlattr *ticket = request->attributes[TNR_NL_A_TICKET];

	return tnr_call_finish(request->session,
			       get_u64(request, TNR_NL_A_CALL),
			       -(int)get_u32(request, TNR_NL_A_ERROR),
			       ticket ? nla_data(ticket) : NULL);
}

static int handle_raise_event(const struct request *request)
{
	tnr_file_raise_event(request->session, get_u64(request, TNR_NL_A_FILE));
	return 0;
}

#define A(name) BIT(TNR_NL_A_##name)

static const struct command {
	int (*handle)(const struct request *request);
	/* The roles that its control may have, and the attributes that it needs. */
	unsigned int roles;
	unsigned long needs;
} commands[] = {
	[TNR_NL_CMD_ATTACH] = { handle_attach, TNR_ROLE_FRESH, A(VERSION) },
	[TNR_NL_CMD_ACCEPT] = { handle_accept, TNR_ROLE_FRESH, A(SESSION) },
	[TNR_NL_CMD_CREDIT] = { handle_credit,
				TNR_ROLE_FORWARDER | TNR_ROLE_SESSION,
				A(COUNT) },
	[TNR_NL_CMD_REFUSE] = { handle_refuse, TNR_ROLE_FORWARDER, A(SESSION) },
	[TNR_NL_CMD_ADD_TEXT] = { handle_add_text, TNR_ROLE_FORWARDER,
				  A(PATH) | A(DATA) },
	[TNR_NL_CMD_PUBLISH] = { handle_publish, TNR_ROLE_FORWARDER, A(DATA) },
	[TNR_NL_CMD_WITHDRAW] = { handle_withdraw, TNR_ROLE_FORWARDER, 0 },
	[TNR_NL_CMD_READ] = { handle_caller_op, TNR_ROLE_SESSION,
			      A(CALL) | A(ADDRESS) | A(SIZE) },
	[TNR_NL_CMD_NAME_FD] = { handle_caller_op, TNR_ROLE_SESSION,
				 A(CALL) | A(FD) },
	[TNR_NL_CMD_REGISTER] = { handle_caller_op, TNR_ROLE_SESSION,
				  A(CALL) | A(ADDRESS) | A(SIZE) },
	[TNR_NL_CMD_WRITE] = { handle_write, TNR_ROLE_SESSION,
			       A(CALL) | A(ADDRESS) | A(DATA) },
	[TNR_NL_CMD_FINISH] = { handle_finish, TNR_ROLE_SESSION,
				A(CALL) | A(ERROR) },
	[TNR_NL_CMD_RAISE_EVENT] = { handle_raise_event, TNR_ROLE_SESSION,
				     A(FILE) },
};

static int dispatch(struct sk_buff *skb, struct genl_info *info)
{
	const struct command *command = &commands[info->genlhdr->cmd];
	const unsigned long needs = command->needs | A(CONTROL);
	struct request request = {
		.skb = skb,
		.type = info->genlhdr->cmd,
		.attributes = info->attrs,
	};
	int error = -EBADFD;
	unsigned int type;

	for_each_set_bit(type, &needs, TNR_NL_A_MAX + 1) {
		if (!info->attrs[type])
			return -EINVAL;
	}
	request.control = fget(get_u32(&request, TNR_NL_A_CONTROL));
	if (!request.control)
		return -EBADF;

	if (tnr_control_role(request.control) & command->roles) {
		request.session = tnr_control_session(request.control);
		error = command->handle(&request);
	}
	fput(request.control);
	return error;
}

/* One for each command, which are numbered from 1 without a gap. */
static struct genl_small_ops
	operations[ARRAY_SIZE(commands) - 1] __ro_after_init;

struct genl_family tnr_family __ro_after_init = {
	.name = TNR_NL_FAMILY,
	.version = TNR_NL_VERSION,
	.module = THIS_MODULE,
	.maxattr = TNR_NL_A_MAX,
	.policy = policy,
	.small_ops = operations,
	.n_small_ops = ARRAY_SIZE(operations),
	.netnsok = true,
	.parallel_ops = true,
};

int __init tnr_netlink_init(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(operations); i++) {
		operations[i].cmd = i + 1;
		operations[i].doit = dispatch;
		operations[i].flags = GENL_ADMIN_PERM;
	}
	return genl_register_family(&tnr_family);
}

void tnr_netlink_exit(void)
{
	genl_unregister_family(&tnr_family);
}
