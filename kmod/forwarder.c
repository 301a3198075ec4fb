/*
 * The one forwarder, and what its coming and going means. Its sessions outlive
 * it, and libcuda opens a node for each mapping. So the nodes stay for them.
 */
#include <linux/workqueue.h>

#include "forwarder.h"
#include "node.h"
#include "proc.h"
#include "session.h"

/* Guards the three below. */
static DEFINE_MUTEX(forwarder_lock);
static bool attached;
static struct tnr_outbox outbox;
/* The sessions that have a control. */
static unsigned int served;

static void stop_waiting(struct work_struct *work)
{
	mutex_lock(&forwarder_lock);
	if (!attached)
		tnr_sessions_refuse();
	mutex_unlock(&forwarder_lock);
}

static DECLARE_DELAYED_WORK(restart_timeout, stop_waiting);

static void withdraw(void)
{
	tnr_nodes_withdraw();
	tnr_proc_withdraw();
}

static void tidy_up(void)
{
	if (served)
		return;
	if (attached) {
		tnr_nodes_trim();
		return;
	}
	/* First: removing a text waits for readers, who may be in a fault. */
	tnr_sessions_refuse();
	withdraw();
}

int tnr_forwarder_attach(struct sk_buff *command)
{
	int error = -EBUSY;

	mutex_lock(&forwarder_lock);
	if (!attached) {
		attached = true;
		tnr_outbox_init(&outbox);
		tnr_outbox_connect(&outbox, command);
		tnr_sessions_announce_to(&outbox);
		error = 0;
	}
	mutex_unlock(&forwarder_lock);
	return error;
}

void tnr_forwarder_detach(void)
{
	mutex_lock(&forwarder_lock);
	attached = false;
	tnr_sessions_announce_to(NULL);
	tnr_outbox_close(&outbox);
	mod_delayed_work(system_wq, &restart_timeout,
			 TNR_NL_RESTART_SECONDS * HZ);
	tidy_up();
	mutex_unlock(&forwarder_lock);
}

void tnr_forwarder_count_served(int change)
{
	mutex_lock(&forwarder_lock);
	served += change;
	tidy_up();
	mutex_unlock(&forwarder_lock);
}

int tnr_forwarder_publish(const u8 *minors, unsigned int count)
{
	int error;

	/* Not under the lock, which a slow reader would keep from the sessions. */
	tnr_proc_trim();
	mutex_lock(&forwarder_lock);
	error = tnr_nodes_publish(minors, count);
	tidy_up();
	mutex_unlock(&forwarder_lock);
	return error;
}

int tnr_forwarder_withdraw(void)
{
	int error = -EBUSY;

	mutex_lock(&forwarder_lock);
	if (!served) {
		withdraw();
		error = 0;
	}
	mutex_unlock(&forwarder_lock);
	return error;
}

void tnr_forwarder_credit(u32 count)
{
	tnr_outbox_credit(&outbox, count);
}

void tnr_forwarder_exit(void)
{
	cancel_delayed_work_sync(&restart_timeout);
}
