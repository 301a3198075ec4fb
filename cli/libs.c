// SPDX-License-Identifier: MIT
/*
 * Installs the GPU host's own copy of NVIDIA's libraries. Outside the store it
 * touches two paths, which no package owns.
 */
#include "cli/download.h"
#include "cli/options.h"
#include "cli/store.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

/* The loader takes the first of several libraries with one name. */
#define LOADER_CONFIG "/etc/ld.so.conf.d/00-tnr-vgpu.conf"
#define LOADER_LINE TNR_SYSTEM_COPY "/lib\n"
#define SMI_FOLDER "/usr/local/bin"
#define SMI_LINK SMI_FOLDER "/nvidia-smi"
#define SMI_TARGET TNR_SYSTEM_COPY "/bin/nvidia-smi"

static bool smi_link_is_ours(void)
{
	char target[sizeof(SMI_TARGET) + 1] = "";

	return readlink(SMI_LINK, target, sizeof(target) - 1) > 0 &&
	       !strcmp(target, SMI_TARGET);
}

static bool link_smi(void)
{
	if (!tnr_exists(SMI_TARGET) || smi_link_is_ours())
		return true;
	if (!tnr_make_folders(SMI_FOLDER))
		return false;
	if (!symlink(SMI_TARGET, SMI_LINK))
		return true;
	if (errno != EEXIST)
		return tnr_cannot("link", SMI_LINK);
	tnr_log(SMI_LINK
		" is not ours, and stays; the server's is " SMI_TARGET);
	return true;
}

static void warn_if_shadowed(enum tnr_driver_file_id id, const char *version)
{
	tnr_scoped char *ours = tnr_store_path(TNR_SYSTEM_COPY, id, version);
	tnr_scoped char *used = tnr_driver_file_in_use(id);

	if (used && tnr_exists(ours) &&
	    !tnr_driver_file_matches(id, used, version))
		tnr_log("%s is of another driver, and is found first: remove it, or take its folder out of %s",
			used,
			tnr_driver_files[id].program ? "PATH" :
						       "LD_LIBRARY_PATH");
}

static bool show_to_system(const char *version)
{
	if (!tnr_replace_file(LOADER_CONFIG, LOADER_LINE, strlen(LOADER_LINE),
			      0644) ||
	    !tnr_execute("ldconfig", "-X") || !link_smi())
		return false;
	warn_if_shadowed(TNR_DRIVER_FILE_SMI, version);
	warn_if_shadowed(TNR_DRIVER_FILE_NVML, version);
	warn_if_shadowed(TNR_DRIVER_FILE_CUDA, version);
	return true;
}

static bool hide_from_system(void)
{
	if (smi_link_is_ours() && unlink(SMI_LINK))
		return tnr_cannot("remove", SMI_LINK);
	if (unlink(LOADER_CONFIG))
		return errno == ENOENT || tnr_cannot("remove", LOADER_CONFIG);
	return tnr_execute("ldconfig", "-X");
}

static bool is_trusted(const struct tnr_server *server,
		       const struct tnr_client_config *config,
		       const struct tnr_options *options)
{
	if (config->key_file || tnr_server_is_local(server) ||
	    options->given[TNR_OPTION_INSECURE])
		return true;
	tnr_log("without a key, anyone on the way to %s could send code to run here; give --key-file, or --insecure if you trust the network",
		config->server);
	return false;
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

/* Locks @store, and returns the new copy in it, or NULL. */
static char *fetch_copy(struct tnr_server *server, const char *store)
{
	uint64_t sizes[TNR_DRIVER_FILE_COUNT];
	char *copy;

	if (!list_files(server, sizes) || !tnr_store_lock(store) ||
	    !tnr_store_sweep(store, false))
		return NULL;
	copy = tnr_store_new_copy(store, server->machine.driver_version);
	if (copy && tnr_download(server, sizes, copy))
		return copy;
	tnr_store_sweep(store, false);
	free(copy);
	return NULL;
}

static bool switch_to(const char *copy, const char *store, const char *version,
		      bool system)
{
	tnr_scoped char *link = system ? tnr_format(TNR_SYSTEM_COPY) :
					 tnr_format("%s/%s", store, version);
	bool done = tnr_flush_to_disk(copy) &&
		    tnr_replace_link(link, strrchr(copy, '/') + 1) &&
		    (!system || show_to_system(version));

	if (!tnr_store_sweep(store, false) || !done)
		return false;
	printf("Installed the libraries of driver %s in %s%s.\n", version, link,
	       system ? "" : ", for 'tnr-vgpu run'");
	return true;
}

static bool install(const struct tnr_options *options, const char *store,
		    bool system)
{
	static struct tnr_client_config config;
	tnr_scoped char *version = NULL;
	tnr_scoped char *copy = NULL;
	struct tnr_server server;

	if (tnr_options_resolve(options, &config) ||
	    tnr_server_connect(&server, &config))
		return false;
	version = tnr_format("%s", server.machine.driver_version);
	if (is_trusted(&server, &config, options))
		copy = fetch_copy(&server, store);
	/* It would not wait for a slow disk, or for ldconfig. */
	tnr_server_close(&server);
	return copy && switch_to(copy, store, version, system);
}

static bool uninstall(char *store, bool system)
{
	if (!tnr_exists(store)) {
		printf("There are no libraries in %s.\n", store);
		return !system || hide_from_system();
	}
	if (!tnr_store_lock(store) || (system && !hide_from_system()) ||
	    !tnr_store_sweep(store, true))
		return false;
	if (rmdir(store))
		return tnr_cannot("remove", store);
	printf("Removed %s.\n", store);
	/* It stays if the preload library lives there too. */
	rmdir(dirname(store));
	return true;
}

static int libs(int argc, char **argv)
{
	tnr_scoped char *store = NULL;
	struct tnr_options options;
	const char *action;
	bool system;

	tnr_options_parse(&options, &tnr_libs_command, argc, argv, 1);
	action = options.arguments[0] ?: "";
	system = !geteuid() && !options.given[TNR_OPTION_USER];
	store = system ? tnr_format(TNR_SYSTEM_STORE) : tnr_user_store();
	if (!store) {
		tnr_log("there is no cache to use: set HOME or XDG_CACHE_HOME");
		return EXIT_FAILURE;
	}

	umask(022);
	if (!strcmp(action, "install"))
		return !install(&options, store, system);
	if (!strcmp(action, "remove"))
		return !uninstall(store, system);
	tnr_log("say 'libs install' or 'libs remove'");
	return tnr_command_misused(&tnr_libs_command);
}

const struct tnr_command tnr_libs_command = {
	.name = "libs",
	.arguments = "install|remove [OPTION...]",
	.summary = "Copy NVIDIA's libraries and nvidia-smi from the GPU host",
	.options = TNR_TAKES_SETTINGS | TNR_TAKES(USER) | TNR_TAKES(INSECURE),
	.details =
		"They must match the GPU host's driver, so install again when that changes.\n"
		"Root's go to " TNR_SYSTEM_STORE
		", and every program finds them\n"
		"through " LOADER_CONFIG " and " SMI_LINK ".\n"
		"A user's go to ~/.cache/tnr-vgpu/driver, where 'tnr-vgpu run' finds them.\n",
	.run = libs,
};
