// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What a waiting thread does for the forwarder, which so never touches another
 * process, and never waits when the memory to be read is ours and faults.
 */
#include <linux/file.h>

#include "caller_op.h"
#include "file.h"
#include "registration.h"

static void post_part(struct tnr_session *session,
		      const struct tnr_caller_op *op, struct sk_buff *message)
{
	tnr_message_put_u64(message, TNR_NL_A_CALL, op->call);
	tnr_outbox_post(&session->outbox, message);
}

static void post_last(struct tnr_session *session,
		      const struct tnr_caller_op *op, struct sk_buff *message,
		      int error)
{
	nla_put_u32(message, TNR_NL_A_ERROR, -error);
	post_part(session, op, message);
}

void tnr_caller_op_fail(struct tnr_session *session,
			const struct tnr_caller_op *op, int error)
{
	post_last(session, op, tnr_message_new(TNR_NL_MSG_RESULT), error);
}

static int run_read(struct tnr_session *session, const struct tnr_caller_op *op)
{
	const u8 __user *data = u64_to_user_ptr(op->address);
	size_t size, left = op->size;
	struct sk_buff *message;

	for (;;) {
		size = min_t(size_t, left, TNR_NL_MAX_DATA);
		message = tnr_message_from_user(TNR_NL_MSG_RESULT, data, size);
		if (IS_ERR(message))
			return PTR_ERR(message);
		data += size;
		left -= size;
		if (!left)
			break;
		post_part(session, op, message);
	}
	post_last(session, op, message, 0);
	return 0;
}

static int run_name_fd(struct tnr_session *session,
		       const struct tnr_caller_op *op)
{
	struct file *filp = fget(op->fd);
	struct sk_buff *message;

	if (!filp)
		return -EBADF;

	message = tnr_message_new(TNR_NL_MSG_RESULT);
	post_last(session, op, message,
		  tnr_file_introduce(session, filp, message));
	/* Only now, so that the file's release cannot be reported first. */
	fput(filp);
	return 0;
}

static int run_register(struct tnr_session *session,
			const struct tnr_caller_op *op)
{
	struct sk_buff *message;
	struct tnr_registration registration;
	int error;

	error = tnr_register(&registration, session, op);
	if (error)
		return error;

	message = tnr_message_new(TNR_NL_MSG_RESULT);
	nla_put_u32(message, TNR_NL_A_REGISTRATION, registration.kind);
	tnr_message_put_u64(message, TNR_NL_A_MEMORY, registration.memory->id);
	tnr_message_put_u64(message, TNR_NL_A_PAGE, registration.first);
	if (registration.has_content)
		nla_put_flag(message, TNR_NL_A_HAS_CONTENT);
	post_last(session, op, message, 0);
	tnr_registration_reported(&registration);
	return 0;
}

void tnr_caller_op_run(struct tnr_session *session,
		       const struct tnr_caller_op *op)
{
	int error;

	if (op->kind == TNR_NL_CMD_READ)
		error = run_read(session, op);
	else if (op->kind == TNR_NL_CMD_NAME_FD)
		error = run_name_fd(session, op);
	else
		error = run_register(session, op);
	if (error)
		tnr_caller_op_fail(session, op, error);
}
