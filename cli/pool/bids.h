/* SPDX-License-Identifier: MIT */
/*
 * A holder's dealings with its hosts. It asks them in their order, waits in the queue
 * of each, takes the first grant and withdraws the rest. Each host has a thread, so
 * that one which is out of reach holds up no other.
 */
#ifndef TNR_POOL_BIDS_H
#define TNR_POOL_BIDS_H

#include "cli/pool/fleet.h"

#include <pthread.h>

enum tnr_bid_status {
	/* It has not answered in this round. */
	TNR_BID_UNASKED,
	/* It is down, or refuses. */
	TNR_BID_PASSED,
	/* It turns connections away for the moment. */
	TNR_BID_CROWDED,
	TNR_BID_ACCEPTED,
};

struct tnr_bid {
	struct tnr_bids *all;
	const char *address;
	char name[TNR_FLEET_NAME_SIZE];
	/* Of the lease's own key, and of the one that watches. */
	char *key_files[2];
	/* An eventfd: its thread is to look again at what is wanted. */
	int wake;

	enum tnr_bid_status status;
	char why[TNR_REASON_SIZE];
	/* The host may have a lease of ours; and says so now, with the keys in the files. */
	bool has_lease, usable;
	struct tnr_key written[2];
};

/* The lock guards all that changes, also in each bid. It is never held over the network. */
struct tnr_bids {
	pthread_mutex_t lock;
	pthread_cond_t answered;
	/* An eventfd, for the main thread. */
	int changed;
	const char *key_file;
	/* Without a verb and a name. */
	struct tnr_fleet_request request;
	/* It is an attached machine's, and keeps a lease to watch through at all times. */
	bool steady;
	/* Parked processes can come back only to the model that they had. */
	bool keeps_model;
	/* The main thread wants to know promptly when the processes have gone. */
	bool polls;
	size_t count;
	struct tnr_bid bids[TNR_MAX_SERVERS];

	/* The main thread sets these, and then calls tnr_bids_wake(). */
	bool wanted, watched, may_return, leaving;

	/* The one that has GPUs for us; and the one to watch through otherwise. */
	struct tnr_bid *granted, *home;
	/* A RETURN is on its way, so nobody may be sent to @granted. */
	bool returning;
	/* The last answer of @granted, and when that came. */
	struct tnr_fleet_answer answer;
	uint64_t heard_at, round_at;
	/* The driver of the first host that has accepted. No other will do. */
	char release[32];
};

/* Starts the threads, once all that is constant is set. */
bool tnr_bids_start(struct tnr_bids *all);

/* These are called under the lock. */
void tnr_bids_wake(struct tnr_bids *all);
/* Has the hosts asked again, in their order. */
void tnr_bids_begin_round(struct tnr_bids *all);
size_t tnr_bids_count(const struct tnr_bids *all, enum tnr_bid_status status);

#endif
