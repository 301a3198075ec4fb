/* SPDX-License-Identifier: MIT */
/*
 * The listener is the only authority over its GPUs. Each is free, or belongs to one
 * lease, or is shared by the processes without a lease that have used it. Those
 * ask before their first use, so the two never meet. uapi/tnr_fleet.h has the rest.
 */
#ifndef TNR_LISTENER_LEASES_H
#define TNR_LISTENER_LEASES_H

#include "gpud/listener/account.h"
#include "gpud/listener/capacity.h"
#include "lib/abi/gpus.h"
#include "lib/io/loop.h"
#include "uapi/tnr_fleet.h"

/* The listener tries the keys of each on every proof. */
#define TNR_MAX_LEASES 1024
/* Each has a worker, so this leaves room for the processes that they wait for. */
#define TNR_MAX_WAITING 256

struct tnr_listener;
struct tnr_peer;

struct tnr_gpu_lease {
	TAILQ_ENTRY(tnr_gpu_lease) entry;
	/* Never 0. Its workers' records have it. */
	uint64_t id;
	struct tnr_account *account;
	/* Its name, and what it wants. */
	struct tnr_fleet_request request;
	/* IDLE, WAITING, GRANTED or ENDING; and since when, by the wall clock. */
	enum tnr_fleet_state state;
	uint64_t since;
	bool standing;
	uint32_t gpus;
	struct tnr_key key, watch_key;
	/* Tells the key that last held it, and does not give that away. */
	struct tnr_key key_mark;
	/* A standing one's, in place of its account's. */
	int notes;

	/* A worker of the host service; or NULL, and then it lasts until @deadline. */
	struct tnr_peer *holder;
	uint64_t deadline, absent_since;
	/* That key is gone, so at @deadline its processes end too. */
	bool revoked;
	/* While it waits: what it would get by asking now, and how many are ahead. */
	uint32_t offer, ahead;
};

struct tnr_leases {
	/* Those that wait are in the order of the queue. */
	TAILQ_HEAD(, tnr_gpu_lease) list;
	unsigned int count;
	/* A set of GPUs has a bit for each of these. */
	struct tnr_gpu gpus[TNR_MAX_GPUS];
	unsigned int gpu_count;
	const struct tnr_capacities *capacities;
	bool cordoned;
	char reason[TNR_FLEET_TEXT_SIZE];
	char *path;

	/* Something has changed since tnr_leases_plan(), which sets the rest. */
	bool stale;
	uint32_t leased, standing, used;
	uint64_t planned_at;

	struct tnr_op door;
};

#define tnr_for_each_gpu(index, set)       \
	for (uint32_t index, left = (set); \
	     left && (index = __builtin_ctz(left), true); left &= left - 1)

/* lease.c. The first logs why it fails. */
bool tnr_leases_start(struct tnr_listener *listener);
void tnr_leases_stop(struct tnr_listener *listener);
/* After the settings have changed: ends the leases that they forbid. */
void tnr_leases_review(struct tnr_listener *listener);
/* For each turn. Returns whether any has a deadline. */
bool tnr_leases_tend(struct tnr_listener *listener);
void tnr_leases_note_end(struct tnr_peer *peer);

struct tnr_gpu_lease *tnr_leases_add(struct tnr_leases *leases,
				     struct tnr_account *account);
/* These may return NULL. */
struct tnr_gpu_lease *tnr_leases_find(const struct tnr_leases *leases,
				      const struct tnr_account *account,
				      const char *name);
struct tnr_gpu_lease *tnr_leases_of_peer(const struct tnr_peer *peer);
void tnr_leases_set_state(struct tnr_leases *leases,
			  struct tnr_gpu_lease *lease,
			  enum tnr_fleet_state state);
void tnr_leases_hold(struct tnr_gpu_lease *lease, struct tnr_peer *holder);
/* Its GPUs stay taken until its processes, which are told the @reason, are gone. */
void tnr_leases_end(struct tnr_listener *listener, struct tnr_gpu_lease *lease,
		    const char *reason);
unsigned int tnr_leases_count_processes(const struct tnr_listener *listener,
					const struct tnr_gpu_lease *lease);

/* queue.c */
void tnr_leases_plan(struct tnr_listener *listener);
uint32_t tnr_leases_allowed(const struct tnr_leases *leases,
			    const struct tnr_policy *policy);
/* The GPUs of each model that @account may use, and of which it has enough. */
uint32_t tnr_leases_suitable(const struct tnr_leases *leases,
			     const struct tnr_account *account,
			     const struct tnr_fleet_request *request);
/* @count of one model from @among, or none. */
uint32_t tnr_leases_pick(const struct tnr_leases *leases, uint32_t among,
			 uint32_t count);
bool tnr_leases_within_limit(const struct tnr_account *account, uint32_t more);
/* Returns NULL while GPUs may be given out, or why not. */
const char *tnr_leases_obstacle(const struct tnr_listener *listener);

/* access.c. This returns the key, and notes in @peer's record whose it is. */
const struct tnr_key *
tnr_leases_identify(struct tnr_peer *peer,
		    const struct tnr_transcript *transcript);
/* Returns the key, if @proof is by one that @peer's session may be resumed with. */
const struct tnr_key *tnr_leases_verify(const struct tnr_peer *peer,
					const struct tnr_transcript *transcript,
					const struct tnr_proof *proof);
/* Narrows the policy in a new @peer's record. Returns NULL, or why it gets no GPU. */
const char *tnr_leases_admit(struct tnr_peer *peer);
/* Whether it may take memory or a channel there. The second books it unasked. */
bool tnr_leases_let_use(struct tnr_peer *peer, uint32_t minor);
void tnr_leases_book_use(struct tnr_peer *peer, uint32_t minor);

/* requests.c: answers on @socket. @peer is NULL for the operator. */
void tnr_leases_serve(struct tnr_listener *listener, struct tnr_peer *peer,
		      struct tnr_fleet_request *request, int socket);

/* listing.c: returns a file, or -1. */
int tnr_leases_list(struct tnr_listener *listener,
		    const struct tnr_peer *asker);

/* operator.c */
void tnr_operator_start(struct tnr_listener *listener);
void tnr_operator_stop(struct tnr_listener *listener);

/* store.c. The first logs why it fails. The second sets errno. */
bool tnr_leases_load(struct tnr_listener *listener);
bool tnr_leases_save(struct tnr_listener *listener, bool durably);

#endif
