/* SPDX-License-Identifier: MIT */
/* gpud.conf, as docs/examples/gpud.conf describes it, and the keys it names. */
#ifndef TNR_SETTINGS_H
#define TNR_SETTINGS_H

#include "lib/config/config.h"
#include "lib/link/key.h"

#define TNR_DEFAULT_CONFIG "/etc/tnr-vgpu/gpud.conf"

/* The listener tries every key on each proof. */
#define TNR_MAX_ACCOUNTS 256
#define TNR_MAX_CLIENT_KEYS 4
/* How many user ids, from first_uid on, are gpud's to hand out. */
#define TNR_UID_COUNT 448

/* The command line. What is set here beats the file. */
struct tnr_options {
	const char *config, *listen, *metrics;
	bool insecure;
};

struct tnr_client_settings {
	char *name, *user;
	struct tnr_config_paths key_files;
	struct tnr_config_gpus gpus;
	uint64_t max_processes, max_host_connections;
	uint64_t max_gpu_memory, max_pinned_memory;
	uint64_t max_gpus, idle_release;
	uint64_t profiling, delegate;

	/* What @key_files and @user stand for. */
	struct tnr_key keys[TNR_MAX_CLIENT_KEYS];
	uint32_t uid;
};

struct tnr_settings {
	char *listen, *metrics, *state_folder;
	uint64_t drain_time, hold_time, first_uid;
	/* Of struct tnr_client_settings. */
	struct tnr_config_items clients;
};

/*
 * Without a file in @options it sets the default one there, unless that is known
 * not to exist. Returns 0, or logs what is wrong and leaves nothing to free.
 */
int tnr_settings_read(struct tnr_settings *settings,
		      struct tnr_options *options);
size_t tnr_settings_count_keys(const struct tnr_settings *settings);
void tnr_settings_print(const struct tnr_settings *settings, FILE *out);
void tnr_settings_free(struct tnr_settings *settings);

#endif
