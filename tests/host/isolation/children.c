// SPDX-License-Identifier: MIT
/* Each way to start a program, without an environment. See ../isolation.sh. */
#include "lib/base/util.h"
#include "tests/client/case.h"

#include <fcntl.h>
#include <malloc.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL "/bin/sh"
/* Only the remote node is a device. The quotes must arrive as they are. */
#define COMMAND "test -c '/dev/nvidiactl' && test \"$0'$#\" = sh\\'0"

enum {
	EXECVE,
	EXECV,
	EXECVP,
	EXECVPE,
	EXECL,
	EXECLP,
	EXECLE,
	EXECVEAT,
	FEXECVE,
	RAW_EXECVE,
	RAW_EXECVEAT,
};

static char *const words[] = { "sh", "-c", COMMAND, NULL };
static char *const empty[] = { NULL };

static void exec_by(int way)
{
	switch (way) {
	case EXECVE:
		execve(SHELL, words, empty);
		break;
	case EXECV:
		execv(SHELL, words);
		break;
	case EXECVP:
		execvp("sh", words);
		break;
	case EXECVPE:
		execvpe("sh", words, empty);
		break;
	case EXECL:
		execl(SHELL, "sh", "-c", COMMAND, NULL);
		break;
	case EXECLP:
		execlp("sh", "sh", "-c", COMMAND, NULL);
		break;
	case EXECLE:
		execle(SHELL, "sh", "-c", COMMAND " && test $GIVEN = 1", NULL,
		       (char *[]){ "GIVEN=1", NULL });
		break;
	case EXECVEAT:
		execveat(AT_FDCWD, SHELL, words, empty, 0);
		break;
	case FEXECVE:
		fexecve(open(SHELL, O_RDONLY), words, empty);
		break;
	case RAW_EXECVE:
		syscall(SYS_execve, SHELL, words, NULL);
		break;
	case RAW_EXECVEAT:
		syscall(SYS_execveat, AT_FDCWD, SHELL, words, empty, 0);
		break;
	}
}

static void join(pid_t child)
{
	int status;

	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
}

/* The child borrows our memory, and must leave it as it was. */
static void execs(int way)
{
	size_t heap;
	pid_t child;

	clearenv();
	heap = mallinfo2().uordblks;
	child = vfork();
	if (!child) {
		exec_by(way); /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(127);
	}
	join(child);
	CHECK(!environ);
	CHECK_EQUAL(mallinfo2().uordblks, heap);
}

static void spawns(int search)
{
	pid_t child;

	if (search)
		CHECK(!posix_spawnp(&child, "sh", NULL, NULL, words, empty));
	else
		CHECK(!posix_spawn(&child, SHELL, NULL, NULL, words, empty));
	join(child);
}

static void by_system(int variant tnr_unused)
{
	clearenv();
	CHECK(system(NULL));
	CHECK_EQUAL(system(COMMAND " && exit 7"), 7 << 8);
	CHECK_EQUAL(system("kill -9 $$"), SIGKILL);
	CHECK(!environ);
}

static void by_popen(int variant tnr_unused)
{
	FILE *stream;

	unsetenv("LD_PRELOAD");
	stream = popen(COMMAND " && echo y", "r");
	CHECK(stream && fgetc(stream) == 'y' && fgetc(stream) == '\n');
	CHECK_EQUAL(pclose(stream), 0);
}

/* As setproctitle() does. */
static void overwritten(int variant tnr_unused)
{
	for (char **entry = environ; *entry; entry++)
		memset(*entry, 0, strlen(*entry));
	spawns(false);
}

/* getenv() takes the first, and the loader the last. */
static void named_twice(int variant tnr_unused)
{
	char first[4096], *list[] = { first, "LD_PRELOAD=", NULL };
	pid_t child;

	snprintf(first, sizeof(first), "LD_PRELOAD=%s", getenv("LD_PRELOAD"));
	CHECK(!posix_spawn(&child, SHELL, NULL, NULL, words, list));
	join(child);
}

static void itself(int variant tnr_unused)
{
	struct stat status;

	clearenv();
	CHECK(!stat("/dev/nvidiactl", &status) && S_ISCHR(status.st_mode));
}

const struct test_case test_cases[] = {
	{ "execve", execs, EXECVE },
	{ "execv", execs, EXECV },
	{ "execvp", execs, EXECVP },
	{ "execvpe", execs, EXECVPE },
	{ "execl", execs, EXECL },
	{ "execlp", execs, EXECLP },
	{ "execle", execs, EXECLE },
	{ "execveat", execs, EXECVEAT },
	{ "fexecve", execs, FEXECVE },
	{ "syscall-execve", execs, RAW_EXECVE },
	{ "syscall-execveat", execs, RAW_EXECVEAT },
	{ "posix_spawn", spawns, false },
	{ "posix_spawnp", spawns, true },
	{ "system", by_system, 0 },
	{ "popen", by_popen, 0 },
	{ "overwritten-environment", overwritten, 0 },
	{ "preload-named-twice", named_twice, 0 },
	{ "itself-after-clearenv", itself, 0 },
	{ 0 },
};
