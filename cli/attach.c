// SPDX-License-Identifier: MIT
/* attach and detach: the settings, the module and the forwarder's service. */
#include "cli/forwarder.h"
#include "cli/move/machine.h"
#include "cli/options.h"
#include "cli/server.h"
#include "cli/system.h"
#include "lib/abi/abi.h"
#include "lib/abi/driver_files.h"
#include "lib/link/key.h"
#include "lib/base/log.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_COPY TNR_CONFIG_FOLDER "/client.key"
#define ATTACH_TIME (30 * TNR_SECOND)
#define POLL_PERIOD_US 100000

#define SEE_LOG "'journalctl -u " TNR_FORWARDER_UNIT "' says why"

/* As sd_booted(3) does. */
static bool has_systemd(void)
{
	return tnr_exists("/run/systemd/system");
}

static bool server_is_usable(const struct tnr_client_config *config)
{
	struct tnr_server server;
	bool known;

	if (tnr_server_connect(&server, config))
		return false;
	known = tnr_abi_find(server.machine.driver_version);
	if (!known)
		tnr_log("the GPU host's driver is %s, and this client knows branches %s; upgrade the client",
			server.machine.driver_version, tnr_abi_branches());
	tnr_server_close(&server);
	return known;
}

static bool load_module(void)
{
	if (tnr_exists(TNR_MODULE_FOLDER) ||
	    tnr_execute("modprobe", "tnr_vgpu"))
		return true;
	tnr_log("cannot load the module: %s", tnr_module_advice());
	return false;
}

static bool may_interrupt(const struct tnr_forwarder *forwarder,
			  const struct tnr_options *options)
{
	uint32_t count = forwarder->report ? forwarder->report->process_count :
					     0;

	if (!count || options->given[TNR_OPTION_FORCE])
		return true;
	tnr_log("%u process%s would lose the GPU; 'tnr-vgpu status' lists them, and --force goes ahead",
		count, count == 1 ? "" : "es");
	return false;
}

static bool copy_has_key_of(const char *path)
{
	struct tnr_key copy, key;
	bool same = !tnr_key_read(&copy, KEY_COPY) &&
		    !tnr_key_read(&key, path) && tnr_key_equal(&copy, &key);

	tnr_key_wipe(&copy);
	tnr_key_wipe(&key);
	return same;
}

static void use_key_copy(struct tnr_client_config *config)
{
	free(config->key_file);
	config->key_file = tnr_format(KEY_COPY);
}

/* The service sees no home folder, and the original may be a temporary file. */
static bool copy_key(struct tnr_client_config *config)
{
	struct tnr_key key;
	bool copied;

	if (tnr_key_load(&key, config->key_file))
		return false;
	copied = tnr_replace_key_file(KEY_COPY, &key);
	tnr_key_wipe(&key);
	use_key_copy(config);
	return copied;
}

/* Returns NULL if no file can hold the settings. */
static char *print_config(const struct tnr_client_config *config)
{
	char *text;
	size_t size;
	bool exact;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	fputs("# 'tnr-vgpu attach' keeps the settings here, but not comments.\n",
	      out);
	exact = tnr_config_print(tnr_client_sections, config, out);
	fclose(out);
	if (exact)
		return text;
	free(text);
	return NULL;
}

/* A file that says the same already stays as it is, with its comments. */
static bool save(struct tnr_client_config *config, const char *before,
		 bool new_key)
{
	struct tnr_client_config saved = *config;
	tnr_scoped char *after = NULL;

	if (new_key)
		saved.key_file = KEY_COPY;
	after = print_config(&saved);
	if (!after || (new_key && !copy_key(config)))
		return false;
	return (before && !strcmp(before, after)) ||
	       tnr_replace_file(TNR_CLIENT_CONFIG, after, strlen(after), 0644);
}

static bool is_attached_to(const struct tnr_forwarder *forwarder,
			   const struct tnr_client_config *config)
{
	return forwarder->report && !forwarder->report->error &&
	       forwarder->report->gpus == config->gpus &&
	       (config->gpus ||
		!strcmp(forwarder->config.server, config->server)) &&
	       !strcmp(forwarder->config.key_file ?: "",
		       config->key_file ?: "");
}

static bool wait_for_gpus(struct tnr_forwarder *forwarder,
			  const struct tnr_client_config *config)
{
	uint64_t deadline = tnr_now() + ATTACH_TIME;

	do {
		tnr_forwarder_forget(forwarder);
		if (!tnr_forwarder_ask(forwarder) &&
		    is_attached_to(forwarder, config))
			return true;
		usleep(POLL_PERIOD_US);
	} while (tnr_now() < deadline);

	if (!forwarder->report)
		tnr_log("the forwarder does not run; " SEE_LOG);
	else if (forwarder->report->error)
		tnr_log("the forwarder shows no GPU: %s; " SEE_LOG,
			tnr_forwarder_problem(forwarder));
	else
		tnr_log("the forwarder does not follow " TNR_CLIENT_CONFIG
			", and is attached to %s: see 'systemctl cat " TNR_FORWARDER_UNIT
			"'",
			forwarder->config.server);
	return false;
}

static bool enable_service(void)
{
	if (tnr_execute("systemctl", "--quiet", "enable", TNR_FORWARDER_UNIT))
		return true;
	tnr_log("the settings are saved, but " TNR_FORWARDER_UNIT
		" cannot be enabled: have this machine run 'modprobe tnr_vgpu' and tnr-forwarder at boot");
	return false;
}

static bool start_service(void)
{
	if (!has_systemd()) {
		tnr_log("the settings are saved, but systemd is not running here: start tnr-forwarder as root, with 'tnr-vgpu hold' for a lease, and have this machine run 'modprobe tnr_vgpu' and that at boot");
		return false;
	}
	if (!enable_service())
		return false;
	if (tnr_execute("systemctl", "restart", TNR_FORWARDER_UNIT))
		return true;
	tnr_log("the forwarder did not start; " SEE_LOG);
	return false;
}

static void announce(const struct tnr_forwarder *forwarder)
{
	const struct tnr_machine *machine = &forwarder->machine;
	tnr_scoped char *nvml = tnr_driver_file_in_use(TNR_DRIVER_FILE_NVML);

	printf("Attached to %s: %u GPU%s, driver %s.\n",
	       forwarder->config.server, machine->gpu_count,
	       machine->gpu_count == 1 ? "" : "s", machine->driver_version);
	if (!nvml || !tnr_driver_file_matches(TNR_DRIVER_FILE_NVML, nvml,
					      machine->driver_version))
		puts("Next, 'sudo tnr-vgpu libs install' fetches that driver's libraries.");
}

static bool may_leave_behind(unsigned int count,
			     const struct tnr_options *options)
{
	if (!count || options->given[TNR_OPTION_FORCE])
		return true;
	tnr_log("%u process%s cannot move; with --force, what cannot move goes on where it is",
		count, count == 1 ? "" : "es");
	return false;
}

/* With a lease, before or after, there is no one host to move them to. */
static bool has_lease(const struct tnr_forwarder *forwarder,
		      const struct tnr_client_config *config)
{
	return config->gpus || (forwarder->report && forwarder->report->gpus);
}

static unsigned int count_immovable(const struct tnr_forwarder *forwarder,
				    const struct tnr_client_config *config)
{
	if (!has_lease(forwarder, config))
		return tnr_count_immovable(forwarder, config);
	return forwarder->report ? forwarder->report->process_count : 0;
}

static bool attach_now(struct tnr_client_config *config, const char *before,
		       bool new_key, const struct tnr_options *options)
{
	static struct tnr_forwarder forwarder;
	tnr_scoped char *after = print_config(config);
	bool restart, moves;

	tnr_forwarder_ask(&forwarder);
	moves = !has_lease(&forwarder, config);
	restart = new_key || !is_attached_to(&forwarder, config) ||
		  (!moves && strcmp(before ?: "", after ?: ""));
	if (!server_is_usable(config) ||
	    (restart &&
	     !may_leave_behind(count_immovable(&forwarder, config), options)) ||
	    !load_module() || !save(config, before, new_key))
		return false;

	if (restart && (!start_service() || !wait_for_gpus(&forwarder, config)))
		return false;
	if (!restart && has_systemd() && !enable_service())
		return false;
	announce(&forwarder);
	return !moves ||
	       may_leave_behind(tnr_move_all(&forwarder, config), options);
}

static int attach(int argc, char **argv)
{
	static struct tnr_client_config config;
	tnr_scoped char *before = NULL;
	struct tnr_client_config given;
	struct tnr_options options;
	bool new_key;

	tnr_options_parse(&options, &tnr_attach_command, argc, argv, 1);
	given = (struct tnr_client_config){
		.server = options.arguments[0],
		.key_file = options.given[TNR_OPTION_KEY_FILE],
	};
	if (tnr_needs_root("attach") ||
	    (tnr_exists(TNR_CLIENT_CONFIG) &&
	     tnr_client_config_read(&config, TNR_CLIENT_CONFIG)))
		return EXIT_FAILURE;
	before = print_config(&config);
	if (tnr_client_config_override(&config, &given, "attach") ||
	    tnr_options_resolve_lease(&options, &config) ||
	    !tnr_client_config_suits_machine(&config))
		return TNR_EXIT_USAGE;
	if (!config.server) {
		tnr_log("name the host on which tnr-gpud runs");
		return tnr_command_misused(&tnr_attach_command);
	}

	new_key = given.key_file && config.key_file;
	if (new_key && copy_has_key_of(config.key_file)) {
		use_key_copy(&config);
		new_key = false;
	}

	umask(022);
	if (!options.given[TNR_OPTION_NO_START])
		return !attach_now(&config, before, new_key, &options);
	if (!save(&config, before, new_key) || !enable_service())
		return EXIT_FAILURE;
	printf("This machine will attach to %s when it boots.\n",
	       config.server);
	return EXIT_SUCCESS;
}

static int detach(int argc, char **argv)
{
	static struct tnr_forwarder forwarder;
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_detach_command, argc, argv, 0);
	if (tnr_needs_root("detach"))
		return EXIT_FAILURE;
	tnr_forwarder_ask(&forwarder);
	if (!may_interrupt(&forwarder, &options))
		return EXIT_FAILURE;
	/* A mere stop would leave the processes their GPU. */
	if (has_systemd() && forwarder.report &&
	    forwarder.report->process_count)
		tnr_execute("systemctl", "kill", "--kill-who=main",
			    "--signal=INT", TNR_FORWARDER_UNIT);
	if (has_systemd() && !tnr_execute("systemctl", "--quiet", "disable",
					  "--now", TNR_FORWARDER_UNIT))
		return EXIT_FAILURE;

	tnr_forwarder_forget(&forwarder);
	if (tnr_forwarder_ask(&forwarder) != -ENOENT) {
		tnr_log("systemd did not start this tnr-forwarder: stop it where it was started, or send it SIGINT");
		return EXIT_FAILURE;
	}
	puts("Detached.");
	return EXIT_SUCCESS;
}

const struct tnr_command tnr_attach_command = {
	.name = "attach",
	.arguments = "[HOST[:PORT]] [--key-file FILE] [OPTION...]",
	.summary = "Give this machine the GPUs of a host, now and at each boot",
	.options = TNR_TAKES(KEY_FILE) | TNR_TAKES_LEASE | TNR_TAKES(NO_START) |
		   TNR_TAKES(FORCE),
	.details =
		"Needs root. It checks the server, loads the module, writes\n" TNR_CLIENT_CONFIG
		", copies the key to " KEY_COPY ",\n"
		"enables and starts " TNR_FORWARDER_UNIT
		", and waits for the GPUs.\n"
		"A host or a key that is left out stays as it was. Running programs move to\n"
		"a new host, as with 'tnr-vgpu move'.\n"
		"With --gpus, HOST may be a list. The machine has so many nodes at all times, and\n"
		"leases GPUs for them from its first program's start to its last one's end.\n",
	.run = attach,
};

const struct tnr_command tnr_detach_command = {
	.name = "detach",
	.arguments = "[--force]",
	.summary = "Take the GPUs away again",
	.options = TNR_TAKES(FORCE),
	.details =
		"Needs root. It stops and disables " TNR_FORWARDER_UNIT
		". The settings, the\n"
		"key and the libraries stay, so a bare 'attach' undoes it.\n",
	.run = detach,
};
