/* SPDX-License-Identifier: MIT */
/* A list of endpoints, with commas between them. */
#ifndef TNR_CONFIG_SERVERS_H
#define TNR_CONFIG_SERVERS_H

#include "lib/base/util.h"

/* A client that waits for a GPU has a connection to each. */
#define TNR_MAX_SERVERS 128

struct tnr_servers {
	size_t count;
	char *names[TNR_MAX_SERVERS];
};

/* Returns NULL, or what is wrong. Free @servers in either case. */
const char *tnr_servers_split(struct tnr_servers *servers, const char *text);
/* Leaves out repeats. Returns a text to free, or NULL for an empty list. */
char *tnr_servers_join(const struct tnr_servers *servers);
void tnr_servers_free(struct tnr_servers *servers);

#endif
