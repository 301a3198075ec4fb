/* SPDX-License-Identifier: MIT */
/*
 * Which of the large libraries a store is to have, as TNR_GROUP_*. The store
 * remembers that, so that the copy of the next driver gets the same.
 */
#ifndef TNR_CLI_GROUPS_H
#define TNR_CLI_GROUPS_H

#include "lib/abi/driver_files.h"

#include <stdio.h>

struct tnr_group_wish {
	unsigned int added;
	/* Without those that the store has. */
	bool alone;
};

/* Reads a list of names into the zeroed @wish, or logs what is valid. */
bool tnr_groups_parse(const char *text, struct tnr_group_wish *wish);

unsigned int tnr_groups_load(const char *store);
/* Logs why it fails. */
bool tnr_groups_save(const char *store, unsigned int groups);

/*
 * Zeroes the size of each file that is not wanted. It logs a group that the
 * server lacks, and tells @listing, unless NULL, of those that it could have.
 */
void tnr_groups_select(unsigned int groups,
		       uint64_t sizes[TNR_DRIVER_FILE_COUNT], FILE *listing);

#endif
