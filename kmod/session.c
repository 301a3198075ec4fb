// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A session is one address space's dealings with the forwarder. References to
 * it are held by all its users together, by each memory, and by its server:
 * that is this file until the session is taken, and then a control.
 */
#include <linux/memcontrol.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>

#include "call.h"
#include "file.h"
#include "gate.h"
#include "give_back.h"
#include "loss_write.h"
#include "memory.h"
#include "session.h"

/* Guards the four below. */
static DEFINE_MUTEX(sessions_lock);
static LIST_HEAD(sessions);
static bool admitting;
/* NULL between two forwarders. */
static struct tnr_outbox *announcements;
static u64 last_id;

static void session_free(struct kref *references)
{
	struct tnr_session *session =
		container_of(references, struct tnr_session, references);

	list_del(&session->link);
	mutex_unlock(&sessions_lock);

	tnr_gate_put(session->gate);
	put_pid(session->process);
	tnr_account_put(session->account);
	mem_cgroup_put(session->memcg);
	mmdrop(session->mm);
	kfree(session);
}

void tnr_session_put(struct tnr_session *session)
{
	kref_put_mutex(&session->references, session_free, &sessions_lock);
}

static bool has_room_for(kuid_t user)
{
	unsigned int all = 0, own = 0;
	struct tnr_session *session;

	list_for_each_entry(session, &sessions, link) {
		all++;
		own += uid_eq(session->user, user);
	}
	return all < TNR_NL_MAX_SESSIONS && own < TNR_NL_MAX_USER_SESSIONS;
}

static void announce(struct tnr_session *session)
{
	struct pid_namespace *space = ns_of_pid(session->process);
	struct sk_buff *message;

	if (!announcements)
		return;
	message = tnr_message_new(TNR_NL_MSG_SESSION);
	tnr_message_put_u64(message, TNR_NL_A_SESSION, session->id);
	nla_put_u32(message, TNR_NL_A_PID, pid_nr_ns(session->process, space));
	tnr_message_put_u64(message, TNR_NL_A_PID_NAMESPACE, space->ns.inum);
	tnr_outbox_post(announcements, message);
}

static struct tnr_session *session_start(void)
{
	struct tnr_session *session;

	lockdep_assert_held(&sessions_lock);

	if (!admitting || !current->mm)
		return ERR_PTR(-ENXIO);
	if (!has_room_for(current_uid()))
		return ERR_PTR(-EUSERS);
	/* Not charged, or one cgroup's reclaim would hold up everybody. */
	session = kzalloc(sizeof(*session), GFP_KERNEL);
	if (!session)
		return ERR_PTR(-ENOMEM);
	session->account = tnr_account_get(current_uid());
	if (!session->account) {
		kfree(session);
		return ERR_PTR(-ENOMEM);
	}

	kref_init(&session->references);
	tnr_session_get(session);
	refcount_set(&session->users, 1);
	session->id = ++last_id;
	session->mm = current->mm;
	mmgrab(session->mm);
	session->process = get_pid(task_tgid(current));
	session->memcg = get_mem_cgroup_from_mm(session->mm);
	session->user = current_uid();
	tnr_outbox_init(&session->outbox);
	mutex_init(&session->lock);
	INIT_LIST_HEAD(&session->given_back);
	xa_init_flags(&session->files, XA_FLAGS_ACCOUNT);
	xa_init_flags(&session->calls, XA_FLAGS_ACCOUNT);
	xa_init_flags(&session->memories, XA_FLAGS_ACCOUNT);

	list_add_tail(&session->link, &sessions);
	announce(session);
	return session;
}

bool tnr_session_hold(struct tnr_session *session)
{
	return refcount_inc_not_zero(&session->users);
}

struct tnr_session *tnr_session_enter(void)
{
	struct tnr_session *session;

	mutex_lock(&sessions_lock);
	list_for_each_entry(session, &sessions, link) {
		if (session->mm == current->mm &&
		    !tnr_session_has_failed(session) &&
		    tnr_session_hold(session))
			goto unlock;
	}
	session = session_start();
unlock:
	mutex_unlock(&sessions_lock);
	return session;
}

void tnr_session_leave(struct tnr_session *session)
{
	if (!refcount_dec_and_test(&session->users))
		return;

	/* The next process may pin a file before the forwarder has cleaned up. */
	tnr_memories_disown_pins(session);
	tnr_outbox_post(&session->outbox, tnr_message_new(TNR_NL_MSG_END));
	tnr_session_put(session);
}

static struct tnr_session *take(u64 first, u64 last)
{
	struct tnr_session *session, *found = NULL;

	mutex_lock(&sessions_lock);
	list_for_each_entry(session, &sessions, link) {
		if (session->id >= first && session->id <= last &&
		    !session->taken) {
			session->taken = true;
			found = session;
			break;
		}
	}
	mutex_unlock(&sessions_lock);
	return found;
}

struct tnr_session *tnr_session_take(u64 id)
{
	return take(id, id);
}

void tnr_session_fail(struct tnr_session *session)
{
	mutex_lock(&session->lock);
	if (!session->failed) {
		WRITE_ONCE(session->failed, true);
		/* First, so that whoever gets an error finds them stored. */
		tnr_loss_writes_execute(session);
		tnr_calls_abort(session);
		tnr_files_hang_up(session);
		tnr_outbox_post(&session->outbox,
				tnr_message_new(TNR_NL_MSG_END));
	}
	mutex_unlock(&session->lock);
}

void tnr_session_close(struct tnr_session *session)
{
	tnr_outbox_close(&session->outbox);
	tnr_session_fail(session);
	tnr_memories_destroy(session);
	tnr_give_back_finish(session);
	tnr_session_put(session);
}

void tnr_sessions_announce_to(struct tnr_outbox *outbox)
{
	struct tnr_session *session;

	mutex_lock(&sessions_lock);
	admitting = true;
	announcements = outbox;
	list_for_each_entry(session, &sessions, link) {
		if (!session->taken)
			announce(session);
	}
	mutex_unlock(&sessions_lock);
}

void tnr_sessions_refuse(void)
{
	struct tnr_session *session;

	mutex_lock(&sessions_lock);
	admitting = false;
	mutex_unlock(&sessions_lock);
	while ((session = take(0, U64_MAX)))
		tnr_session_close(session);
}
