// SPDX-License-Identifier: MIT
#include "cli/launch.h"
#include "cli/pool/show.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#include <pthread.h>

/* Each has a thread, so that hosts which are down cost one wait together. */
struct survey {
	pthread_t thread;
	const char *address, *key_file;
	json_t *shown;
};

static void *look(void *argument)
{
	struct survey *survey = argument;
	struct tnr_listing listing = { 0 };
	struct tnr_server server;
	const bool reached =
		!tnr_server_dial(&server, survey->address, survey->key_file);

	if (reached && tnr_fleet_list(&server, &listing))
		*server.why = '\0';
	tnr_make_printable(server.why, sizeof(server.why), "");
	survey->shown = tnr_show_host(survey->address,
				      server.machine.driver_version, &listing,
				      server.why);
	tnr_listing_free(&listing);
	if (reached)
		tnr_server_close(&server);
	return NULL;
}

static json_t *look_at_all(const struct tnr_client_config *config)
{
	struct survey surveys[TNR_MAX_SERVERS];
	json_t *hosts = json_array();
	struct tnr_servers servers;

	tnr_servers_split(&servers, config->server);
	for (size_t i = 0; i < servers.count; i++) {
		surveys[i] = (struct survey){ .address = servers.names[i],
					      .key_file = config->key_file };
		if (pthread_create(&surveys[i].thread, NULL, look,
				   &surveys[i])) {
			tnr_log("cannot start a thread");
			exit(EXIT_FAILURE);
		}
	}
	for (size_t i = 0; i < servers.count; i++) {
		pthread_join(surveys[i].thread, NULL);
		json_array_append_new(hosts, surveys[i].shown);
	}
	tnr_servers_free(&servers);
	return json_pack("{s:o}", "hosts", hosts);
}

static int pool(int argc, char **argv)
{
	static struct tnr_client_config config;
	struct tnr_options options;
	json_t *all, *host;
	size_t i;

	tnr_options_parse(&options, &tnr_pool_command, argc, argv, 0);
	if (tnr_options_resolve(&options, &config))
		return EXIT_FAILURE;
	if (!config.server) {
		tnr_log(TNR_NAME_A_SERVER);
		return tnr_command_misused(&tnr_pool_command);
	}
	all = look_at_all(&config);
	if (options.given[TNR_OPTION_JSON])
		tnr_json_print(all);
	else
		json_array_foreach(json_object_get(all, "hosts"), i, host)
			tnr_print_host(host);
	json_decref(all);
	return EXIT_SUCCESS;
}

const struct tnr_command tnr_pool_command = {
	.name = "pool",
	.arguments = "[--json] [OPTION...]",
	.summary =
		"List the GPU hosts, their GPUs, who holds them, and who waits",
	.options = TNR_TAKES_SETTINGS | TNR_TAKES(JSON),
	.details =
		"It shows the GPUs that your key may use, on each host of the list of servers.\n"
		"The exit status is 0 even if hosts are down.\n",
	.run = pool,
};
