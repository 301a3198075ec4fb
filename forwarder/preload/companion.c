// SPDX-License-Identifier: MIT
/*
 * The application must not find a child that it has not made. So a child that
 * sends no signal starts the companion, and ends. Neither copies the address
 * space, and neither calls anything of libc's that we hook.
 */
#include "forwarder/preload/companion.h"
#include "forwarder/preload/hook.h"
#include "lib/base/log.h"
#include "lib/link/companion.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_SIZE 16384
#define FLAGS (CLONE_VM | CLONE_VFORK | CLONE_UNTRACED)

struct launch {
	int socket;
	/* Of the last execve() that has returned. */
	long error;
	_Alignas(16) char stacks[2][STACK_SIZE];
};

/* Where tnr-vgpu finds this library, the other way round. */
static const char *const places[] = { "tnr-vgpu", "../../bin/tnr-vgpu" };
static char programs[ARRAY_SIZE(places)][PATH_MAX];
static char library_path[PATH_MAX];

void tnr_companion_prepare(void)
{
	const char *slash;
	Dl_info self;

	if (**programs || !dladdr(tnr_companion_prepare, &self))
		return;
	slash = strrchr(self.dli_fname, '/');
	for (size_t i = 0; slash && i < ARRAY_SIZE(places); i++)
		snprintf(programs[i], sizeof(*programs), "%.*s/%s",
			 (int)(slash - self.dli_fname), self.dli_fname,
			 places[i]);
	snprintf(library_path, sizeof(library_path), "LD_LIBRARY_PATH=%s",
		 getenv("LD_LIBRARY_PATH") ?: "");
}

static int execute(void *argument)
{
	char *const arguments[] = { "tnr-vgpu", TNR_COMPANION_ARGUMENT, NULL };
	char *const environment[] = { library_path, NULL };
	struct launch *launch = argument;
	long error = 0;

	tnr_syscall(SYS_dup2, launch->socket, STDIN_FILENO);
	tnr_syscall(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		error = tnr_syscall(SYS_execve, programs[i], arguments,
				    environment);
	launch->error = error;
	return EXIT_FAILURE;
}

static int start_and_end(void *argument)
{
	struct launch *launch = argument;

	if (clone(execute, launch->stacks[1] + STACK_SIZE, FLAGS, launch) < 0)
		launch->error = -errno;
	return EXIT_SUCCESS;
}

int tnr_companion_start(struct tnr_port *port tnr_unused)
{
	struct launch launch = { 0 };
	int pair[2] = { -1, -1 };
	pid_t child = -1;

	if (!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) {
		launch.socket = pair[1];
		child = clone(start_and_end, launch.stacks[0] + STACK_SIZE,
			      FLAGS, &launch);
	}
	if (child < 0)
		launch.error = -errno;
	else
		tnr_syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
	close(pair[1]);
	if (!launch.error)
		return pair[0];

	close(pair[0]);
	tnr_log("cannot start tnr-vgpu as this process's companion: %s; if the process is stopped or killed, gpud waits for hold-time",
		strerror(-launch.error));
	return -1;
}
