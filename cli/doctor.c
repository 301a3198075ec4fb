// SPDX-License-Identifier: MIT
#include "cli/forwarder.h"
#include "cli/gpus.h"
#include "cli/options.h"
#include "cli/server.h"
#include "cli/store.h"
#include "cli/system.h"
#include "lib/abi/abi.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Inside one zone of a cloud, a link does better than both. */
#define SLOW_ROUND_TRIP TNR_MS
#define MEGABYTE 1000000
#define SLOW_BANDWIDTH (200 * MEGABYTE)

enum verdict {
	OK,
	WARNING,
	FAILURE
};

static bool failed;

__attribute__((format(printf, 4, 5))) static void say(enum verdict verdict,
						      const char *subject,
						      const char *fix,
						      const char *format, ...)
{
	static const char *const words[] = { "ok", "warn", "FAIL" };
	va_list arguments;

	printf("%-6s%-12s", words[verdict], subject);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	if (verdict != OK)
		printf("%18sfix: %s\n", "", fix);
	/* Keeps its place among the reasons that go to standard error. */
	fflush(stdout);
	failed |= verdict == FAILURE;
}

static void check_module(void)
{
	if (tnr_exists(TNR_MODULE_FOLDER))
		say(OK, "module", NULL, "loaded");
	else
		say(FAILURE, "module", tnr_module_advice(), "not loaded");
}

static bool check_node(const char *path)
{
	tnr_scoped char *device = NULL;
	struct stat status;

	if (stat(path, &status)) {
		say(FAILURE, "nodes",
		    "mount devtmpfs on /dev; give a container the spec of 'tnr-vgpu cdi'",
		    "%s is missing", path);
		return false;
	}
	device = tnr_format("/sys/dev/char/%u:%u/../../tnr_vgpu/%s",
			    major(status.st_rdev), minor(status.st_rdev),
			    strrchr(path, '/') + 1);
	if (!S_ISCHR(status.st_mode) || !tnr_exists(device)) {
		say(FAILURE, "nodes",
		    "remove it, and run 'sudo systemctl restart " TNR_FORWARDER_UNIT
		    "'",
		    "%s is not the module's", path);
		return false;
	}
	if (access(path, R_OK | W_OK)) {
		say(FAILURE, "nodes",
		    "join its group, or change the udev rule that sets its mode",
		    "this user may not open %s", path);
		return false;
	}
	return true;
}

static void check_nodes(const struct tnr_machine *machine)
{
	bool good = check_node("/dev/nvidiactl");
	struct tnr_gpu gpus[TNR_MAX_GPUS];

	good &= check_node("/dev/nvidia-uvm");
	tnr_gpus_describe(machine, gpus);
	for (unsigned int i = 0; i < machine->gpu_count; i++)
		good &= check_node(gpus[i].node);
	if (good)
		say(OK, "nodes", NULL, "%u GPU%s", machine->gpu_count,
		    machine->gpu_count == 1 ? "" : "s");
}

static void check_forwarder(const struct tnr_forwarder *forwarder, int error)
{
	if (error == -ENOENT) {
		say(FAILURE, "forwarder",
		    "run 'sudo tnr-vgpu attach HOST'; if you have, see 'journalctl -u " TNR_FORWARDER_UNIT
		    "'",
		    "not running");
	} else if (error) {
		say(FAILURE, "forwarder",
		    "run 'sudo systemctl restart " TNR_FORWARDER_UNIT "'",
		    "no usable answer");
	} else if (forwarder->report->error) {
		say(FAILURE, "forwarder",
		    "mend what fails below, and it attaches by itself; or see 'journalctl -u " TNR_FORWARDER_UNIT
		    "'",
		    "waiting: %s", tnr_forwarder_problem(forwarder));
	} else {
		say(OK, "forwarder", NULL, "attached");
		check_nodes(&forwarder->machine);
	}
}

static void check_driver(const char *version)
{
	if (tnr_abi_find(version))
		say(OK, "driver", NULL, "%s", version);
	else
		say(FAILURE, "driver",
		    "upgrade this client, or give the GPU host a driver of such a branch",
		    "%s is not of a branch among %s", version,
		    tnr_abi_branches());
}

static void check_file(enum tnr_driver_file_id id, const char *subject,
		       const char *version, bool server_lacks_it)
{
	tnr_scoped char *ours = tnr_store_path(TNR_SYSTEM_COPY, id, version);
	tnr_scoped char *path = tnr_driver_file_in_use(id);
	const char *fix =
		"run 'sudo tnr-vgpu libs install'; for 'tnr-vgpu run' alone, without sudo";

	if (tnr_driver_file_matches(id, ours, version))
		fix = "take other copies out of PATH and LD_LIBRARY_PATH, and run 'sudo tnr-vgpu libs install'";
	else if (server_lacks_it)
		fix = "the GPU host has none either: install it there, and run 'sudo tnr-vgpu libs install'";

	if (!path)
		say(server_lacks_it ? WARNING : FAILURE, subject, fix,
		    "not found");
	else if (!tnr_driver_file_matches(id, path, version))
		say(FAILURE, subject, fix, "%s is not of driver %s", path,
		    version);
	else
		say(OK, subject, NULL, "%s", path);
}

/* Without @server, nothing is known of what that could supply. */
static void check_files(struct tnr_server *server, const char *version)
{
	static const char *const subjects[] = {
		[TNR_DRIVER_FILE_SMI] = "nvidia-smi",
		[TNR_DRIVER_FILE_NVML] = "NVML",
		[TNR_DRIVER_FILE_CUDA] = "libcuda",
	};
	uint64_t sizes[TNR_DRIVER_FILE_COUNT];
	bool listed = server && !tnr_server_list(server, sizes);

	for (size_t id = 0; id < ARRAY_SIZE(subjects); id++)
		check_file(id, subjects[id], version, listed && !sizes[id]);
}

static void check_speed(struct tnr_server *server)
{
	uint64_t time = tnr_server_round_trip(server);
	uint64_t up = time ? tnr_server_bandwidth(server, true) : 0;
	uint64_t down = up ? tnr_server_bandwidth(server, false) : 0;

	if (!down) {
		say(FAILURE, "link",
		    "see tnr-gpud's log, and check that the path carries packets of full size",
		    "broke while it was measured");
		return;
	}
	say(time > SLOW_ROUND_TRIP ? WARNING : OK, "round trip",
	    "each wait for the GPU costs this: put both machines in one zone or placement group",
	    "%llu us", time / TNR_US);
	say(tnr_min(up, down) < SLOW_BANDWIDTH ? WARNING : OK, "bandwidth",
	    "no copy to or from the GPU is faster than this: use a faster network",
	    "%lu MB/s to the GPU host, %lu MB/s from it", up / MEGABYTE,
	    down / MEGABYTE);
}

static bool check_reach(struct tnr_server *server,
			const struct tnr_client_config *config)
{
	int error = tnr_server_connect(server, config);

	if (error == -EACCES)
		say(FAILURE, "key",
		    "use a key that tnr-gpud's configuration lists, in a file that only its owner can read",
		    "%s", config->key_file ? "not accepted" : "one is needed");
	else if (error)
		say(FAILURE, "server",
		    "check that tnr-gpud runs there, listens on that address, and that no firewall blocks its port",
		    "%s cannot be used", config->server);
	if (error)
		return false;

	say(OK, "server", NULL, "%s", config->server);
	if (config->key_file)
		say(OK, "key", NULL, "accepted");
	else
		say(tnr_server_is_local(server) ? OK : WARNING, "key",
		    "make one with 'tnr-vgpu keygen', list it in tnr-gpud's configuration, and give --key-file",
		    "none, so the link is plain TCP");
	return true;
}

static void check_server(const struct tnr_client_config *config,
			 const struct tnr_machine *attached, bool for_run)
{
	struct tnr_server server;

	if (*attached->driver_version && config->key_file &&
	    access(config->key_file, R_OK) && errno == EACCES) {
		say(WARNING, "server", "run this with sudo",
		    "not examined, since this user cannot read the key");
		check_files(NULL, attached->driver_version);
	} else if (check_reach(&server, config)) {
		if (for_run)
			tnr_store_use_cached(server.machine.driver_version);
		check_driver(server.machine.driver_version);
		check_files(&server, server.machine.driver_version);
		check_speed(&server);
		tnr_server_close(&server);
	}
}

static int doctor(int argc, char **argv)
{
	static struct tnr_forwarder forwarder;
	static struct tnr_client_config config;
	struct tnr_options options;
	bool for_run;

	tnr_options_parse(&options, &tnr_doctor_command, argc, argv, 0);
	if (tnr_options_resolve(&options, &config)) {
		say(FAILURE, "settings", "correct what the line above names",
		    "not valid");
		return EXIT_FAILURE;
	}
	for_run = options.given[TNR_OPTION_SERVER];
	if (!for_run) {
		check_module();
		check_forwarder(&forwarder, tnr_forwarder_ask(&forwarder));
	}

	if (forwarder.report && !tnr_options_name_server(&options))
		check_server(&forwarder.config, &forwarder.machine, false);
	else if (config.server)
		check_server(&config, &forwarder.machine, for_run);
	else
		say(FAILURE, "server",
		    "run 'sudo tnr-vgpu attach HOST', or give --server",
		    "none is named");
	return failed;
}

const struct tnr_command tnr_doctor_command = {
	.name = "doctor",
	.arguments = "[OPTION...]",
	.summary = "Check all that a GPU program needs, and say how to fix it",
	.options = TNR_TAKES_SETTINGS,
	.details =
		"It checks the module, the forwarder, the nodes, the server, the key, the driver\n"
		"and the libraries, and measures the link. With --server it checks only what\n"
		"'tnr-vgpu run' needs. The exit status is 1 if a check fails.\n",
	.run = doctor,
};
