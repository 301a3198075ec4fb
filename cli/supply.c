// SPDX-License-Identifier: MIT
#include "cli/supply.h"
#include "cli/download.h"
#include "cli/groups.h"
#include "cli/store.h"
#include "cli/sysfs.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <unistd.h>

enum need {
	NEEDS_NOTHING,
	NEEDS_ONLY_SMI,
	NEEDS_LIBRARY,
};

bool tnr_supply_is_trusted(const struct tnr_server *server,
			   const struct tnr_client_config *config,
			   bool insecure)
{
	return config->key_file || tnr_server_is_local(server) || insecure;
}

static bool list_files(struct tnr_server *server,
		       uint64_t sizes[TNR_DRIVER_FILE_COUNT])
{
	const char *version = server->machine.driver_version;

	if (tnr_server_list(server, sizes))
		return false;
	for (int id = 0; id <= TNR_DRIVER_FILE_CUDA; id++)
		if (!sizes[id])
			tnr_log("the server finds no %s of driver %s: install it there, or name its folder in tnr-gpud's %s",
				tnr_driver_files[id].name, version,
				tnr_driver_files[id].program ?
					"PATH" :
					"LD_LIBRARY_PATH");
	return sizes[TNR_DRIVER_FILE_NVML] || sizes[TNR_DRIVER_FILE_CUDA];
}

char *tnr_supply_fetch(struct tnr_server *server, const char *store,
		       unsigned int groups, FILE *listing)
{
	uint64_t sizes[TNR_DRIVER_FILE_COUNT];
	char *copy;

	if (!list_files(server, sizes) || !tnr_store_sweep(store, false))
		return NULL;
	tnr_groups_select(groups, sizes, listing);
	copy = tnr_store_new_copy(store, server->machine.driver_version);
	if (copy && tnr_download(server, sizes, copy, listing))
		return copy;
	tnr_store_sweep(store, false);
	free(copy);
	return NULL;
}

bool tnr_supply_switch(const char *store, const char *link, const char *copy)
{
	bool done = tnr_flush_to_disk(copy) &&
		    tnr_replace_link(link, strrchr(copy, '/') + 1);

	return tnr_store_sweep(store, false) && done;
}

/* What the server has, and a program that starts now would not find. */
static enum need find_need(struct tnr_server *server)
{
	const char *version = server->machine.driver_version;
	uint64_t sizes[TNR_DRIVER_FILE_COUNT];
	enum need need = NEEDS_NOTHING;
	bool listed = false;

	tnr_store_use_cached(version);
	for (int id = 0; id <= TNR_DRIVER_FILE_CUDA; id++) {
		tnr_scoped char *path = tnr_driver_file_in_use(id);

		if (path && tnr_driver_file_matches(id, path, version))
			continue;
		if (!listed && tnr_server_list(server, sizes))
			return NEEDS_LIBRARY;
		listed = true;
		if (sizes[id])
			need = tnr_max(need, tnr_driver_files[id].program ?
						     NEEDS_ONLY_SMI :
						     NEEDS_LIBRARY);
	}
	/* A server with nvidia-smi alone has no copy to give. */
	if (listed && !sizes[TNR_DRIVER_FILE_NVML] &&
	    !sizes[TNR_DRIVER_FILE_CUDA])
		return NEEDS_NOTHING;
	return need;
}

/* Whoever had the lock before may have done the work. */
static bool fetch_unless_done(const struct tnr_client_config *config,
			      const char *store, bool insecure)
{
	tnr_scoped char *version = NULL;
	tnr_scoped char *copy = NULL;
	tnr_scoped char *link = NULL;
	struct tnr_server server;
	enum need need;

	if (tnr_server_connect(&server, config))
		return false;
	version = tnr_format("%s", server.machine.driver_version);
	need = find_need(&server);
	if (need && tnr_supply_is_trusted(&server, config, insecure)) {
		tnr_log("fetching the libraries of driver %s into %s", version,
			store);
		copy = tnr_supply_fetch(&server, store, tnr_groups_load(store),
					NULL);
	}
	tnr_server_close(&server);
	if (!need)
		return true;

	link = tnr_format("%s/%s", store, version);
	if (!copy || !tnr_supply_switch(store, link, copy))
		return false;
	tnr_store_use_cached(version);
	return true;
}

static bool fetch_for_user(const struct tnr_client_config *config,
			   bool insecure)
{
	tnr_scoped char *store = tnr_user_store();
	int lock = -1;
	bool done;

	if (!store || strpbrk(store, ":;"))
		tnr_log("there is no cache to use: set XDG_CACHE_HOME to a path without ':' or ';'");
	else
		lock = tnr_store_lock(store);
	if (lock < 0)
		return false;
	done = fetch_unless_done(config, store, insecure);
	close(lock);
	return done;
}

bool tnr_supply_for_run(const struct tnr_client_config *config, bool insecure)
{
	struct tnr_server server;

	return !tnr_server_connect(&server, config) &&
	       tnr_supply_from(&server, config, insecure);
}

bool tnr_supply_from(struct tnr_server *server,
		     const struct tnr_client_config *config, bool insecure)
{
	const enum need need = find_need(server);
	const bool trusted = tnr_supply_is_trusted(server, config, insecure);

	tnr_sysfs_use(&server->machine);
	/* It would not wait for the lock, and might have many such guests. */
	tnr_server_close(server);

	if (need && !trusted)
		tnr_log("the GPU host's libraries are missing here, and are not fetched without a key: give one, or --insecure if you trust the network");
	if (!need || !trusted || fetch_for_user(config, insecure))
		return true;
	/* Without its library, a framework would quietly use the CPU. */
	return need == NEEDS_ONLY_SMI;
}
