/* SPDX-License-Identifier: MIT */
/*
 * An account is what the listener knows of one client name. It lasts through
 * reloads, and outlives its section of the file until its last worker and its
 * last lease are gone.
 */
#ifndef TNR_ACCOUNT_H
#define TNR_ACCOUNT_H

#include "gpud/counters.h"
#include "gpud/policy.h"
#include "gpud/listener/settings.h"
#include "lib/base/buffer.h"

#include <sys/queue.h>

#define TNR_SERVICES (TNR_SERVICE_HOST + 1)

/* Why a connection got no service. */
enum tnr_rebuff {
	TNR_REBUFF_ABORTED,
	TNR_REBUFF_SILENT,
	TNR_REBUFF_CROWDED,
	TNR_REBUFF_GARBAGE,
	TNR_REBUFF_VERSION,
	TNR_REBUFF_NO_KEY,
	TNR_REBUFF_WRONG_KEY,
	TNR_REBUFF_NO_SESSION,
	/* From here on the client is known. */
	TNR_REBUFF_TLS,
	TNR_REBUFF_LIMIT,
	TNR_REBUFF_UNAVAILABLE,
	TNR_REBUFFS,
};

/* What a client has asked for, and not got. */
enum tnr_refused {
	TNR_REFUSED_LEASE,
	TNR_REFUSED_GPU,
	TNR_REFUSED_MEMORY,
	TNR_REFUSED_KINDS,
};

struct tnr_usage {
	uint64_t bytes_sent, bytes_received;
	struct tnr_counters counters;
};

struct tnr_account {
	TAILQ_ENTRY(tnr_account) entry;
	/* NULL once revoked. It changes with each reload. */
	const struct tnr_client_settings *settings;
	struct tnr_policy policy;
	/* Encoded, and without the GPUs that the policy denies. */
	struct tnr_buffer machine;
	/* As in notes.h; -1 until a worker needs them. */
	int notes;

	uint64_t workers[TNR_SERVICES], started[TNR_SERVICES];
	uint64_t rebuffs[TNR_REBUFFS], refusals[TNR_REFUSED_KINDS];
	unsigned int leases;
	/*
	 * As of the last plan: the GPUs that it leases or uses, and how many more are
	 * on offer; its leases in the queue, and the holders of those or of GPUs.
	 */
	uint32_t gpus, promised;
	uint64_t waiting, holders;
	/* Microseconds, for each of @gpus. */
	uint64_t gpu_time;
	/* Of the workers that have ended; and of all, as of the last scrape. */
	struct tnr_usage usage, total;
};

struct tnr_accounts {
	TAILQ_HEAD(, tnr_account) list;
	const struct tnr_machine *machine;
	/* Never cleared: revoking the last key must not open the door to all. */
	bool keyed;
	/* Whether workers can be given users of their own. */
	bool separate;
};

void tnr_accounts_init(struct tnr_accounts *accounts,
		       const struct tnr_machine *machine, uint32_t first_uid);
void tnr_accounts_free(struct tnr_accounts *accounts);

/* The accounts refer to @settings until the next call. */
void tnr_accounts_apply(struct tnr_accounts *accounts,
			const struct tnr_settings *settings);
/* Frees the revoked accounts that have no worker. */
void tnr_accounts_sweep(struct tnr_accounts *accounts);

struct tnr_account *tnr_account_find(struct tnr_accounts *accounts,
				     const char *name);
/* The account of this name; a new one counts as revoked. */
struct tnr_account *tnr_account_named(struct tnr_accounts *accounts,
				      const char *name);

/* These return NULL if no account may be used so. */
struct tnr_account *tnr_account_keyless(struct tnr_accounts *accounts);
struct tnr_account *
tnr_account_by_proof(struct tnr_accounts *accounts,
		     const struct tnr_transcript *transcript,
		     const struct tnr_proof *proof, const struct tnr_key **key);

#endif
