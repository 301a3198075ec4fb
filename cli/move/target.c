// SPDX-License-Identifier: MIT
#include "cli/move/target.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/io/local.h"

#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTICE_MS 5000
#define LOCK_MS 60000

struct identity {
	uint64_t pid_namespace;
	uint32_t own_pid;
	uid_t user;
	gid_t group;
};

/* The last number on the line of /proc/PID/status that has @name. */
static uint32_t last_number(const char *status, const char *name)
{
	const char *end = strstr(status, name);

	if (!end)
		return 0;
	end = strchrnul(end + 1, '\n');
	while (end[-1] >= '0' && end[-1] <= '9')
		end--;
	return strtoul(end, NULL, 10);
}

static int identify(pid_t pid, struct identity *identity)
{
	tnr_scoped char *status_path = tnr_format("/proc/%d/status", pid);
	tnr_scoped char *space_path = tnr_format("/proc/%d/ns/pid", pid);
	char status[8192];
	struct stat space;

	if (stat(space_path, &space))
		return errno == ENOENT ? -ENOENT : -EACCES;
	if (tnr_read_file(status_path, status, sizeof(status)) < 0)
		return -ENOENT;
	*identity = (struct identity){ space.st_ino,
				       last_number(status, "\nNSpid:"),
				       last_number(status, "\nUid:"),
				       last_number(status, "\nGid:") };
	return 0;
}

pid_t tnr_target_find(uint64_t pid_namespace, uint32_t pid)
{
	const struct dirent *entry;
	struct identity identity;
	pid_t found = 0;
	DIR *all;

	if (pid_namespace == tnr_pid_namespace())
		return identify(pid, &identity) == -ENOENT ? 0 : pid;
	all = opendir("/proc");
	while (all && !found && (entry = readdir(all))) {
		const pid_t candidate = strtol(entry->d_name, NULL, 10);

		if (candidate && !identify(candidate, &identity) &&
		    identity.pid_namespace == pid_namespace &&
		    identity.own_pid == pid)
			found = candidate;
	}
	if (all)
		closedir(all);
	return found;
}

/* Its session names a server and a key file, and root must not take its word. */
static bool become_owner(const struct tnr_target *target)
{
	const struct passwd *user = getpwuid(target->user);

	if (geteuid() == target->user)
		return true;
	unsetenv("XDG_CACHE_HOME");
	setenv("HOME", user ? user->pw_dir : "/", true);
	if (!(user ? initgroups(user->pw_name, target->group) :
		     setgroups(0, NULL)) &&
	    !setgid(target->group) && !setuid(target->user))
		return true;
	tnr_log("process %d is another user's", target->pid);
	return false;
}

static bool is_forwarder(int session)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(session, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       !peer.uid;
}

static bool reach(struct tnr_target *target, const struct identity *identity)
{
	tnr_scoped char *name = tnr_format(
		TNR_PARK_NAME, identity->pid_namespace, identity->own_pid);
	pid_t peer;

	target->session = tnr_local_connect(name, target->user, &peer);
	if (target->session < 0) {
		tnr_log("process %d uses no GPU of tnr-vgpu's, or does so in another network namespace",
			target->pid);
		return false;
	}
	target->uses_module = peer != target->pid &&
			      is_forwarder(target->session);
	if (!target->uses_module)
		return become_owner(target);
	if (geteuid())
		tnr_log("process %d has its GPU through the module, so this needs root",
			target->pid);
	return !geteuid();
}

bool tnr_target_open(struct tnr_target *target, pid_t pid)
{
	struct identity identity;
	int error = identify(pid, &identity);

	*target = (struct tnr_target){ .pid = pid,
				       .session = -1,
				       .lock_ms = LOCK_MS };
	if (error) {
		tnr_log(error == -ENOENT ? "there is no process %d" :
					   "process %d is another user's",
			pid);
		return false;
	}
	target->user = identity.user;
	target->group = identity.group;
	if (reach(target, &identity) &&
	    tnr_target_ask(target, TNR_PARK_LOOK, NULL))
		return true;
	tnr_target_close(target);
	return false;
}

void tnr_target_close(struct tnr_target *target)
{
	tnr_local_close(&target->session, 1);
	target->session = -1;
}

static void end_texts(struct tnr_park_answer *answer)
{
	answer->place.server[sizeof(answer->place.server) - 1] = '\0';
	answer->place.key_file[sizeof(answer->place.key_file) - 1] = '\0';
	answer->driver_version[sizeof(answer->driver_version) - 1] = '\0';
	answer->why[sizeof(answer->why) - 1] = '\0';
}

bool tnr_target_ask(struct tnr_target *target, enum tnr_park_verb verb,
		    const struct tnr_park_place *place)
{
	struct tnr_park_request request = { TNR_PARK_VERSION, .verb = verb };
	struct pollfd answered = { target->session, .events = POLLIN };
	struct tnr_park_answer answer;
	ssize_t size;

	if (place)
		request.place = *place;
	tnr_local_send(target->session, &request, sizeof(request), NULL, 0);
	if (!target->answer.version && !poll(&answered, 1, NOTICE_MS))
		tnr_log("waiting for process %d, which is stopped or which another command has",
			target->pid);
	size = tnr_local_receive(target->session, &answer, sizeof(answer), NULL,
				 0, 0);
	if (size <= 0) {
		tnr_log("process %d has ended, or has lost its GPU",
			target->pid);
		return false;
	}
	if (size != sizeof(answer) || answer.version != TNR_PARK_VERSION ||
	    answer.inventory.gpu_count > TNR_PARK_MAX_GPUS) {
		tnr_log("process %d speaks version %u, and this tnr-vgpu %u: use the release that started it",
			target->pid, answer.version, TNR_PARK_VERSION);
		return false;
	}
	end_texts(&answer);
	target->answer = answer;
	if (answer.error)
		tnr_log("process %d: %s", target->pid, answer.why);
	return !answer.error;
}
