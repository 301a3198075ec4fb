// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * tnr_vgpu stands in for NVIDIA's driver, and passes all that applications ask
 * of it to a forwarder in user space. It knows nothing of NVIDIA's structs, and
 * decides nothing about coherence. uapi/tnr_netlink.h is its specification.
 *
 * Locks, outermost first:
 *
 *	mmap_lock, of either process	binding_lock (control.c)
 *	tnr_file.lock			forwarder_lock
 *	sessions_lock			entries_lock (proc.c)
 *	tnr_session.lock
 *	tnr_memory.lock			tnr_gate.lock
 *	page locks
 *	tnr_outbox.lock			i_mmap_rwsem, page table locks
 *
 * A transfer is apart: it only tries page locks, and under them takes the
 * forwarder's mmap_lock, or rendezvous_lock and then cpus_read_lock().
 *
 * None of ours is held while touching user memory or waiting for the forwarder.
 * So the forwarder never waits for an application, and whoever waits for the
 * forwarder can be killed. The application's mmap_lock may be held by such a
 * waiter, so the forwarder takes it only once the session has failed.
 */
#include <linux/module.h>

#include "control.h"
#include "mig.h"
#include "netlink.h"
#include "node.h"

static int __init tnr_init(void)
{
	int error;

	error = tnr_nodes_init();
	if (error)
		return error;
	error = tnr_mig_init();
	if (error)
		goto exit_nodes;
	error = tnr_netlink_init();
	if (error)
		goto exit_mig;
	error = tnr_control_init();
	if (error)
		goto exit_netlink;
	return 0;

exit_netlink:
	tnr_netlink_exit();
exit_mig:
	tnr_mig_exit();
exit_nodes:
	tnr_nodes_exit();
	return error;
}

/* Every session and memory hangs on some file, which holds the module. */
static void __exit tnr_exit(void)
{
	tnr_control_exit();
	tnr_netlink_exit();
	tnr_mig_exit();
	tnr_nodes_exit();
}

module_init(tnr_init);
module_exit(tnr_exit);

MODULE_DESCRIPTION("NVIDIA's device files, for a GPU on another host");
MODULE_LICENSE("Dual MIT/GPL");
