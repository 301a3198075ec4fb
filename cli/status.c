// SPDX-License-Identifier: MIT
/* The status is built as JSON, and the text made from that, so the two agree. */
#include "cli/forwarder.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/pool/fleet.h"
#include "cli/system.h"
#include "lib/abi/gpus.h"
#include "lib/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const counter_names[TNR_COUNTER_COUNT] = {
	[TNR_COUNTER_BYTES_SENT] = "bytes_sent",
	[TNR_COUNTER_BYTES_RECEIVED] = "bytes_received",
	[TNR_COUNTER_CALLS] = "calls",
	[TNR_COUNTER_FETCH_WAITS] = "fetch_waits",
	[TNR_COUNTER_FAULTS] = "faults",
	[TNR_COUNTER_SUBMITS] = "submits",
};

static void set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, json_string(text));
}

static json_t *describe_traffic(const uint64_t *counters)
{
	json_t *traffic = json_object();

	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		json_object_set_new(traffic, counter_names[i],
				    json_integer(counters[i]));
	return traffic;
}

/* NULL for a process in a container, whose pid means another one here. */
static json_t *name_of(const struct tnr_report_process *process)
{
	char path[32], name[17];
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) ||
	    namespace.st_ino != process->pid_namespace)
		return NULL;
	snprintf(path, sizeof(path), "/proc/%u/comm", process->pid);
	if (tnr_read_file(path, name, sizeof(name)) < 0)
		return NULL;
	name[strcspn(name, "\n")] = '\0';
	for (char *c = name; *c; c++)
		*c = isprint((unsigned char)*c) ? *c : '?';
	return json_string(name);
}

static json_t *describe_process(const struct tnr_report_process *process)
{
	return json_pack("{s:i, s:I, s:o?, s:b, s:o}", "pid", process->pid,
			 "pid_namespace", (json_int_t)process->pid_namespace,
			 "name", name_of(process), "waiting", process->waits,
			 "traffic", describe_traffic(process->counters));
}

static void add_machine(json_t *status, const struct tnr_machine *machine)
{
	struct tnr_gpu gpus[TNR_MAX_GPUS];

	set_text(status, "driver_version", machine->driver_version);
	tnr_gpus_describe(machine, gpus);
	for (struct tnr_gpu *gpu = gpus; gpu < gpus + machine->gpu_count; gpu++)
		json_array_append_new(json_object_get(status, "gpus"),
				      json_pack("{s:s, s:s, s:s, s:s}", "name",
						gpu->name, "uuid", gpu->uuid,
						"bus_id", gpu->bus_id, "node",
						gpu->node));
}

static void add_server(json_t *status, const struct tnr_client_config *config)
{
	set_text(status, "server", config->server);
	json_object_set_new(status, "encrypted",
			    json_boolean(config->key_file));
}

static void add_round_trip(json_t *status, struct tnr_server *server)
{
	uint64_t time = tnr_server_round_trip(server);

	if (time)
		json_object_set_new(status, "round_trip_us",
				    json_integer(time / TNR_US));
}

static bool add_forwarder(json_t *status, const struct tnr_forwarder *forwarder)
{
	const struct tnr_report *report = forwarder->report;
	const char *key_file = forwarder->config.key_file;
	struct tnr_server server;

	set_text(status, "state", report->error ? "waiting" : "attached");
	add_server(status, &forwarder->config);
	json_object_set_new(status, "traffic",
			    describe_traffic(report->counters));
	for (uint32_t i = 0; i < report->process_count; i++)
		json_array_append_new(
			json_object_get(status, "processes"),
			describe_process(&forwarder->processes[i]));
	if (report->error) {
		set_text(status, "problem", tnr_forwarder_problem(forwarder));
		return false;
	}

	add_machine(status, &forwarder->machine);
	if ((!key_file || !access(key_file, R_OK)) &&
	    !tnr_server_connect(&server, &forwarder->config)) {
		add_round_trip(status, &server);
		tnr_server_close(&server);
	}
	return true;
}

static bool is_on_this_machine(const struct tnr_fleet_session *session)
{
	char text[64], id[2 * sizeof(session->boot_id) + 1], *end = text;

	tnr_read_file("/proc/sys/kernel/random/boot_id", text, sizeof(text));
	for (const char *c = text; *c; c++)
		if (isxdigit((unsigned char)*c))
			*end++ = *c;
	*end = '\0';
	tnr_print_hex(id, session->boot_id, sizeof(session->boot_id));
	return !strcmp(text, id);
}

/* gpud knows only some of the counters. */
static json_t *describe_session(const struct tnr_fleet_session *session)
{
	const struct tnr_report_process process = {
		.pid = session->pid,
		.pid_namespace = session->pid_namespace,
		.counters = { [TNR_COUNTER_BYTES_SENT] =
				      session->bytes_received,
			      [TNR_COUNTER_BYTES_RECEIVED] =
				      session->bytes_sent,
			      [TNR_COUNTER_CALLS] = session->calls },
	};
	json_t *described = describe_process(&process);

	for (int i = TNR_COUNTER_FETCH_WAITS; i < TNR_COUNTER_COUNT; i++)
		json_object_set_new(json_object_get(described, "traffic"),
				    counter_names[i], json_null());
	if (!is_on_this_machine(session))
		json_object_set_new(described, "name", json_null());
	return described;
}

static void add_sessions(json_t *status, struct tnr_server *server)
{
	struct tnr_listing listing;

	if (!tnr_fleet_list(server, &listing)) {
		tnr_log("%s", server->why);
		return;
	}
	for (uint32_t i = 0; i < listing.head.session_count; i++)
		json_array_append_new(json_object_get(status, "processes"),
				      describe_session(&listing.sessions[i]));
	tnr_listing_free(&listing);
}

static bool add_named_server(json_t *status, const struct tnr_options *options)
{
	static struct tnr_client_config config;
	struct tnr_server server;

	if (tnr_options_resolve(options, &config))
		exit(EXIT_FAILURE);
	if (!config.server)
		return false;
	add_server(status, &config);
	set_text(status, "state", "unreachable");
	if (tnr_server_connect(&server, &config))
		return false;

	set_text(status, "state", "reachable");
	set_text(status, "server", server.address);
	add_sessions(status, &server);
	add_machine(status, &server.machine);
	add_round_trip(status, &server);
	tnr_server_close(&server);
	return true;
}

static void print_size(long long bytes, const char *after)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double size = bytes;
	size_t unit = 0;

	for (; size >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		size /= 1024;
	printf("%.*f %s %s", unit > 0, size, units[unit], after);
}

static void print_traffic(const json_t *owner)
{
	const json_t *traffic = json_object_get(owner, "traffic");

	if (!json_is_object(traffic))
		return;
	printf("  traffic: ");
	print_size(tnr_json_number(traffic, "bytes_sent"), "sent, ");
	print_size(tnr_json_number(traffic, "bytes_received"), "received, ");
	printf("%lld round trips\n",
	       tnr_json_number(traffic, "calls") +
		       tnr_json_number(traffic, "fetch_waits"));
}

static void print_server(const json_t *status)
{
	printf("server: %s\n  state: %s", tnr_json_text(status, "server"),
	       tnr_json_text(status, "state"));
	if (tnr_json_text(status, "problem"))
		printf(": %s", tnr_json_text(status, "problem"));
	printf("\n  link: %s\n",
	       json_is_true(json_object_get(status, "encrypted")) ?
		       "TLS, with a key" :
		       "plain TCP");
	if (tnr_json_text(status, "driver_version"))
		printf("  driver: %s\n",
		       tnr_json_text(status, "driver_version"));
	if (json_is_integer(json_object_get(status, "round_trip_us")))
		printf("  round trip: %lld us\n",
		       tnr_json_number(status, "round_trip_us"));
	print_traffic(status);
}

static void print_text(const json_t *status)
{
	json_t *item;
	size_t i;

	if (!tnr_json_text(status, "server")) {
		puts("Not attached. 'sudo tnr-vgpu attach HOST' gives this machine a host's GPUs,\n"
		     "and 'tnr-vgpu help' lists the other commands.");
		return;
	}
	print_server(status);
	json_array_foreach(json_object_get(status, "gpus"), i, item)
		printf("\nGPU %zu: %s\n  uuid: %s\n  node: %s\n", i,
		       tnr_json_text(item, "name"), tnr_json_text(item, "uuid"),
		       tnr_json_text(item, "node"));
	json_array_foreach(json_object_get(status, "processes"), i, item) {
		printf("\nprocess %lld: %s\n", tnr_json_number(item, "pid"),
		       tnr_json_text(item, "name") ?:
						     "(not visible from here)");
		if (json_is_true(json_object_get(item, "waiting")))
			puts("  waiting for a GPU; 'tnr-vgpu pool' shows who has them");
		else
			print_traffic(item);
	}
}

static int show_status(int argc, char **argv)
{
	json_t *status = json_pack(
		"{s:s, s:n, s:n, s:n, s:n, s:n, s:[], s:[], s:n}", "state",
		"detached", "problem", "server", "encrypted", "driver_version",
		"round_trip_us", "gpus", "processes", "traffic");
	struct tnr_forwarder forwarder = { 0 };
	struct tnr_options options;
	bool named, usable = false;
	int error = -ENOENT;

	tnr_options_parse(&options, &tnr_status_command, argc, argv, 0);
	named = tnr_options_name_server(&options);
	if (!named)
		error = tnr_forwarder_ask(&forwarder);

	if (!error)
		usable = add_forwarder(status, &forwarder);
	else if (error != -ENOENT)
		exit(EXIT_FAILURE);
	else if (named || getenv("TNR_SERVER"))
		usable = add_named_server(status, &options);

	if (options.given[TNR_OPTION_JSON])
		tnr_json_print(status);
	else
		print_text(status);
	tnr_forwarder_forget(&forwarder);
	json_decref(status);
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct tnr_command tnr_status_command = {
	.name = "status",
	.arguments = "[--json] [OPTION...]",
	.summary = "Show the server, its GPUs, and the processes that use them",
	.options = TNR_TAKES_SETTINGS | TNR_TAKES(JSON),
	.details =
		"This is what tnr-vgpu does without a command. It asks the forwarder, or with\n"
		"--server or --config, that server. The round trip is shown to those who can\n"
		"read the key. The exit status is 1 unless there are GPUs to use.\n",
	.run = show_status,
};
