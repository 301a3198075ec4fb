/* SPDX-License-Identifier: MIT */
/* Getting the GPU host's copy of NVIDIA's libraries into a store. */
#ifndef TNR_CLI_SUPPLY_H
#define TNR_CLI_SUPPLY_H

#include "cli/server.h"

#include <stdio.h>

/* Whether @server may send code that this machine will run. */
bool tnr_supply_is_trusted(const struct tnr_server *server,
			   const struct tnr_client_config *config,
			   bool insecure);

/* Each of the rest logs why it fails. */

/*
 * Returns a new copy in the locked @store, to which no link leads yet, or NULL.
 * @listing, unless NULL, gets a line for each file.
 */
char *tnr_supply_fetch(struct tnr_server *server, const char *store,
		       unsigned int groups, FILE *listing);
/* Points @link at @copy, and removes what that replaces. */
bool tnr_supply_switch(const char *store, const char *link, const char *copy);

/*
 * Greets the server, and has this process and its children find the libraries
 * of its driver, and its PCI tree. The first are fetched for the user if this machine lacks them.
 */
bool tnr_supply_for_run(const struct tnr_client_config *config, bool insecure);
/* The same with a @server that is connected already, which it closes. */
bool tnr_supply_from(struct tnr_server *server,
		     const struct tnr_client_config *config, bool insecure);

#endif
