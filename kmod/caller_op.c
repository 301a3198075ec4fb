// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What a waiting thread does for the forwarder, which so never touches another
 * process, and never waits when the memory to be read is ours and faults.
 */
#include <linux/file.h>

#include "registration.h"
#include "caller_op.h"
#include "file.h"

static void post_part(struct tnr_session *session,
		      const struct tnr_errand *errand, struct sk_buff *message)
{
	tnr_message_put_u64(message, TNR_NL_A_CALL, errand->call);
	tnr_outbox_post(&session->outbox, message);
}

static void post_last(struct tnr_session *session,
		      const struct tnr_errand *errand, struct sk_buff *message,
		      int error)
{
	nla_put_u32(message, TNR_NL_A_ERROR, -error);
	post_part(session, errand, message);
}

void tnr_errand_fail(struct tnr_session *session,
		     const struct tnr_errand *errand, int error)
{
	post_last(session, errand, tnr_message_new(TNR_NL_MSG_RESULT), error);
}

static int run_read(struct tnr_session *session,
		    const struct tnr_errand *errand)
{
	const u8 __user *data = u64_to_user_ptr(errand->address);
	size_t size, left = errand->size;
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
		post_part(session, errand, message);
	}
	post_last(session, errand, message, 0);
	return 0;
}

static int run_name_fd(struct tnr_session *session,
		       const struct tnr_errand *errand)
{
	struct file *filp = fget(errand->fd);
	struct sk_buff *message;

	if (!filp)
		return -EBADF;

	message = tnr_message_new(TNR_NL_MSG_RESULT);
	post_last(session, errand, message,
		  tnr_file_introduce(session, filp, message));
	/* Only now, so that the file's release cannot be reported first. */
	fput(filp);
	return 0;
}

static int run_claim(struct tnr_session *session,
		     const struct tnr_errand *errand)
{
	struct sk_buff *message;
	struct tnr_claim claim;
	int error;

	error = tnr_claim_make(&claim, session, errand);
	if (error)
		return error;

	message = tnr_message_new(TNR_NL_MSG_RESULT);
	nla_put_u32(message, TNR_NL_A_CLAIM, claim.kind);
	tnr_message_put_u64(message, TNR_NL_A_MEMORY, claim.memory->id);
	tnr_message_put_u64(message, TNR_NL_A_PAGE, claim.first);
	if (claim.has_content)
		nla_put_flag(message, TNR_NL_A_HAS_CONTENT);
	post_last(session, errand, message, 0);
	tnr_claim_reported(&claim);
	return 0;
}

void tnr_errand_run(struct tnr_session *session,
		    const struct tnr_errand *errand)
{
	int error;

	if (errand->kind == TNR_NL_CMD_READ)
		error = run_read(session, errand);
	else if (errand->kind == TNR_NL_CMD_NAME_FD)
		error = run_name_fd(session, errand);
	else
		error = run_claim(session, errand);
	if (error)
		tnr_errand_fail(session, errand, error);
}
