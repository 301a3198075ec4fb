/* SPDX-License-Identifier: MIT */
/* client.conf, which tnr-forwarder and tnr-vgpu share. */
#ifndef TNR_CLIENT_CONFIG_H
#define TNR_CLIENT_CONFIG_H

#include "lib/config/config.h"
#include "lib/config/servers.h"

#define TNR_CONFIG_FOLDER "/etc/tnr-vgpu"
#define TNR_CLIENT_CONFIG TNR_CONFIG_FOLDER "/client.conf"

/* Each is NULL unless set. */
struct tnr_client_config {
	/* One, or a list. */
	char *server;
	char *key_file;
	char *metrics;
	/* A lease. Without one, it shares the GPUs that nobody has leased. */
	uint64_t gpus, idle_release;
	char *type;
};

extern const struct tnr_config_section tnr_client_sections[];

/*
 * Reads @path, or without one $TNR_CONFIG, or else TNR_CLIENT_CONFIG if that
 * exists. Like the next, it returns 0, or logs why not and a negative errno.
 */
int tnr_client_config_read(struct tnr_client_config *config, const char *path);

/* Replaces the setting @name, unless @text is NULL. */
int tnr_client_config_set(struct tnr_client_config *config, const char *name,
			  const char *text, const char *origin);
/* Replaces those of the texts that are not NULL. "" unsets one. */
int tnr_client_config_override(struct tnr_client_config *config,
			       const struct tnr_client_config *with,
			       const char *origin);

/* Returns false, and logs so, if it has a list of servers. */
bool tnr_client_config_names_one(const struct tnr_client_config *config,
				 const char *origin);
/* Likewise, unless it has a lease: a machine that shares GPUs has one host. */
bool tnr_client_config_suits_machine(const struct tnr_client_config *config);

#endif
