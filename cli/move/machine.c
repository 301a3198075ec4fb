// SPDX-License-Identifier: MIT
#include "cli/move/machine.h"
#include "cli/move/move.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef bool action(struct tnr_target *target,
		    const struct tnr_client_config *to);

/* In a child, since opening a target may change the user, and moving the signals. */
static bool try_one(pid_t pid, const struct tnr_client_config *to, action act)
{
	struct tnr_target target;
	int status;
	pid_t child;

	fflush(NULL);
	child = fork();
	if (child)
		return child > 0 && waitpid(child, &status, 0) == child &&
		       !status;
	exit(!tnr_target_open(&target, pid) ||
	     (strcmp(target.answer.place.server, to->server) &&
	      !act(&target, to)));
}

static unsigned int try_each(const struct tnr_forwarder *forwarder,
			     const struct tnr_client_config *config, action act)
{
	const uint32_t count =
		forwarder->report ? forwarder->report->process_count : 0;
	unsigned int failures = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct tnr_report_process *process =
			&forwarder->processes[i];
		const pid_t pid =
			tnr_target_find(process->pid_namespace, process->pid);

		failures += pid && !try_one(pid, config, act);
	}
	return failures;
}

unsigned int tnr_count_immovable(const struct tnr_forwarder *forwarder,
				 const struct tnr_client_config *config)
{
	return try_each(forwarder, config, tnr_move_is_possible);
}

unsigned int tnr_move_all(const struct tnr_forwarder *forwarder,
			  const struct tnr_client_config *config)
{
	return try_each(forwarder, config, tnr_move);
}
