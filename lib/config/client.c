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

int tnr_client_config_override(struct tnr_client_config *config,
			       const struct tnr_client_config *with,
			       const char *origin)
{
	tnr_scoped char *folder = get_current_dir_name();

	for (const struct tnr_config_key *key = keys; key->name; key++) {
		const char *text = *(char **)((char *)with + key->offset);

		if (text && tnr_config_set(key, config, text, folder, origin))
			return -EINVAL;
	}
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
