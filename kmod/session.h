/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_SESSION_H
#define TNR_SESSION_H

#include <linux/kref.h>
#include <linux/xarray.h>

#include "account.h"
#include "outbox.h"

struct tnr_gate;

struct tnr_session {
	struct kref references;
	/* Open files and memories in use. At 0 the session has ended. */
	refcount_t users;
	u64 id;
	/* Held, so that no later process gets the same. It may have no users. */
	struct mm_struct *mm;
	struct pid *process;
	struct mem_cgroup *memcg;
	kuid_t user;
	struct tnr_account *account;
	struct tnr_outbox outbox;

	/* Guarded by sessions_lock. */
	struct list_head link;
	bool taken;

	/* What its memories count for against the limits, until they are freed. */
	atomic_t memory_count;
	atomic_long_t page_count;

	/* Guards the rest, and the calls. */
	struct mutex lock;
	/* Once it is set, nothing is added to the tables. Also read unlocked. */
	bool failed;
	struct xarray files;
	unsigned int file_count;
	struct xarray calls;
	unsigned int call_count;
	u64 last_call;
	struct xarray memories;
	u64 last_memory;
	/* Loans that are to become anonymous memory. Each holds its memory. */
	struct list_head given_back;
	/* NULL until it is needed. */
	struct tnr_gate *gate;
};

/* Lets sessions start. Those that nobody has taken go to @outbox, or wait. */
void tnr_sessions_announce_to(struct tnr_outbox *outbox);
/* Lets none start, and fails those that nobody has taken. */
void tnr_sessions_refuse(void);

/* Returns the current process's session, a new one if need be, as a user. */
struct tnr_session *tnr_session_enter(void);
/* Becomes a user, unless the session has ended. */
bool tnr_session_hold(struct tnr_session *session);
/* Takes session->lock. */
void tnr_session_leave(struct tnr_session *session);

/*
 * Returns the announced session @id, once only, or NULL. The caller serves it
 * until tnr_session_close().
 */
struct tnr_session *tnr_session_take(u64 id);
void tnr_session_fail(struct tnr_session *session);
void tnr_session_close(struct tnr_session *session);

static inline bool tnr_session_has_failed(const struct tnr_session *session)
{
	return READ_ONCE(session->failed);
}

static inline void tnr_session_get(struct tnr_session *session)
{
	kref_get(&session->references);
}

void tnr_session_put(struct tnr_session *session);

#endif
