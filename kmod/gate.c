// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Keeps one process out of user mode, for longer than all CPUs could be stopped.
 *
 * Each thread gets a ticket: task work, which it runs on its way out of the
 * kernel, and in which it sleeps while the gate is closed. Unlike a signal, that
 * interrupts no system call. So one that is asleep may wake and go on, though
 * its thread learns nothing of it until the gate opens.
 */
#include <linux/anon_inodes.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

#include "gate.h"

/* How long threads get to end a system call that is not asleep. */
#define PATIENCE_MS 20

struct tnr_gate {
	/* Held by the session and by each ticket, and it holds the module. */
	struct file *file;
	wait_queue_head_t waiters;
	/* Guards the rest. */
	spinlock_t lock;
	unsigned int closed;
	/* By thread. One that sleeps keeps its ticket for the next time. */
	DECLARE_HASHTABLE(tickets, 6);
};

struct ticket {
	struct callback_head work;
	struct hlist_node link;
	struct tnr_gate *gate;
	struct task_struct *thread;
};

static void pass_gate(struct callback_head *work)
{
	struct ticket *ticket = container_of(work, struct ticket, work);
	struct tnr_gate *gate = ticket->gate;
	bool may_pass;

	do {
		wait_event_killable(gate->waiters, !READ_ONCE(gate->closed));
		spin_lock(&gate->lock);
		may_pass = !gate->closed || fatal_signal_pending(current);
		if (may_pass)
			hash_del(&ticket->link);
		spin_unlock(&gate->lock);
	} while (!may_pass);

	kfree(ticket);
	fput(gate->file);
}

/* task_work_add(), which is not exported. A thread's list outlasts its mm. */
static void add_work(struct task_struct *thread, struct callback_head *work)
{
	struct callback_head *first;

	do {
		first = READ_ONCE(thread->task_works);
		work->next = first;
	} while (cmpxchg(&thread->task_works, first, work) != first);
	set_tsk_thread_flag(thread, TIF_NOTIFY_RESUME);
	kick_process(thread);
}

/* Returns whether @thread had its ticket before. */
static bool give_ticket(struct tnr_gate *gate, struct task_struct *thread)
{
	struct ticket *ticket;

	lockdep_assert_held(&gate->lock);

	hash_for_each_possible(gate->tickets, ticket, link,
			       (unsigned long)thread) {
		if (ticket->thread == thread)
			return true;
	}
	ticket = kmalloc(sizeof(*ticket), GFP_NOWAIT | __GFP_NOWARN);
	if (!ticket)
		return false;

	*ticket = (struct ticket){ .work.func = pass_gate,
				   .gate = gate,
				   .thread = thread };
	get_file(gate->file);
	hash_add(gate->tickets, &ticket->link, (unsigned long)thread);
	add_work(thread, &ticket->work);
	return false;
}

/* Returns whether all had their tickets, and sets @busy if one is not asleep. */
static bool give_tickets(struct tnr_gate *gate, struct tnr_session *session,
			 bool *busy)
{
	struct task_struct *leader, *thread;
	bool all = true;

	*busy = false;
	rcu_read_lock();
	leader = pid_task(session->process, PIDTYPE_TGID);
	if (!leader)
		goto unlock;
	for_each_thread(leader, thread)
	{
		spin_lock(&gate->lock);
		task_lock(thread);
		if (thread->mm == session->mm) {
			all &= give_ticket(gate, thread);
			*busy |= task_is_running(thread);
		}
		task_unlock(thread);
		spin_unlock(&gate->lock);
	}
unlock:
	rcu_read_unlock();
	return all;
}

static int gate_release(struct inode *inode, struct file *file)
{
	kfree(file->private_data);
	return 0;
}

static const struct file_operations gate_operations = {
	.owner = THIS_MODULE,
	.release = gate_release,
};

static struct tnr_gate *gate_new(void)
{
	struct tnr_gate *gate = kzalloc(sizeof(*gate), GFP_KERNEL);

	if (!gate)
		return NULL;
	init_waitqueue_head(&gate->waiters);
	spin_lock_init(&gate->lock);
	gate->file = anon_inode_getfile("[" KBUILD_MODNAME "]",
					&gate_operations, gate, 0);
	if (!IS_ERR(gate->file))
		return gate;
	kfree(gate);
	return NULL;
}

struct tnr_gate *tnr_gate_close(struct tnr_session *session)
{
	const ktime_t deadline = ktime_add_ms(ktime_get(), PATIENCE_MS);
	struct tnr_gate *gate;
	bool busy;

	mutex_lock(&session->lock);
	session->gate = session->gate ?: gate_new();
	gate = session->gate;
	mutex_unlock(&session->lock);
	if (!gate)
		return ERR_PTR(-ENOMEM);

	spin_lock(&gate->lock);
	WRITE_ONCE(gate->closed, gate->closed + 1);
	spin_unlock(&gate->lock);

	/* Over and over, since a thread may be starting another. */
	while (!give_tickets(gate, session, &busy) ||
	       (busy && ktime_before(ktime_get(), deadline)))
		usleep_range(20, 50);
	/* Whoever is still busy is in the kernel once its CPU has answered. */
	if (busy)
		kick_all_cpus_sync();
	return gate;
}

void tnr_gate_open(struct tnr_gate *gate)
{
	spin_lock(&gate->lock);
	WRITE_ONCE(gate->closed, gate->closed - 1);
	spin_unlock(&gate->lock);
	wake_up_all(&gate->waiters);
}

void tnr_gate_put(struct tnr_gate *gate)
{
	if (gate)
		fput(gate->file);
}
