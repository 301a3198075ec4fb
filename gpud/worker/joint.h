/* SPDX-License-Identifier: MIT */
/*
 * Host memory that several processes have. The GPUs use it where it lies, so their
 * traffic stays on this host. A client touches it only in a turn of its own, for
 * which all other holders' GPUs pause: it is then that process's alone.
 *
 * A worker that lends such memory lends its board with it. Only the main thread
 * uses this.
 */
#ifndef TNR_JOINT_H
#define TNR_JOINT_H

#include "gpud/worker/board.h"
#include "lib/base/map.h"

struct tnr_worker;

struct tnr_joint {
	/* Of our own board, which we join with the first loan. */
	int file;
	/* By their files' inodes. */
	struct tnr_map boards;
	struct {
		uint64_t since;
		bool holds;
	} parties[TNR_PARTIES];
	/* Until then the GPU does not give way again. */
	uint64_t runs_until;
};

/* Before the sandbox. The client starts with its turn. */
void tnr_joint_init(struct tnr_joint *joint);
/* Returns the file to send with a loan, or -1. */
int tnr_joint_lend(struct tnr_worker *worker);
/* Takes such a file over. Returns whether its memory may be used. */
bool tnr_joint_borrow(struct tnr_worker *worker, int file);

/* For JOINT_ASK and JOINT_END. Returns 0, or -EPROTO. */
int tnr_joint_receive(struct tnr_worker *worker, uint32_t type);
/* The client has sent its last stores. */
void tnr_joint_leave(struct tnr_joint *joint);
/* Pauses the GPU if it must give way. Returns whether it may run. */
bool tnr_joint_lets_run(struct tnr_worker *worker);
/* Between two batches: grants the turn, if that is due. Returns whether it has. */
bool tnr_joint_grant(struct tnr_worker *worker);
/* Whether another worker's post could concern us now. */
bool tnr_joint_needs_polling(const struct tnr_joint *joint);

#endif
