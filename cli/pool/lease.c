// SPDX-License-Identifier: MIT
/* Standing leases, for a scheduler that hands their keys to others. */
#include "cli/options.h"
#include "cli/pool/show.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#include <unistd.h>

/* gpud kills a worker after 2 s, but the driver may take long to free its memory. */
#define ENDING_TIME (30 * TNR_SECOND)
#define RETRY_US 50000

struct order {
	struct tnr_options options;
	struct tnr_server server;
	struct tnr_listing listing;
	struct tnr_fleet_request request;
	struct tnr_fleet_answer answer;
};

static bool ask(struct order *order, enum tnr_fleet_verb verb)
{
	const uint64_t deadline = tnr_now() + ENDING_TIME;
	struct tnr_fleet_answer *answer = &order->answer;

	order->request.verb = verb;
	do {
		if (!tnr_fleet_ask(&order->server, &order->request, answer)) {
			tnr_log("%s", order->server.why);
			return false;
		}
		if (answer->state < TNR_FLEET_ENDING)
			return true;
	} while (answer->state == TNR_FLEET_ENDING && tnr_now() < deadline &&
		 !usleep(RETRY_US));
	tnr_log("%s: %s", order->server.address, answer->why);
	return false;
}

static bool add_gpu(struct order *order, const struct tnr_config_gpu *wanted)
{
	for (uint32_t i = 0; i < order->listing.head.gpu_count; i++) {
		const struct tnr_fleet_gpu *gpu = &order->listing.gpus[i];

		if (!tnr_config_gpu_is(wanted, gpu->uuid, gpu->index))
			continue;
		order->request.gpus |= 1U << gpu->index;
		return true;
	}
	if (*wanted->uuid)
		tnr_log("%s has no %s for this key", order->server.address,
			wanted->uuid);
	else
		tnr_log("%s has no GPU %u for this key", order->server.address,
			wanted->minor);
	return false;
}

static bool create(struct order *order)
{
	const char *text = order->options.given[TNR_OPTION_GPU];
	struct tnr_config_gpus gpus = { 0 };
	bool done = tnr_config_gpus_parse(&gpus, text, TNR_MAX_GPUS - 1) &&
		    gpus.count;

	if (!done)
		tnr_log("--gpu cannot be '%.200s': give UUIDs, or the numbers that 'tnr-vgpu pool' shows",
			text);
	for (size_t i = 0; done && i < gpus.count; i++)
		done = add_gpu(order, &gpus.items[i]);
	free(gpus.items);
	if (!done || !ask(order, TNR_FLEET_STAND))
		return false;
	if (tnr_replace_key_file(order->options.given[TNR_OPTION_OUT],
				 (const void *)order->answer.key))
		return true;
	tnr_log("the lease stands: repeat this to get its key, or end it");
	return false;
}

static bool end(struct order *order)
{
	return ask(order, TNR_FLEET_END);
}

static void print_lease(const json_t *lease)
{
	json_t *uuid;
	size_t i;

	printf("%s:", tnr_json_text(lease, "name"));
	json_array_foreach(json_object_get(lease, "gpus"), i, uuid)
		printf(" %s", json_string_value(uuid));
	putchar('\n');
}

static bool list(struct order *order)
{
	const uint32_t ours = TNR_FLEET_IS_OWN | TNR_FLEET_IS_STANDING;
	const struct tnr_listing *listing = &order->listing;
	json_t *leases = json_array(), *shown;
	json_t *all = json_pack("{s:o}", "leases", leases);

	for (uint32_t i = 0; i < listing->head.lease_count; i++) {
		const struct tnr_fleet_lease *lease = &listing->leases[i];

		if ((lease->flags & ours) != ours)
			continue;
		shown = json_pack("{s:s, s:o}", "name", lease->name, "gpus",
				  tnr_show_uuids(listing, lease->gpus));
		if (!order->options.given[TNR_OPTION_JSON])
			print_lease(shown);
		json_array_append_new(leases, shown);
	}
	if (order->options.given[TNR_OPTION_JSON])
		tnr_json_print(all);
	json_decref(all);
	return true;
}

static const struct action {
	const char *name;
	bool (*run)(struct order *order);
} actions[] = { { "create", create }, { "end", end }, { "list", list } };

/* Returns NULL after saying what is wrong. */
static const struct action *read_arguments(struct order *order)
{
	char **given = order->options.given;
	const char *verb = order->options.arguments[0];
	const char *name = verb ? order->options.arguments[1] : NULL;
	const struct action *action = NULL;

	for (size_t i = 0; verb && i < ARRAY_SIZE(actions); i++)
		if (!strcmp(actions[i].name, verb))
			action = &actions[i];
	if (!action || !name != (action->run == list))
		tnr_log("give 'create NAME', 'end NAME' or 'list'");
	else if (name && (!*name || strlen(name) >= TNR_FLEET_NAME_SIZE ||
			  name[strspn(name, TNR_FLEET_NAME_CHARACTERS)]))
		tnr_log("a lease's name is up to %d ASCII letters, digits, '.', '_' and '-'",
			TNR_FLEET_NAME_SIZE - 1);
	else if (!given[TNR_OPTION_GPU] == (action->run == create) ||
		 !given[TNR_OPTION_OUT] == (action->run == create))
		tnr_log("--gpu and --out are for 'create', which needs both");
	else {
		tnr_copy_text(order->request.name, name ?: "");
		return action;
	}
	return NULL;
}

static bool carry_out(struct order *order, const struct action *action)
{
	if (!tnr_fleet_list(&order->server, &order->listing))
		tnr_log("%s", order->server.why);
	else if (!(order->listing.head.flags & TNR_FLEET_MAY_DELEGATE))
		tnr_log("%s: that takes a key whose [client] section has 'delegate = yes'",
			order->server.address);
	else
		return action->run(order);
	return false;
}

static int lease(int argc, char **argv)
{
	static struct tnr_client_config config;
	static struct order order;
	const struct action *action;
	bool done;

	tnr_options_parse(&order.options, &tnr_lease_command, argc, argv, 2);
	action = read_arguments(&order);
	if (!action)
		return tnr_command_misused(&tnr_lease_command);
	if (tnr_options_resolve(&order.options, &config))
		return EXIT_FAILURE;
	if (!tnr_client_config_names_one(&config, "--server"))
		return TNR_EXIT_USAGE;
	if (tnr_server_connect(&order.server, &config))
		return EXIT_FAILURE;
	done = carry_out(&order, action);
	explicit_bzero(&order.answer, sizeof(order.answer));
	tnr_listing_free(&order.listing);
	tnr_server_close(&order.server);
	return !done;
}

const struct tnr_command tnr_lease_command = {
	.name = "lease",
	.arguments =
		"create NAME --gpu GPU,... --out FILE | end NAME | list [OPTION...]",
	.summary = "Make, end and list leases that last until they are ended",
	.options = TNR_TAKES_SETTINGS | TNR_TAKES(GPU) | TNR_TAKES(OUT) |
		   TNR_TAKES(JSON),
	.details =
		"This is for a scheduler, whose key needs 'delegate = yes'. 'create' takes exactly\n"
		"those GPUs or fails at once, and writes a key that opens only them. 'end' ends\n"
		"that key and its processes. Each can be repeated.\n",
	.run = lease,
};
