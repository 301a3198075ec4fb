/* SPDX-License-Identifier: MIT */
/* The process that lib/link/holder.h speaks of. */
#ifndef TNR_POOL_HOLDER_H
#define TNR_POOL_HOLDER_H

#include "cli/pool/job.h"
#include "lib/config/client.h"

struct tnr_holder_setup {
	const struct tnr_client_config *config;
	/* Its keys' files are this, a dot, and more. */
	const char *stem;
	/* The leases' names come from this. */
	const char *kind, *identity;
	const char *label;
	int listener;
	/* NULL for an attached machine, whose holder ends with SIGTERM. */
	struct tnr_job *job;
};

/* Returns an exit status, with threads still running. */
int tnr_holder_serve(const struct tnr_holder_setup *setup);

/*
 * Starts a holder for this process and its children, waits for its lease, and points
 * @config at that. Logs why it fails.
 */
bool tnr_holder_start(struct tnr_client_config *config, char **program,
		      bool waits);

#endif
