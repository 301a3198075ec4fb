// SPDX-License-Identifier: MIT
/*
 * Installs the GPU host's own copy of NVIDIA's libraries. Outside the store it
 * touches one path and those of icd.c, nccl.c and smi.c, which no package owns.
 */
#include "cli/groups.h"
#include "cli/icd.h"
#include "cli/nccl.h"
#include "cli/options.h"
#include "cli/smi.h"
#include "cli/supply.h"
#include "cli/sysfs.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

/* The loader takes the first of several libraries with one name. */
#define LOADER_CONFIG "/etc/ld.so.conf.d/00-tnr-vgpu.conf"
#define LOADER_LINE TNR_SYSTEM_COPY "/lib\n"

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
	    !tnr_execute("ldconfig", "-X") || !tnr_smi_show() ||
	    !tnr_icd_update_system(TNR_SYSTEM_COPY))
		return false;
	warn_if_shadowed(TNR_DRIVER_FILE_SMI, version);
	warn_if_shadowed(TNR_DRIVER_FILE_NVML, version);
	warn_if_shadowed(TNR_DRIVER_FILE_CUDA, version);
	return true;
}

static bool hide_from_system(void)
{
	if (!tnr_icd_update_system(NULL) || !tnr_nccl_update_system(NULL) ||
	    !tnr_smi_hide())
		return false;
	if (unlink(LOADER_CONFIG))
		return errno == ENOENT || tnr_cannot("remove", LOADER_CONFIG);
	return tnr_execute("ldconfig", "-X");
}

static bool install(const struct tnr_options *options, const char *store,
		    bool system, const struct tnr_group_wish *wish)
{
	static struct tnr_client_config config;
	tnr_scoped char *version = NULL;
	tnr_scoped char *copy = NULL;
	tnr_scoped char *link = NULL;
	struct tnr_server server;
	unsigned int groups;
	bool described;

	/* The lock lasts until this process ends. */
	if (tnr_options_resolve(options, &config) ||
	    tnr_store_lock(store) < 0 || tnr_server_connect(&server, &config))
		return false;
	groups = wish->added | (wish->alone ? 0 : tnr_groups_load(store));
	version = tnr_format("%s", server.machine.driver_version);
	if (tnr_supply_is_trusted(&server, &config,
				  options->given[TNR_OPTION_INSECURE]))
		copy = tnr_supply_fetch(&server, store, groups, stdout);
	else
		tnr_log("without a key, anyone on the way to %s could send code to run here; give --key-file, or --insecure if you trust the network",
			config.server);
	described = !copy || !system ||
		    tnr_sysfs_update_system(&server.machine);
	/* It would not wait for a slow disk, or for ldconfig. */
	tnr_server_close(&server);

	link = system ? tnr_format(TNR_SYSTEM_COPY) :
			tnr_format("%s/%s", store, version);
	if (!copy || !tnr_supply_switch(store, link, copy) ||
	    !tnr_groups_save(store, groups) ||
	    (system && !show_to_system(version)))
		return false;
	printf("Installed the libraries of driver %s in %s%s.\n", version, link,
	       system ? "" : ", for 'tnr-vgpu run'");
	return described;
}

static bool uninstall(char *store, bool system)
{
	if (!tnr_exists(store)) {
		printf("There are no libraries in %s.\n", store);
		return !system || hide_from_system();
	}
	if (tnr_store_lock(store) < 0 || (system && !hide_from_system()) ||
	    !tnr_store_remove(store))
		return false;
	printf("Removed %s.\n", store);
	/* It stays if the preload library lives there too. */
	rmdir(dirname(store));
	return true;
}

static int libs(int argc, char **argv)
{
	tnr_scoped char *store = NULL;
	struct tnr_options options;
	struct tnr_group_wish wish = { 0 };
	const char *action;
	bool system;

	tnr_options_parse(&options, &tnr_libs_command, argc, argv, 1);
	action = options.arguments[0] ?: "";
	if (options.given[TNR_OPTION_WITH] &&
	    !tnr_groups_parse(options.given[TNR_OPTION_WITH], &wish))
		return tnr_command_misused(&tnr_libs_command);
	system = !geteuid() && !options.given[TNR_OPTION_USER];
	store = system ? tnr_format(TNR_SYSTEM_STORE) : tnr_user_store();
	if (!store) {
		tnr_log("there is no cache to use: set HOME or XDG_CACHE_HOME");
		return EXIT_FAILURE;
	}

	/* The system's libraries are those of the host that it is attached to. */
	if (system && !options.given[TNR_OPTION_CONFIG] &&
	    tnr_options_use_login(&options) && tnr_exists(TNR_CLIENT_CONFIG))
		options.given[TNR_OPTION_CONFIG] = TNR_CLIENT_CONFIG;

	umask(022);
	if (!strcmp(action, "install"))
		return !install(&options, store, system, &wish);
	if (!strcmp(action, "remove") && !options.given[TNR_OPTION_WITH])
		return !uninstall(store, system);
	tnr_log("say 'libs install', which alone takes --with, or 'libs remove'");
	return tnr_command_misused(&tnr_libs_command);
}

const struct tnr_command tnr_libs_command = {
	.name = "libs",
	.arguments = "install|remove [OPTION...]",
	.summary = "Copy NVIDIA's libraries and nvidia-smi from the GPU host",
	.options = TNR_TAKES_SETTINGS | TNR_TAKES(USER) | TNR_TAKES(WITH) |
		   TNR_TAKES(INSECURE),
	.details =
		"They must match the GPU host's driver; 'run' and 'follow' see to that.\n"
		"Root's go to " TNR_SYSTEM_STORE
		", and every program finds them\n"
		"through " LOADER_CONFIG " and " TNR_SMI_LINK ".\n"
		"A user's go to ~/.cache/tnr-vgpu/driver, where 'tnr-vgpu run' finds them.\n"
		"CUDA, NVML and video always come. The groups of --with are added to those of\n"
		"earlier installs, unless 'none' is among them.\n",
	.run = libs,
};
