/* SPDX-License-Identifier: MIT */
/* The process that is to be parked or moved, and its session. */
#ifndef TNR_MOVE_TARGET_H
#define TNR_MOVE_TARGET_H

#include "lib/base/util.h"
#include "uapi/tnr_park.h"

struct tnr_target {
	pid_t pid;
	uid_t user;
	gid_t group;
	/* Its session is the forwarder's, and not one of its own threads. */
	bool uses_module;
	int session;
	/* How long a lock waits for the work that is under way. */
	uint32_t lock_ms;
	/* The session's last. */
	struct tnr_park_answer answer;
};

/* Each of these that returns a bool logs why it fails. */

/* Waits until no other command has the process. */
bool tnr_target_open(struct tnr_target *target, pid_t pid);
void tnr_target_close(struct tnr_target *target);
/* @place is for TNR_PARK_ARRIVE, and may be NULL. */
bool tnr_target_ask(struct tnr_target *target, enum tnr_park_verb verb,
		    const struct tnr_park_place *place);
/* Whether it can take in so much more memory, by the machine and its cgroups. */
bool tnr_target_has_room(const struct tnr_target *target, uint64_t bytes);

/* The pid here of the process that has @pid in @pid_namespace, or 0. */
pid_t tnr_target_find(uint64_t pid_namespace, uint32_t pid);

#endif
