// SPDX-License-Identifier: MIT
#include "cli/move/move.h"
#include "cli/move/keeper.h"
#include "cli/server.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/io/local.h"
#include "lib/link/holder.h"

#include <signal.h>

/* From the lock on, an interruption would leave the process blocked. */
static void ignore_interruptions(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM, SIGTSTP,
				       SIGPIPE };
	sigset_t blocked;

	sigemptyset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&blocked, signals[i]);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
}

static bool start_agent(struct tnr_agent *agent, struct tnr_target *target,
			const struct tnr_park_place *place)
{
	sigset_t mask;
	bool started;

	/* It gets Ctrl-C too, and ends with us anyway. */
	sigprocmask(SIG_BLOCK, NULL, &mask);
	ignore_interruptions();
	started = tnr_agent_start(agent, target, place);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	if (!started || agent->message.state != TNR_CUDA_FAILED)
		return started;
	tnr_log("process %d is in a state from which CUDA knows no way back",
		target->pid);
	tnr_agent_end(agent);
	return false;
}

/* It keeps the models that are known. */
static void list_gpus(struct tnr_agent *agent)
{
	const struct tnr_park_inventory *inventory =
		&agent->target->answer.inventory;

	agent->message.gpu_count = inventory->gpu_count;
	for (uint32_t i = 0; i < inventory->gpu_count; i++)
		agent->message.gpus[i].old = inventory->gpus[i];
}

static const char *find_obstacle(const struct tnr_target *target)
{
	const struct tnr_park_inventory *inventory = &target->answer.inventory;

	if (inventory->flags & TNR_PARK_MANAGED)
		return "has managed memory, of which CUDA makes no checkpoint";
	if (inventory->flags & TNR_PARK_SHARES)
		return "shares GPU memory with another process, which a checkpoint would part it from";
	/* With nothing mapped, the module would end the session with its files. */
	if (!inventory->gpu_count ||
	    (target->uses_module && !inventory->pinned_bytes))
		return "has no CUDA context";
	return NULL;
}

bool tnr_park_is_possible(struct tnr_target *target)
{
	const struct tnr_park_inventory *inventory = &target->answer.inventory;
	const char *obstacle;
	uint64_t bytes;

	if (target->answer.awaits_restore)
		return true;
	if (!tnr_target_ask(target, TNR_PARK_COUNT, NULL))
		return false;
	obstacle = find_obstacle(target);
	if (obstacle) {
		tnr_log("process %d %s", target->pid, obstacle);
		return false;
	}
	bytes = inventory->pinned_bytes;
	for (uint32_t i = 0; i < inventory->gpu_count; i++)
		bytes += inventory->gpus[i].bytes;
	return tnr_target_has_room(target, bytes);
}

/* From where it is: undoes as much of save() as has been done. */
static bool go_on(struct tnr_agent *agent)
{
	return (agent->message.state != TNR_CUDA_CHECKPOINTED ||
		tnr_agent_ask(agent, TNR_AGENT_RESTORE)) &&
	       tnr_target_ask(agent->target, TNR_PARK_RESTORED, NULL) &&
	       (agent->message.state != TNR_CUDA_LOCKED ||
		tnr_agent_ask(agent, TNR_AGENT_UNLOCK));
}

static bool save(struct tnr_agent *agent)
{
	struct tnr_agent_message *message = &agent->message;
	struct tnr_target *target = agent->target;

	ignore_interruptions();
	if (message->state == TNR_CUDA_RUNNING &&
	    !tnr_agent_ask(agent, TNR_AGENT_LOCK))
		return false;
	/* Until the lock, it may have changed what it has. */
	if ((message->state == TNR_CUDA_CHECKPOINTED ||
	     (tnr_park_is_possible(target) &&
	      tnr_agent_ask(agent, TNR_AGENT_CHECKPOINT))) &&
	    tnr_target_ask(target, TNR_PARK_LEAVE, NULL))
		return true;
	message->gpu_count = 0;
	if (message->state != TNR_CUDA_FAILED)
		go_on(agent);
	return false;
}

static bool bring_back(struct tnr_agent *agent)
{
	return tnr_target_ask(agent->target, TNR_PARK_ARRIVE, &agent->place) &&
	       go_on(agent);
}

/* A restore that fails must not keep its worker. */
static bool bring_back_or_leave(struct tnr_agent *agent)
{
	if (bring_back(agent))
		return true;
	if (agent->message.state == TNR_CUDA_CHECKPOINTED)
		tnr_target_ask(agent->target, TNR_PARK_LEAVE, NULL);
	return false;
}

static bool unpark_at(struct tnr_target *target,
		      const struct tnr_park_place *place)
{
	struct tnr_agent agent;
	bool running;

	if (!start_agent(&agent, target, place))
		return false;
	list_gpus(&agent);
	running = agent.message.state != TNR_CUDA_CHECKPOINTED ||
		  tnr_agent_ask(&agent, TNR_AGENT_CHOOSE);
	if (running) {
		ignore_interruptions();
		running = bring_back_or_leave(&agent);
	}
	tnr_agent_end(&agent);
	return running;
}

static struct tnr_park_place make_place(const char *server,
					const char *key_file)
{
	struct tnr_park_place place;

	tnr_copy_text(place.server, server);
	tnr_copy_text(place.key_file, key_file ?: "");
	return place;
}

/* A lease may have gone back, and is then waited for, on any host. */
bool tnr_unpark(struct tnr_target *target)
{
	struct tnr_park_place place = target->answer.place;
	char why[TNR_REASON_SIZE];
	struct tnr_pass pass;
	bool running;
	int holder;

	tnr_pass_init(&pass, place.server, place.key_file);
	pass.pid = target->pid;
	pass.pid_namespace = tnr_pid_namespace();
	running = !tnr_holder_ask(&pass, TNR_WAIT_FOR_EVER, &holder, why);
	if (!running)
		tnr_log("%s", why);
	place = make_place(pass.server, pass.key_file);
	running = running && unpark_at(target, &place);
	tnr_local_close(&holder, 1);
	return running;
}

bool tnr_park(struct tnr_target *target)
{
	struct tnr_agent agent;
	bool saved;

	if (!tnr_park_is_possible(target) ||
	    !start_agent(&agent, target, &target->answer.place))
		return false;
	saved = save(&agent);
	tnr_agent_end(&agent);
	return saved &&
	       tnr_keeper_start(target, agent.message.thread, tnr_unpark);
}

/* libcuda opens the new host's nodes by their numbers there. */
static bool has_nodes(const struct tnr_machine *machine, const char *server)
{
	for (unsigned int i = 0; i < machine->gpu_count; i++) {
		tnr_scoped char *node =
			tnr_format("/dev/nvidia%u", machine->minors[i]);

		if (tnr_exists(node))
			continue;
		tnr_log("%s has %s, and this machine has not: 'tnr-vgpu attach' moves all its processes there",
			server, node);
		return false;
	}
	return true;
}

static bool host_suits(const struct tnr_target *target,
		       const struct tnr_park_place *place, bool needs_nodes)
{
	const struct tnr_client_config config = tnr_place_config(place);
	const char *version = target->answer.driver_version;
	struct tnr_server server;
	bool suits;

	if (tnr_server_connect(&server, &config))
		return false;
	suits = !strcmp(server.machine.driver_version, version);
	if (!suits)
		tnr_log("%s has driver %s, and process %d has the libraries of %s",
			place->server, server.machine.driver_version,
			target->pid, version);
	else if (needs_nodes)
		suits = has_nodes(&server.machine, place->server);
	tnr_server_close(&server);
	return suits;
}

/* A parked process's host may be gone. CUDA then refuses a wrong model itself. */
static void name_models(struct tnr_agent *agent)
{
	struct tnr_target *target = agent->target;
	struct tnr_agent old;

	if (target->answer.parked ||
	    !start_agent(&old, target, &target->answer.place))
		return;
	list_gpus(&old);
	if (tnr_agent_ask(&old, TNR_AGENT_NAME))
		memcpy(agent->message.gpus, old.message.gpus,
		       sizeof(old.message.gpus));
	tnr_agent_end(&old);
}

/* Leaves @agent running on @place, with the GPUs chosen. */
static bool prepare(struct tnr_agent *agent, struct tnr_target *target,
		    const struct tnr_park_place *place, bool needs_nodes)
{
	if (!tnr_park_is_possible(target) ||
	    !host_suits(target, place, needs_nodes) ||
	    !start_agent(agent, target, place))
		return false;
	list_gpus(agent);
	name_models(agent);
	if (tnr_agent_ask(agent, TNR_AGENT_CHOOSE))
		return true;
	tnr_agent_end(agent);
	return false;
}

bool tnr_move_is_possible(struct tnr_target *target,
			  const struct tnr_client_config *to)
{
	const struct tnr_park_place place =
		make_place(to->server, to->key_file);
	struct tnr_agent agent;

	if (!prepare(&agent, target, &place, false))
		return false;
	tnr_agent_end(&agent);
	return true;
}

static bool has_grown(const struct tnr_agent *agent)
{
	const struct tnr_park_inventory *inventory =
		&agent->target->answer.inventory;

	for (uint32_t i = 0; i < inventory->gpu_count; i++)
		if (inventory->gpus[i].bytes > agent->message.gpus[i].old.bytes)
			return true;
	return inventory->gpu_count != agent->message.gpu_count;
}

static bool land(struct tnr_agent *agent)
{
	if (has_grown(agent)) {
		list_gpus(agent);
		if (!tnr_agent_ask(agent, TNR_AGENT_CHOOSE))
			return false;
	}
	return bring_back_or_leave(agent);
}

bool tnr_move(struct tnr_target *target, const struct tnr_client_config *to)
{
	const struct tnr_park_place place =
		make_place(to->server, to->key_file);
	const struct tnr_park_place origin = target->answer.place;
	struct tnr_agent agent;
	bool saved, moved;

	if (!prepare(&agent, target, &place, target->uses_module))
		return false;
	saved = save(&agent);
	moved = saved && land(&agent);
	tnr_agent_end(&agent);
	if (moved)
		printf("Process %d is running on %s.\n", target->pid,
		       place.server);
	if (!saved || moved || agent.message.state == TNR_CUDA_FAILED)
		return moved;

	if (unpark_at(target, &origin))
		tnr_log("process %d goes on at %s", target->pid, origin.server);
	else if (agent.message.state == TNR_CUDA_CHECKPOINTED &&
		 tnr_keeper_start(target, agent.message.thread, tnr_unpark))
		tnr_log("process %d is parked", target->pid);
	return false;
}
