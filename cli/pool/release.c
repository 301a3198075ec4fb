// SPDX-License-Identifier: MIT
#include "cli/pool/release.h"
#include "cli/pool/idle.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* A machine keeps its GPUs from one program of a script to the next. */
#define LINGER_TIME TNR_SECOND
#define SHORTEST_FAILURE_PAUSE (10 * TNR_SECOND)
#define LONGEST_IDLE_PERIOD (60 * TNR_SECOND)

static uint64_t idle_time(const struct tnr_release *release,
			  const struct tnr_bids *all)
{
	const uint64_t ours = release->idle_seconds;
	const uint64_t hosts = all->answer.idle_seconds;

	return (ours && hosts ? tnr_min(ours, hosts) : ours + hosts) *
	       TNR_SECOND;
}

static void start_parker(struct tnr_release *release,
			 const struct tnr_bids *all)
{
	const struct tnr_bid *bid = all->granted;
	tnr_scoped char *seconds =
		tnr_format("%llu", idle_time(release, all) / TNR_SECOND);
	char *words[] = { "tnr-vgpu",		TNR_IDLE_ARGUMENT, seconds,
			  (char *)bid->address, bid->key_files[0], NULL };
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	if (release->cannot_park)
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO,
						 "/dev/null", O_WRONLY, 0);
	if (posix_spawn(&release->parker, "/proc/self/exe", &actions, NULL,
			words, environ))
		release->parker = 0;
	posix_spawn_file_actions_destroy(&actions);
}

static void tend_parker(struct tnr_release *release, const struct tnr_bids *all)
{
	const uint64_t now = tnr_now(), idle = idle_time(release, all);
	int status;

	if (release->parker && waitpid(release->parker, &status, WNOHANG) > 0) {
		const bool busy = WIFEXITED(status) &&
				  WEXITSTATUS(status) == TNR_IDLE_BUSY;

		release->parker = 0;
		release->cannot_park = status &&
				       (!busy || release->cannot_park);
		if (!status)
			release->busy_at = 0;
		else if (!busy)
			release->park_at =
				now + tnr_max(idle, SHORTEST_FAILURE_PAUSE);
	}
	release->cannot_park &= !!all->answer.processes;
	if (!idle || release->parker || now < release->park_at || all->wanted ||
	    !all->granted || !all->granted->usable || !all->answer.processes)
		return;
	release->park_at = now + tnr_min(tnr_max(idle / 4, TNR_SECOND),
					 LONGEST_IDLE_PERIOD);
	start_parker(release, all);
}

void tnr_release_consider(struct tnr_release *release, struct tnr_bids *all)
{
	const uint64_t patience = all->steady ? LINGER_TIME :
						idle_time(release, all);
	bool may_return;

	/* After parking, the count of processes is an old one. gpud has the last word. */
	if (all->wanted || (release->busy_at && all->answer.processes))
		release->busy_at = tnr_now();
	tend_parker(release, all);
	may_return = patience && !all->wanted && !release->parker &&
		     tnr_now() - release->busy_at > patience;
	if (may_return && !all->may_return)
		tnr_bids_wake(all);
	all->may_return = may_return;
}
