// SPDX-License-Identifier: MIT
#include "cli/move/agent.h"
#include "cli/launch.h"
#include "cli/supply.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRESS_MS 2000
#define GIB (double)(1 << 30)

/* As "run" does, but also on a host that gives out no more GPUs. */
static void __attribute__((noreturn))
execute(int socket, const struct tnr_park_place *place)
{
	const struct tnr_client_config config = tnr_place_config(place);
	char *self = tnr_own_path();

	dup2(socket, STDIN_FILENO);
	unsetenv("CUDA_VISIBLE_DEVICES");
	if (!self)
		tnr_cannot("run", "/proc/self/exe");
	else if (tnr_supply_for_run(&config, false))
		tnr_launch(&config,
			   (char *[]){ self, TNR_AGENT_ARGUMENT, NULL });
	_exit(EXIT_FAILURE);
}

struct tnr_client_config tnr_place_config(const struct tnr_park_place *place)
{
	return (struct tnr_client_config){
		.server = (char *)place->server,
		.key_file = *place->key_file ? (char *)place->key_file : NULL,
	};
}

bool tnr_agent_start(struct tnr_agent *agent, struct tnr_target *target,
		     const struct tnr_park_place *place)
{
	int pair[2];

	*agent =
		(struct tnr_agent){ .socket = -1,
				    .target = target,
				    .place = *place,
				    .message = { .pid = target->pid,
						 .user = target->user,
						 .group = target->group,
						 .lock_ms = target->lock_ms } };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return tnr_cannot("make", "a socket");
	agent->pid = fork();
	if (!agent->pid)
		execute(pair[1], place);
	close(pair[1]);
	agent->socket = pair[0];
	if (tnr_agent_ask(agent, TNR_AGENT_LOOK))
		return true;
	tnr_agent_end(agent);
	return false;
}

/* Returns false if the session has ended. */
static bool show_progress(const struct tnr_agent *agent, const char *what)
{
	struct pollfd answered = { agent->socket, .events = POLLIN };
	const struct tnr_park_answer *answer = &agent->target->answer;
	const uint64_t start = answer->bytes;
	uint64_t total = 0;

	for (uint32_t i = 0; i < answer->inventory.gpu_count; i++)
		total += answer->inventory.gpus[i].bytes;
	while (!poll(&answered, 1, PROGRESS_MS)) {
		if (!tnr_target_ask(agent->target, TNR_PARK_LOOK, NULL))
			return false;
		tnr_log("%s process %d: %.1f of about %.1f GiB%s", what,
			agent->target->pid,
			tnr_min(answer->bytes - start, total) / GIB,
			total / GIB,
			answer->lacks_memory ?
				"; it waits for memory to become free" :
				"");
	}
	return true;
}

/*
 * libcuda does not look for errors while it copies, so the process would spin for
 * ever. It gets what it would for touching the lost GPU's memory.
 */
static void give_up(struct tnr_agent *agent)
{
	tnr_log("CUDA cannot take up a copy that has broken off, so process %d gets SIGBUS",
		agent->target->pid);
	kill(agent->target->pid, SIGBUS);
	kill(agent->pid, SIGKILL);
	agent->message.state = TNR_CUDA_FAILED;
}

bool tnr_agent_ask(struct tnr_agent *agent, enum tnr_agent_verb verb)
{
	struct tnr_agent_message *message = &agent->message;

	message->verb = verb;
	tnr_local_send(agent->socket, message, sizeof(*message), NULL, 0);
	if ((verb == TNR_AGENT_CHECKPOINT || verb == TNR_AGENT_RESTORE) &&
	    !show_progress(agent, verb == TNR_AGENT_RESTORE ? "restoring" :
							      "saving")) {
		give_up(agent);
		return false;
	}
	if (tnr_local_receive(agent->socket, message, sizeof(*message), NULL, 0,
			      0) != sizeof(*message)) {
		tnr_log("cannot use CUDA on %s", agent->place.server);
		return false;
	}
	if (*message->why && verb >= TNR_AGENT_NAME)
		tnr_log("%s %s", agent->place.server, message->why);
	else if (*message->why)
		tnr_log("process %d %s", agent->target->pid, message->why);
	return !*message->why;
}

void tnr_agent_end(struct tnr_agent *agent)
{
	tnr_local_close(&agent->socket, 1);
	if (agent->pid > 0)
		waitpid(agent->pid, NULL, 0);
	agent->socket = agent->pid = -1;
}
