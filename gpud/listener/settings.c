// SPDX-License-Identifier: MIT
#include "gpud/listener/settings.h"
#include "gpud/broker.h"
#include "lib/base/log.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define GPUD(member) offsetof(struct tnr_settings, member)
#define CLIENT(member) offsetof(struct tnr_client_settings, member)

enum {
	KEY_LISTEN,
	KEY_METRICS
};

static const struct tnr_config_key gpud_keys[] = {
	[KEY_LISTEN] = { .name = "listen",
			 .type = TNR_CONFIG_ENDPOINT,
			 .offset = GPUD(listen),
			 .fallback = "127.0.0.1:7468" },
	[KEY_METRICS] = { .name = "metrics",
			  .type = TNR_CONFIG_ENDPOINT,
			  .offset = GPUD(metrics) },
	{ .name = "drain-time",
	  .type = TNR_CONFIG_SECONDS,
	  .offset = GPUD(drain_time),
	  .fallback = "60",
	  .max = 7UL * 24 * 3600 },
	{ .name = "hold-time",
	  .type = TNR_CONFIG_SECONDS,
	  .offset = GPUD(hold_time),
	  .fallback = "5m",
	  .max = 7UL * 24 * 3600 },
	{ .name = "state-folder",
	  .type = TNR_CONFIG_PATH,
	  .offset = GPUD(state_folder) },
	/* Neither Debian nor systemd hands these out, and containers map them. */
	{ .name = "first-uid",
	  .type = TNR_CONFIG_NUMBER,
	  .offset = GPUD(first_uid),
	  .fallback = "60720",
	  .min = 1000,
	  .max = INT32_MAX - TNR_UID_COUNT },
	{ 0 }
};

static const struct tnr_config_key client_keys[] = {
	{ .name = "key-file",
	  .type = TNR_CONFIG_PATHS,
	  .offset = CLIENT(key_files),
	  .required = true },
	{ .name = "gpus",
	  .type = TNR_CONFIG_GPUS,
	  .offset = CLIENT(gpus),
	  .max = TNR_NODE_LAST_GPU },
	{ .name = "max-gpus",
	  .type = TNR_CONFIG_NUMBER,
	  .offset = CLIENT(max_gpus),
	  .max = TNR_MAX_GPUS },
	{ .name = "max-processes",
	  .type = TNR_CONFIG_NUMBER,
	  .offset = CLIENT(max_processes),
	  .fallback = "128",
	  .min = 1,
	  .max = TNR_MAX_WORKERS },
	{ .name = "max-host-connections",
	  .type = TNR_CONFIG_NUMBER,
	  .offset = CLIENT(max_host_connections),
	  .fallback = "64",
	  .min = 1,
	  .max = TNR_MAX_WORKERS },
	{ .name = "max-gpu-memory",
	  .type = TNR_CONFIG_SIZE,
	  .offset = CLIENT(max_gpu_memory) },
	{ .name = "max-pinned-memory",
	  .type = TNR_CONFIG_SIZE,
	  .offset = CLIENT(max_pinned_memory) },
	{ .name = "idle-release",
	  .type = TNR_CONFIG_SECONDS,
	  .offset = CLIENT(idle_release),
	  .max = 7UL * 24 * 3600 },
	{ .name = "delegate",
	  .type = TNR_CONFIG_SWITCH,
	  .offset = CLIENT(delegate) },
	{ .name = "profiling",
	  .type = TNR_CONFIG_SWITCH,
	  .offset = CLIENT(profiling) },
	{ .name = "user", .type = TNR_CONFIG_TEXT, .offset = CLIENT(user) },
	{ 0 }
};

static const struct tnr_config_section sections[] = {
	{ .name = "gpud", .keys = gpud_keys },
	{ .name = "client",
	  .keys = client_keys,
	  .item_size = sizeof(struct tnr_client_settings),
	  .items_offset = offsetof(struct tnr_settings, clients) },
	{ 0 }
};

/* Returns NULL, or what is wrong. */
static const char *find_user(const char *name, uint32_t *uid)
{
	char *end;
	unsigned long id = strtoul(name, &end, 10);
	const struct passwd *user = *end ? getpwnam(name) : getpwuid(id);

	if (user)
		id = user->pw_uid;
	else if (*end || id > INT32_MAX)
		return "there is no such user";
	if (!id)
		return "a worker must not be root";
	/* A worker's group has the number of its user. */
	if (getgrgid(id) && (!user || user->pw_gid != id))
		return "its number is that of a group which is not the user's own";
	*uid = id;
	return NULL;
}

static bool read_keys(struct tnr_client_settings *client, const char *path)
{
	const struct tnr_config_paths *files = &client->key_files;

	if (files->count > TNR_MAX_CLIENT_KEYS) {
		tnr_log("%s: [client %s] has %zu keys; the most is %d", path,
			client->name, files->count, TNR_MAX_CLIENT_KEYS);
		return false;
	}
	for (size_t i = 0; i < files->count; i++) {
		const char *wrong =
			tnr_key_read(&client->keys[i], files->values[i]);

		if (!wrong)
			continue;
		tnr_log("%s: [client %s]: cannot use key file %s: %s", path,
			client->name, files->values[i], wrong);
		return false;
	}
	return true;
}

static bool resolve_client(struct tnr_client_settings *client, const char *path)
{
	const char *wrong;

	if (!read_keys(client, path))
		return false;
	wrong = client->user ? find_user(client->user, &client->uid) : NULL;
	if (wrong)
		tnr_log("%s: [client %s]: user cannot be '%s': %s", path,
			client->name, client->user, wrong);
	return !wrong;
}

static bool share_a_key(const struct tnr_client_settings *a,
			const struct tnr_client_settings *b)
{
	for (size_t i = 0; i < a->key_files.count; i++)
		for (size_t j = 0; j < b->key_files.count; j++)
			if (tnr_key_equal(&a->keys[i], &b->keys[j]))
				return true;
	return false;
}

static bool are_distinct(const struct tnr_client_settings *a,
			 const struct tnr_client_settings *b, const char *path)
{
	const char *shared = NULL;

	if (share_a_key(a, b))
		shared = "key";
	else if (a->uid && a->uid == b->uid)
		shared = "user";
	if (shared)
		tnr_log("%s: [client %s] and [client %s] have the same %s; give each its own",
			path, a->name, b->name, shared);
	return !shared;
}

static int resolve_clients(struct tnr_settings *settings, const char *path)
{
	struct tnr_client_settings *clients = settings->clients.items;

	if (settings->clients.count > TNR_MAX_ACCOUNTS) {
		tnr_log("%s: there are %zu clients; the most is %d", path,
			settings->clients.count, TNR_MAX_ACCOUNTS);
		return -E2BIG;
	}
	for (size_t i = 0; i < settings->clients.count; i++) {
		if (!resolve_client(&clients[i], path))
			return -EINVAL;
		for (size_t j = 0; j < i; j++)
			if (!are_distinct(&clients[j], &clients[i], path))
				return -EINVAL;
	}
	return 0;
}

static int apply_options(struct tnr_settings *settings,
			 const struct tnr_options *options)
{
	if (options->listen &&
	    tnr_config_set(&gpud_keys[KEY_LISTEN], settings, options->listen,
			   NULL, "--listen"))
		return -EINVAL;
	if (options->metrics &&
	    tnr_config_set(&gpud_keys[KEY_METRICS], settings, options->metrics,
			   NULL, "--metrics"))
		return -EINVAL;
	if (settings->listen)
		return 0;
	tnr_log("listen cannot be empty: give ADDRESS[:PORT]");
	return -EINVAL;
}

int tnr_settings_read(struct tnr_settings *settings,
		      struct tnr_options *options)
{
	int error;

	/* A file that we may not read must not pass for one without keys. */
	if (!options->config &&
	    (!access(TNR_DEFAULT_CONFIG, F_OK) || errno != ENOENT))
		options->config = TNR_DEFAULT_CONFIG;
	*settings = (struct tnr_settings){ 0 };
	error = tnr_config_read(sections, settings, options->config);
	if (!error)
		error = apply_options(settings, options);
	if (!error)
		error = resolve_clients(settings, options->config);
	if (error)
		tnr_settings_free(settings);
	return error;
}

size_t tnr_settings_count_keys(const struct tnr_settings *settings)
{
	const struct tnr_client_settings *clients = settings->clients.items;
	size_t count = 0;

	for (size_t i = 0; i < settings->clients.count; i++)
		count += clients[i].key_files.count;
	return count;
}

void tnr_settings_print(const struct tnr_settings *settings, FILE *out)
{
	tnr_config_print(sections, settings, out);
}

void tnr_settings_free(struct tnr_settings *settings)
{
	struct tnr_client_settings *clients = settings->clients.items;

	for (size_t i = 0; i < settings->clients.count; i++)
		explicit_bzero(clients[i].keys, sizeof(clients[i].keys));
	tnr_config_free(sections, settings);
}
