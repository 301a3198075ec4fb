// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An open or an ioctl, from the moment a thread makes it until the forwarder
 * has finished it. session->lock guards a call while it is in the session's
 * table; once finished, it is its caller's alone.
 *
 * Only a fatal signal ends the wait: most of NVIDIA's ioctls must not run
 * twice, so they cannot be restarted. The forwarder is not told. The call stays
 * in the table, abandoned, and is freed when it is finished.
 */
#include <linux/sched/mm.h>
#include <linux/uaccess.h>

#include "call.h"
#include "give_back.h"

enum call_state {
	CALL_WAITING,
	CALL_HAS_CALLER_OP,
	CALL_FINISHED,
	CALL_ABANDONED,
};

struct write {
	struct list_head link;
	u64 address;
	size_t size;
	u8 data[];
};

struct call {
	u64 id;
	/* The file that it opens, or 0 for an ioctl. */
	u64 opens;
	enum call_state state;
	wait_queue_head_t caller;
	struct tnr_caller_op caller_op;
	struct list_head writes;
	size_t write_size;
	int result;
	u8 ticket[TNR_NL_TICKET_SIZE];
};

static void drop_writes(struct call *call)
{
	struct write *write, *next;

	list_for_each_entry_safe(write, next, &call->writes, link)
		kvfree(write);
	INIT_LIST_HEAD(&call->writes);
}

static void call_free(struct call *call)
{
	drop_writes(call);
	kfree(call);
}

/* Takes over @message, and posts it unless it fails. */
static struct call *call_start(struct tnr_session *session,
			       struct sk_buff *message, u64 opens)
{
	struct call *call = kzalloc(sizeof(*call), GFP_KERNEL_ACCOUNT);
	int error = -ENOMEM;

	if (!call)
		goto free_message;
	call->opens = opens;
	init_waitqueue_head(&call->caller);
	INIT_LIST_HEAD(&call->writes);

	mutex_lock(&session->lock);
	call->id = ++session->last_call;
	if (session->failed)
		error = -EIO;
	else if (session->call_count == TNR_NL_MAX_CALLS)
		error = -EAGAIN;
	else
		error = xa_insert(&session->calls, call->id, call, GFP_KERNEL);
	if (!error)
		session->call_count++;
	mutex_unlock(&session->lock);
	if (error)
		goto free_call;

	tnr_message_put_u64(message, TNR_NL_A_CALL, call->id);
	nla_put_u32(message, TNR_NL_A_THREAD, task_pid_vnr(current));
	tnr_outbox_post(&session->outbox, message);
	return call;

free_call:
	kfree(call);
free_message:
	nlmsg_free(message);
	return ERR_PTR(error);
}

/* Runs caller ops until the call finishes. Returns false if it is abandoned. */
static bool call_wait(struct tnr_session *session, struct call *call)
{
	struct tnr_caller_op op;
	enum call_state state;

	for (;;) {
		wait_event_killable(call->caller,
				    READ_ONCE(call->state) != CALL_WAITING);

		mutex_lock(&session->lock);
		state = call->state;
		op = call->caller_op;
		if (state == CALL_WAITING)
			call->state = CALL_ABANDONED;
		else if (state == CALL_HAS_CALLER_OP)
			call->state = CALL_WAITING;
		mutex_unlock(&session->lock);

		if (state != CALL_HAS_CALLER_OP)
			return state == CALL_FINISHED;
		tnr_caller_op_run(session, &op);
	}
}

static int make_writes(struct call *call)
{
	struct write *write;

	list_for_each_entry(write, &call->writes, link) {
		if (copy_to_user(u64_to_user_ptr(write->address), write->data,
				 write->size))
			return -EFAULT;
	}
	return 0;
}

int tnr_call_open(struct tnr_session *session, struct tnr_file_name *name)
{
	struct sk_buff *message = tnr_message_new(TNR_NL_MSG_OPEN);
	struct call *call;
	int result;

	tnr_message_put_u64(message, TNR_NL_A_FILE, name->id);
	nla_put_u32(message, TNR_NL_A_NODE, name->node);
	call = call_start(session, message, name->id);
	if (IS_ERR(call))
		return PTR_ERR(call);
	if (!call_wait(session, call))
		return -EINTR;

	memcpy(name->ticket, call->ticket, sizeof(name->ticket));
	result = call->result;
	call_free(call);
	return result;
}

/* Sending the argument along saves a READ, which fails if this does. */
static struct sk_buff *ioctl_message(u32 node, u32 request, u64 argument)
{
	struct sk_buff *message;

	/* UVM's requests are plain numbers. */
	if (node != TNR_NL_NODE_UVM && _IOC_SIZE(request)) {
		message = tnr_message_from_user(TNR_NL_MSG_IOCTL,
						u64_to_user_ptr(argument),
						_IOC_SIZE(request));
		if (!IS_ERR(message))
			return message;
	}
	return tnr_message_new(TNR_NL_MSG_IOCTL);
}

int tnr_call_ioctl(struct tnr_session *session,
		   const struct tnr_file_name *name, u32 request, u64 argument)
{
	struct sk_buff *message = ioctl_message(name->node, request, argument);
	struct call *call;
	int result;

	tnr_file_name_put(message, name);
	nla_put_u32(message, TNR_NL_A_REQUEST, request);
	tnr_message_put_u64(message, TNR_NL_A_ADDRESS, argument);
	call = call_start(session, message, 0);
	if (IS_ERR(call))
		return PTR_ERR(call);
	if (!call_wait(session, call))
		return -EINTR;

	tnr_give_back_finish(session);
	result = make_writes(call) ?: call->result;
	call_free(call);
	return result;
}

static void call_wake(struct call *call, enum call_state state)
{
	/* The caller takes session->lock before it looks at anything else. */
	WRITE_ONCE(call->state, state);
	wake_up(&call->caller);
}

static void call_end(struct tnr_session *session, struct call *call)
{
	lockdep_assert_held(&session->lock);

	xa_erase(&session->calls, call->id);
	session->call_count--;
	if (call->state != CALL_ABANDONED) {
		call_wake(call, CALL_FINISHED);
		return;
	}
	if (call->opens && !call->result)
		tnr_file_report_release(session, call->opens);
	call_free(call);
}

/* A failure ends the calls without the forwarder's knowledge. */
static int missing_call(struct tnr_session *session)
{
	return session->failed ? 0 : -ENOENT;
}

int tnr_call_ask_caller(struct tnr_session *session,
			const struct tnr_caller_op *op)
{
	struct call *call;
	int error = 0;

	mutex_lock(&session->lock);
	call = xa_load(&session->calls, op->call);
	if (!call) {
		error = missing_call(session);
	} else if (call->state == CALL_ABANDONED) {
		tnr_caller_op_fail(session, op, -EINTR);
	} else if (call->state == CALL_HAS_CALLER_OP) {
		error = -EBUSY;
	} else {
		call->caller_op = *op;
		call_wake(call, CALL_HAS_CALLER_OP);
	}
	mutex_unlock(&session->lock);
	return error;
}

static struct write *write_new(struct tnr_session *session, u64 address,
			       const void *data, size_t size)
{
	struct mem_cgroup *own = tnr_set_active_memcg(session->memcg);
	struct write *write = kvmalloc(struct_size(write, data, size),
				       GFP_KERNEL_ACCOUNT | TNR_GFP_NO_OOM);

	tnr_set_active_memcg(own);
	if (write) {
		write->address = address;
		write->size = size;
		memcpy(write->data, data, size);
	}
	return write;
}

int tnr_call_add_write(struct tnr_session *session, u64 id, u64 address,
		       const void *data, size_t size)
{
	struct write *write = write_new(session, address, data, size);
	struct call *call;
	int error = 0;

	mutex_lock(&session->lock);
	call = xa_load(&session->calls, id);
	if (!call) {
		error = missing_call(session);
	} else if (!write || size > TNR_NL_MAX_TRANSFER - call->write_size) {
		call->result = -ENOMEM;
	} else {
		call->write_size += size;
		list_add_tail(&write->link, &call->writes);
		write = NULL;
	}
	mutex_unlock(&session->lock);
	kvfree(write);
	return error;
}

int tnr_call_finish(struct tnr_session *session, u64 id, int result,
		    const u8 *ticket)
{
	struct call *call;
	int error = 0;

	mutex_lock(&session->lock);
	call = xa_load(&session->calls, id);
	if (!call) {
		error = missing_call(session);
	} else if (call->opens && !result && !ticket) {
		error = -EINVAL;
	} else {
		if (ticket)
			memcpy(call->ticket, ticket, TNR_NL_TICKET_SIZE);
		/* A write that could not be kept has set the result already. */
		call->result = call->result ?: result;
		call_end(session, call);
	}
	mutex_unlock(&session->lock);
	return error;
}

void tnr_calls_abort(struct tnr_session *session)
{
	struct call *call;
	unsigned long id;

	xa_for_each(&session->calls, id, call) {
		drop_writes(call);
		call->result = -EIO;
		call_end(session, call);
	}
}
