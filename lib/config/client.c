// SPDX-License-Identifier: MIT
#include "lib/config/client.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define AT(member) offsetof(struct tnr_client_config, member)

static const struct tnr_config_key keys[] = {
	{ .name = "server", .type = TNR_CONFIG_ENDPOINTS, .offset = AT(server) },
	{ .name = "key-file", .type = TNR_CONFIG_PATH, .offset = AT(key_file) },
	{ .name = "metrics",
	  .type = TNR_CONFIG_ENDPOINT,
	  .offset = AT(metrics) },
	{ .name = "gpus",
	  .type = TNR_CONFIG_NUMBER,
	  .offset = AT(gpus),
	  .max = 32 },
	{ .name = "type",
	  .type = TNR_CONFIG_TEXT,
	  .offset = AT(type),
	  .max = 95 },
	{ .name = "idle-release",
	  .type = TNR_CONFIG_SECONDS,
	  .offset = AT(idle_release),
	  .max = 7UL * 24 * 3600 },
	{ 0 },
};

const struct tnr_config_section tnr_client_sections[] = {
	{ .name = "client", .keys = keys },
	{ 0 },
};

int tnr_client_config_read(struct tnr_client_config *config, const char *path)
{
	const char *variable = getenv("TNR_CONFIG");

	if (!path && variable && *variable)
		path = variable;
	if (!path && (!access(TNR_CLIENT_CONFIG, F_OK) || errno != ENOENT))
		path = TNR_CLIENT_CONFIG;
	return tnr_config_read(tnr_client_sections, config, path);
}

int tnr_client_config_set(struct tnr_client_config *config, const char *name,
			  const char *text, const char *origin)
{
	tnr_scoped char *folder = get_current_dir_name();
	const struct tnr_config_key *key = keys;

	while (strcmp(key->name, name))
		key++;
	return text ? tnr_config_set(key, config, text, folder, origin) : 0;
}

int tnr_client_config_override(struct tnr_client_config *config,
			       const struct tnr_client_config *with,
			       const char *origin)
{
	for (const struct tnr_config_key *key = keys; key->name; key++)
		if (key->type <= TNR_CONFIG_LAST_TEXT &&
		    tnr_client_config_set(
			    config, key->name,
			    *(char **)((char *)with + key->offset), origin))
			return -EINVAL;
	return 0;
}

bool tnr_client_config_names_one(const struct tnr_client_config *config,
				 const char *origin)
{
	if (!config->server || !strchr(config->server, ','))
		return true;
	tnr_log("%s: this takes one server, and not all of '%.200s'", origin,
		config->server);
	return false;
}

bool tnr_client_config_suits_machine(const struct tnr_client_config *config)
{
	return config->gpus ||
	       tnr_client_config_names_one(config, "attaching without gpus");
}
