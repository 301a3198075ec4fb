// SPDX-License-Identifier: MIT
#include "cli/move/keeper.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOOK_US 50000
/* So many looks lie between two questions to the session, or two tries. */
#define SLOW_LOOKS 40

struct keeper {
	struct tnr_target *target;
	pid_t holder;
	int memory;
};

/*
 * glibc keeps the owner's thread id 8 bytes behind the futex of a mutex, and 12 or
 * 16 behind those of an rwlock. A number that only looks so wakes it too early.
 */
static bool is_held(const struct keeper *keeper, uint64_t futex)
{
	pid_t words[3];

	return pread(keeper->memory, words, sizeof(words), futex + 8) ==
		       sizeof(words) &&
	       (words[0] == keeper->holder || words[1] == keeper->holder ||
		words[2] == keeper->holder);
}

static bool waits(const struct keeper *keeper, const char *thread)
{
	tnr_scoped char *path = tnr_format("/proc/%d/task/%s/syscall",
					   keeper->target->pid, thread);
	char call[256], *arguments;

	return tnr_read_file(path, call, sizeof(call)) > 0 &&
	       strtol(call, &arguments, 10) == SYS_futex &&
	       is_held(keeper, strtoull(arguments, NULL, 16));
}

static bool is_wanted(const struct keeper *keeper)
{
	tnr_scoped char *path =
		tnr_format("/proc/%d/task", keeper->target->pid);
	const struct dirent *entry;
	DIR *threads = opendir(path);
	bool wanted = false;

	while (threads && !wanted && (entry = readdir(threads)))
		wanted = *entry->d_name != '.' && waits(keeper, entry->d_name);
	if (threads)
		closedir(threads);
	return wanted;
}

static void __attribute__((noreturn))
keep(const struct keeper *keeper, bool (*wake)(struct tnr_target *target))
{
	struct tnr_target *target = keeper->target;
	bool tried = false;

	for (;;) {
		bool wanted = false;

		tnr_target_close(target);
		for (int i = 0; i < SLOW_LOOKS && (!wanted || tried); i++) {
			usleep(LOOK_US);
			wanted = wanted || is_wanted(keeper);
		}
		/* A restore that has failed may have taken a GPU for a while. */
		if (!tnr_target_open(target, target->pid) ||
		    (!target->answer.awaits_restore && !tried) ||
		    (wanted ? wake(target) : tried))
			_exit(EXIT_SUCCESS);
		tried = wanted;
	}
}

static int open_memory(struct tnr_target *target)
{
	tnr_scoped char *path = tnr_format("/proc/%d/mem", target->pid);
	int memory = open(path, O_RDONLY | O_CLOEXEC);

	/* Yama lets only a process's parents look into it, unless it says so. */
	if (memory < 0 && !target->uses_module) {
		tnr_target_close(target);
		if (tnr_target_open(target, target->pid) &&
		    tnr_target_ask(target, TNR_PARK_ADMIT, NULL))
			memory = open(path, O_RDONLY | O_CLOEXEC);
	}
	if (memory < 0)
		tnr_cannot("look into", path);
	return memory;
}

static void detach(void)
{
	const int null = open("/dev/null", O_RDWR);
	sigset_t none;

	setsid();
	prctl(PR_SET_NAME, "tnr-keeper");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	close(null);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

bool tnr_keeper_start(struct tnr_target *target, pid_t holder,
		      bool (*wake)(struct tnr_target *target))
{
	struct keeper keeper = { target, holder, -1 };
	bool started = false;
	int ready[2];

	if (pipe2(ready, O_CLOEXEC))
		return tnr_cannot("make", "a pipe");
	fflush(NULL);
	if (!fork()) {
		keeper.memory = open_memory(target);
		if (keeper.memory < 0)
			_exit(EXIT_FAILURE);
		detach();
		tnr_write_all(ready[1], &(bool){ true }, sizeof(bool));
		keep(&keeper, wake);
	}
	tnr_target_close(target);
	close(ready[1]);
	if (read(ready[0], &started, sizeof(started)) <= 0)
		tnr_log("nothing watches process %d, so it stays parked until 'tnr-vgpu unpark %d'",
			target->pid, target->pid);
	close(ready[0]);
	return started;
}
