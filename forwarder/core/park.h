/* SPDX-License-Identifier: MIT */
/*
 * Once libcuda has made a checkpoint, a session can leave its worker, and later
 * get another, on any host. uapi/tnr_park.h says how it is asked to.
 */
#ifndef TNR_CORE_PARK_H
#define TNR_CORE_PARK_H

#include "forwarder/core/call.h"
#include "forwarder/core/uplink.h"

/* The parts of one session. */
struct tnr_parts {
	struct tnr_uplink *uplink;
	struct tnr_calls *calls;
	struct tnr_files *files;
	struct tnr_rm *rm;
	struct tnr_regions *regions;
};

struct tnr_parking;

struct tnr_parking *tnr_parking_create(const struct tnr_parts *parts);
/* Finishes the calls that it has kept with -EIO. */
void tnr_parking_destroy(struct tnr_parking *parking);

/* Returns true if it has kept @call, to start it once there is a worker. */
bool tnr_parking_keeps(struct tnr_parking *parking, struct tnr_call *call,
		       bool open);
/* For each turn. Returns how long the loop may then sleep. */
uint64_t tnr_parking_poll(struct tnr_parking *parking);

#endif
