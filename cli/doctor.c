// SPDX-License-Identifier: MIT
#include "cli/forwarder.h"
#include "cli/launch.h"
#include "cli/store.h"
#include "cli/supply.h"
#include "cli/system.h"
#include "lib/abi/gpus.h"
#include "lib/abi/abi.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

/* Inside one zone of a cloud, a link does better than both. */
#define SLOW_ROUND_TRIP TNR_MS
#define MEGABYTE 1000000
#define SLOW_BANDWIDTH (200 * MEGABYTE)

#define ENOUGH_FILES 256
#define ENOUGH_FILE_SIZE (16ULL << 30)
#define GPU_NAME_CHARACTERS "/-0123456789abcdefinvGPU"

enum verdict {
	OK,
	WARNING,
	FAILURE
};

/* Whether this is about "tnr-vgpu run", and not the module. */
static bool for_run;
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
		    "remove it, and, as root, run 'systemctl restart " TNR_FORWARDER_UNIT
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
		    "as root, run 'tnr-vgpu attach HOST'; if you have, see 'journalctl -u " TNR_FORWARDER_UNIT
		    "'",
		    "not running");
	} else if (error) {
		say(FAILURE, "forwarder",
		    "as root, run 'systemctl restart " TNR_FORWARDER_UNIT "'",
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

static const char *fix_for_file(enum tnr_driver_file_id id, const char *version,
				bool server_lacks_it)
{
	tnr_scoped char *ours = tnr_store_path(TNR_SYSTEM_COPY, id, version);

	if (for_run && server_lacks_it)
		return "the GPU host has none either: install it there";
	if (for_run)
		return "log in or give --key-file, and 'run' fetches it; or give that --insecure if you trust the network";
	if (tnr_driver_file_matches(id, ours, version))
		return "take other copies out of PATH and LD_LIBRARY_PATH, and, as root, run 'tnr-vgpu libs install'";
	if (server_lacks_it)
		return "the GPU host has none either: install it there, and, as root here, run 'tnr-vgpu libs install'";
	return "as root, run 'tnr-vgpu libs install'";
}

static void check_file(enum tnr_driver_file_id id, const char *subject,
		       const char *version, bool server_lacks_it,
		       bool gets_fetched)
{
	tnr_scoped char *path = tnr_driver_file_in_use(id);
	const char *fix = fix_for_file(id, version, server_lacks_it);

	if (path && tnr_driver_file_matches(id, path, version))
		say(OK, subject, NULL, "%s", path);
	else if (gets_fetched && !server_lacks_it)
		say(OK, subject, NULL, "'run' will fetch it");
	else if (path)
		say(FAILURE, subject, fix, "%s is not of driver %s", path,
		    version);
	else
		say(server_lacks_it ? WARNING : FAILURE, subject, fix,
		    "not found");
}

/* Without @server, nothing is known of what that could supply. */
static void check_files(struct tnr_server *server, const char *version,
			bool gets_fetched)
{
	static const char *const subjects[] = {
		[TNR_DRIVER_FILE_SMI] = "nvidia-smi",
		[TNR_DRIVER_FILE_NVML] = "NVML",
		[TNR_DRIVER_FILE_CUDA] = "libcuda",
	};
	uint64_t sizes[TNR_DRIVER_FILE_COUNT];
	bool listed = server && !tnr_server_list(server, sizes);

	for (size_t id = 0; id < ARRAY_SIZE(subjects); id++)
		check_file(id, subjects[id], version, listed && !sizes[id],
			   gets_fetched);
}

static void check_gpus(const struct tnr_machine *machine)
{
	static const char fix[] =
		"on the GPU host, correct this client's gpus in gpud.conf";

	for (unsigned int i = 0; i < machine->text_count; i++) {
		tnr_scoped char *names =
			tnr_format("%s", machine->texts[i].data);
		char *rest = names, *name;

		if (strcmp(machine->texts[i].path, TNR_MISSING_GPUS_TEXT) != 0)
			continue;
		while ((name = strsep(&rest, "\n")) && *name)
			say(FAILURE, "GPUs", fix, "the GPU host has no %.*s",
			    (int)strspn(name, GPU_NAME_CHARACTERS), name);
	}
	say(machine->gpu_count ? OK : FAILURE, "GPUs", fix,
	    "%u for this client", machine->gpu_count);
}

static void check_limit(int resource, const char *subject, rlim_t enough,
			const char *unit)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit) && limit.rlim_cur < enough)
		say(WARNING, subject,
		    "raise it, or GPU programs may run out of what they call memory",
		    "only %lu %s", limit.rlim_cur, unit);
}

/* Takes the steps of "run" but for the fetch, and opens the driver's node. */
static void check_run(const struct tnr_client_config *config)
{
	char *program[] = { "/bin/sh", "-c", "exec </dev/nvidiactl", NULL };
	pid_t child = fork();
	int status;

	if (!child)
		_exit(tnr_launch(config, program));
	if (child > 0 && waitpid(child, &status, 0) == child && !status)
		say(OK, "run", NULL, "a program reaches the driver");
	else
		say(FAILURE, "run",
		    "mend what the lines above name; 'run' needs Linux 5.10 or later",
		    "a program does not reach the driver");
	check_limit(RLIMIT_NOFILE, "ulimit -n", ENOUGH_FILES, "open files");
	check_limit(RLIMIT_FSIZE, "ulimit -f", ENOUGH_FILE_SIZE,
		    "bytes for a file, or for a piece of pinned memory");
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
		    "log in with a new invitation, or use a key that tnr-gpud lists, in a file that other users cannot read",
		    "%s", config->key_file ? "not accepted" : "one is needed");
	else if (error)
		say(FAILURE, "server",
		    "check that tnr-gpud runs there, listens on that address, and that no firewall blocks its port",
		    "%s cannot be used", config->server);
	if (error)
		return false;

	say(OK, "server", NULL, "%s", server->address);
	if (config->key_file)
		say(OK, "key", NULL, "accepted");
	else
		say(tnr_server_is_local(server) ? OK : WARNING, "key",
		    "make one with 'tnr-vgpu keygen', list it in tnr-gpud's configuration, and give --key-file",
		    "none, so the link is plain TCP");
	return true;
}

static void check_server(const struct tnr_client_config *config,
			 const struct tnr_machine *attached)
{
	struct tnr_server server;

	if (*attached->driver_version && config->key_file &&
	    access(config->key_file, R_OK) && errno == EACCES) {
		say(WARNING, "server", "have root run this too",
		    "not examined, since this user cannot read the key");
		check_gpus(attached);
		check_files(NULL, attached->driver_version, false);
	} else if (check_reach(&server, config)) {
		if (for_run)
			tnr_store_use_cached(server.machine.driver_version);
		check_gpus(&server.machine);
		check_driver(server.machine.driver_version);
		check_files(&server, server.machine.driver_version,
			    for_run && tnr_supply_is_trusted(&server, config,
							     false));
		check_speed(&server);
		tnr_server_close(&server);
		if (for_run)
			check_run(&(struct tnr_client_config){
				.server = server.address,
				.key_file = config->key_file });
	}
}

/* A user who has logged in, or has no module and cannot load it, uses "run". */
static bool is_for_run(const struct tnr_options *options)
{
	bool has_module = tnr_exists(TNR_MODULE_FOLDER);
	bool logged_in = tnr_options_use_login(options);

	return options->given[TNR_OPTION_SERVER] ||
	       (geteuid() ? logged_in || !has_module :
			    logged_in && !has_module);
}

static int doctor(int argc, char **argv)
{
	static struct tnr_forwarder forwarder;
	static struct tnr_client_config config;
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_doctor_command, argc, argv, 0);
	if (tnr_options_resolve(&options, &config)) {
		say(FAILURE, "settings", "correct what the line above names",
		    "not valid");
		return EXIT_FAILURE;
	}
	for_run = is_for_run(&options);
	if (!for_run) {
		check_module();
		check_forwarder(&forwarder, tnr_forwarder_ask(&forwarder));
	}

	if (forwarder.report && !tnr_options_name_server(&options))
		check_server(&forwarder.config, &forwarder.machine);
	else if (config.server)
		check_server(&config, &forwarder.machine);
	else
		say(FAILURE, "server",
		    for_run ?
			    TNR_NAME_A_SERVER :
			    "as root, run 'tnr-vgpu attach HOST'; or " TNR_NAME_A_SERVER,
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
		"and the libraries, and measures the link. With --server, after a login, or for\n"
		"a user without the module, it checks what 'tnr-vgpu run' needs instead. The exit\n"
		"status is 1 if a check fails.\n",
	.run = doctor,
};
