// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BOARDS 1024

static void post(struct tnr_joint *joint, enum tnr_party party, uint64_t since,
		 bool holds)
{
	joint->parties[party].since = since;
	joint->parties[party].holds = holds;
	for (size_t i = 0; i < joint->boards.count; i++)
		tnr_board_post(joint->boards.entries[i].value, party, since,
			       holds);
}

static bool is_blocked(struct tnr_worker *worker, enum tnr_party party,
		       uint64_t time)
{
	const struct tnr_map *boards = &worker->joint.boards;

	for (size_t i = 0; i < boards->count; i++) {
		if (tnr_board_blocks(boards->entries[i].value, party, time))
			return true;
		if (tnr_board_is_torn(boards->entries[i].value))
			tnr_worker_give_up(
				worker,
				"a process died while it used host memory that this one shares, so its last stores may be lost");
	}
	return false;
}

static bool acquire(struct tnr_worker *worker, enum tnr_party party)
{
	struct tnr_joint *joint = &worker->joint;
	const uint64_t since = joint->parties[party].since ?: tnr_now();

	/* A post that is bound to fail would only make another's fail too. */
	if (!is_blocked(worker, party, since)) {
		post(joint, party, since, true);
		if (!is_blocked(worker, party, 0))
			return true;
	}
	post(joint, party, since, false);
	return false;
}

bool tnr_joint_lets_run(struct tnr_worker *worker)
{
	const struct tnr_channels *channels = &worker->channels;
	struct tnr_joint *joint = &worker->joint;
	const uint64_t since = joint->parties[TNR_PARTY_GPU].since;

	if (!joint->boards.count)
		return true;
	if (!channels->waiting && !channels->paused &&
	    !tnr_channels_are_running(worker)) {
		if (since)
			post(joint, TNR_PARTY_GPU, 0, false);
		return true;
	}
	if (!joint->parties[TNR_PARTY_GPU].holds) {
		if (!acquire(worker, TNR_PARTY_GPU))
			return false;
		/* It gets as long as it has waited, or CPUs could starve it. */
		joint->runs_until = tnr_now();
		if (since)
			joint->runs_until += tnr_min(joint->runs_until - since,
						     TNR_JOINT_TURN_TIME);
		return true;
	}
	if (worker->now < joint->runs_until ||
	    !is_blocked(worker, TNR_PARTY_GPU, TNR_FOREVER))
		return true;
	tnr_channels_pause(worker);
	post(joint, TNR_PARTY_GPU, tnr_now(), false);
	/* The other's turn is short, and a long nap would outlast it. */
	worker->pace.active_at = tnr_now();
	return false;
}

static struct tnr_board *find(const struct tnr_joint *joint, int file,
			      uint64_t *inode)
{
	struct stat status = { 0 };

	fstat(file, &status);
	*inode = status.st_ino;
	return tnr_map_get(&joint->boards, *inode);
}

/*
 * What runs now has no turn on the new board, so the GPU pauses and asks anew, and
 * the client's turn is recalled. But on our own board nobody is ahead of that turn.
 */
static bool join(struct tnr_worker *worker, int file)
{
	struct tnr_joint *joint = &worker->joint;
	const bool own = file == joint->file;
	struct tnr_board *board;
	uint64_t inode;

	if (find(joint, file, &inode))
		return true;
	board = joint->boards.count < MAX_BOARDS ? tnr_board_join(file, own) :
						   NULL;
	if (!board)
		return false;
	tnr_channels_pause(worker);
	post(joint, TNR_PARTY_GPU, 0, false);
	tnr_map_put(&joint->boards, inode, board);
	if (!joint->parties[TNR_PARTY_CPU].holds)
		return true;
	if (own)
		tnr_board_post(board, TNR_PARTY_CPU, 0, true);
	tnr_link_send(&worker->link, TNR_FRAME_JOINT_RECALL, NULL, 0);
	return true;
}

int tnr_joint_lend(struct tnr_worker *worker)
{
	return join(worker, worker->joint.file) ? worker->joint.file : -1;
}

bool tnr_joint_borrow(struct tnr_worker *worker, int file)
{
	const bool joined = join(worker, file);

	close(file);
	return joined;
}

int tnr_joint_receive(struct tnr_worker *worker, uint32_t type)
{
	struct tnr_joint *joint = &worker->joint;
	const bool holds = joint->parties[TNR_PARTY_CPU].holds;

	if (holds != (type == TNR_FRAME_JOINT_END) ||
	    (!holds && joint->parties[TNR_PARTY_CPU].since))
		return -EPROTO;
	/* The turn's stores may have gone through a write-combined mapping. */
	__builtin_ia32_sfence();
	post(joint, TNR_PARTY_CPU, holds ? 0 : tnr_now(), false);
	return 0;
}

void tnr_joint_leave(struct tnr_joint *joint)
{
	post(joint, TNR_PARTY_CPU, 0, false);
}

bool tnr_joint_grant(struct tnr_worker *worker)
{
	struct tnr_joint *joint = &worker->joint;

	if (joint->parties[TNR_PARTY_CPU].holds ||
	    !joint->parties[TNR_PARTY_CPU].since ||
	    !acquire(worker, TNR_PARTY_CPU))
		return false;
	tnr_link_send(&worker->link, TNR_FRAME_JOINT_GRANT, NULL, 0);
	return true;
}

bool tnr_joint_needs_polling(const struct tnr_joint *joint)
{
	return joint->parties[TNR_PARTY_GPU].since ||
	       (joint->parties[TNR_PARTY_CPU].since &&
		!joint->parties[TNR_PARTY_CPU].holds);
}

void tnr_joint_init(struct tnr_joint *joint)
{
	joint->file = tnr_board_create();
	joint->parties[TNR_PARTY_CPU].holds = true;
}
