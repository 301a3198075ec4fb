// SPDX-License-Identifier: MIT
/* What the operator of a GPU host asks of its gpud, through the local socket. */
#include "cli/options.h"
#include "cli/pool/show.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/io/local.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define ENDING_TIME (30 * TNR_SECOND)
#define RETRY_US 50000

struct gpud {
	/* What --server has given, or NULL. */
	const char *wanted;
	unsigned int count;
	char socket[TNR_LOCAL_NAME_SIZE + 1], address[TNR_LOCAL_NAME_SIZE + 1];
	struct tnr_fleet_answer answer;
	struct tnr_listing listing;
};

static void consider(void *context, const char *name)
{
	tnr_scoped char *address =
		tnr_format("%s", name + strlen(TNR_FLEET_OPERATOR_PREFIX));
	struct gpud *gpud = context;

	*strchrnul(address, '/') = '\0';
	if (gpud->wanted && strcmp(gpud->wanted, address))
		return;
	gpud->count += !!strcmp(gpud->address, address);
	tnr_copy_text(gpud->socket, name);
	tnr_copy_text(gpud->address, address);
}

static bool find(struct gpud *gpud)
{
	/* The kernel's list may skip a name, if another goes while it is read. */
	for (int i = 0; i < 3 && !gpud->count; i++)
		tnr_local_list(TNR_FLEET_OPERATOR_PREFIX, consider, gpud);
	if (!gpud->count)
		tnr_log("no tnr-gpud here listens on %s",
			gpud->wanted ?: "any address");
	else if (gpud->count > 1)
		tnr_log("several tnr-gpud run here: give one's address, as in --server %s",
			gpud->address);
	return gpud->count == 1;
}

static void read_listing(struct tnr_listing *listing, int fd)
{
	struct stat status;
	void *bytes;

	if (fstat(fd, &status))
		return;
	bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return;
	tnr_listing_read(listing,
			 &(struct tnr_reader){ bytes, status.st_size });
	munmap(bytes, status.st_size);
}

static bool ask(struct gpud *gpud, const struct tnr_fleet_request *request)
{
	static const struct timeval patience = { .tv_sec = 10 };
	const int socket = tnr_local_connect(gpud->socket, geteuid(), NULL);
	struct tnr_fleet_answer answer;
	int fd = -1;
	bool answered;

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience,
		   sizeof(patience));
	tnr_local_send(socket, request, sizeof(*request), NULL, 0);
	answered =
		tnr_local_receive(socket, &answer, sizeof(answer), &fd, 1, 0) ==
			sizeof(answer) &&
		tnr_fleet_read_answer(&gpud->answer,
				      &(struct tnr_reader){ (void *)&answer,
							    sizeof(answer) });
	read_listing(&gpud->listing, fd);
	tnr_local_close((int[]){ socket, fd }, 2);
	if (!answered)
		tnr_log("tnr-gpud does not answer: it serves only root, or the user that it runs as");
	else if (gpud->answer.state == TNR_FLEET_REFUSED)
		tnr_log("%s", gpud->answer.why);
	return answered && gpud->answer.state != TNR_FLEET_REFUSED;
}

static bool list(struct gpud *gpud, bool as_json)
{
	json_t *host, *sessions;

	if (!ask(gpud, &(struct tnr_fleet_request){ .verb = TNR_FLEET_LIST }))
		return false;
	host = tnr_show_host(gpud->address, "", &gpud->listing, "");
	sessions = tnr_show_sessions(&gpud->listing);
	json_object_set_new(host, "sessions", sessions);
	if (as_json) {
		json_object_del(host, "driver");
		tnr_json_print(host);
	} else {
		tnr_print_host(host);
		tnr_print_sessions(sessions);
	}
	json_decref(host);
	return true;
}

/* Returns once the driver has freed what it had. */
static bool end(struct gpud *gpud, const char *what)
{
	const uint64_t deadline = tnr_now() + ENDING_TIME;
	struct tnr_fleet_request request = { .verb = TNR_FLEET_END };
	const char *slash = strchr(what, '/');
	bool found = false;

	if (slash) {
		snprintf(request.client, sizeof(request.client), "%.*s",
			 (int)(slash - what), what);
		tnr_copy_text(request.name, slash + 1);
	} else {
		request.verb = TNR_FLEET_END_SESSION;
		if (!what[strspn(what, "0123456789")])
			request.count =
				tnr_min(strtoull(what, NULL, 10), UINT32_MAX);
	}
	for (; ask(gpud, &request); found = true, usleep(RETRY_US)) {
		if (gpud->answer.state == TNR_FLEET_NONE && found)
			return true;
		if (gpud->answer.state == TNR_FLEET_NONE)
			tnr_log("'%.200s' is neither a session's number nor CLIENT/LEASE; 'tnr-vgpu host' lists them",
				what);
		else if (tnr_now() > deadline)
			tnr_log("it has been told to end, and has not yet");
		else
			continue;
		break;
	}
	return false;
}

static bool cordon(struct gpud *gpud, enum tnr_fleet_verb verb,
		   const char *reason)
{
	struct tnr_fleet_request request = { .verb = verb };

	if (strlen(reason) >= sizeof(request.label)) {
		tnr_log("a reason has at most %zu characters",
			sizeof(request.label) - 1);
		return false;
	}
	tnr_copy_text(request.label, reason);
	return ask(gpud, &request);
}

static int host(int argc, char **argv)
{
	static struct gpud gpud;
	struct tnr_options options;
	const char *verb, *what;

	tnr_options_parse(&options, &tnr_host_command, argc, argv, 2);
	verb = options.arguments[0] ?: "list";
	what = options.arguments[0] ? options.arguments[1] : NULL;
	gpud.wanted = options.given[TNR_OPTION_SERVER];

	if (!strcmp(verb, "list") && !what)
		return !find(&gpud) ||
		       !list(&gpud, options.given[TNR_OPTION_JSON]);
	if (!strcmp(verb, "end") && what)
		return !find(&gpud) || !end(&gpud, what);
	if (!strcmp(verb, "cordon"))
		return !find(&gpud) ||
		       !cordon(&gpud, TNR_FLEET_CORDON, what ?: "");
	if (!strcmp(verb, "uncordon") && !what)
		return !find(&gpud) || !cordon(&gpud, TNR_FLEET_UNCORDON, "");
	tnr_log("give 'list', 'end' with what to end, 'cordon' or 'uncordon'");
	return tnr_command_misused(&tnr_host_command);
}

const struct tnr_command tnr_host_command = {
	.name = "host",
	.arguments =
		"[list | end SESSION | end CLIENT/LEASE | cordon [REASON] | uncordon]",
	.summary =
		"On a GPU host: list and end sessions and leases, or cordon it",
	.options = TNR_TAKES(SERVER) | TNR_TAKES(JSON),
	.details =
		"Needs root, or the user that tnr-gpud runs as. A cordoned host gives out no more\n"
		"GPUs, also after a restart, and its jobs go on. --server chooses among several\n"
		"tnr-gpud on this machine, by the address that one listens on.\n",
	.run = host,
};
