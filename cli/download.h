/* SPDX-License-Identifier: MIT */
/* Fetching the driver's files from a server. */
#ifndef TNR_CLI_DOWNLOAD_H
#define TNR_CLI_DOWNLOAD_H

#include "cli/server.h"

#include <stdio.h>

/*
 * Fills the new @copy with each file that has a size, and checks them. @listing,
 * unless NULL, gets a line for each. Otherwise it logs why not.
 */
bool tnr_download(struct tnr_server *server,
		  const uint64_t sizes[TNR_DRIVER_FILE_COUNT], const char *copy,
		  FILE *listing);

#endif
