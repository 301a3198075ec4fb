// SPDX-License-Identifier: MIT
/*
 * Hooks that start a program. Inside libc these reach each other past any hook,
 * so each needs its own.
 */
#include "forwarder/preload/hooks/environment.h"
#include "forwarder/preload/hook.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

TNR_HOOK(int, execve, const char *path, char *const *argv, char *const *envp)
{
	return TNR_NEXT(execve)(path, argv, tnr_environment_for_child(envp));
}

TNR_HOOK(int, execvpe, const char *file, char *const *argv, char *const *envp)
{
	return TNR_NEXT(execvpe)(file, argv, tnr_environment_for_child(envp));
}

TNR_HOOK(int, fexecve, int fd, char *const *argv, char *const *envp)
{
	return TNR_NEXT(fexecve)(fd, argv, tnr_environment_for_child(envp));
}

TNR_HOOK(int, execveat, int at, const char *path, char *const *argv,
	 char *const *envp, int flags)
{
	return TNR_NEXT(execveat)(at, path, argv,
				  tnr_environment_for_child(envp), flags);
}

/* A library behind us may hook only these, so they stay what they are if they can. */
TNR_HOOK(int, execv, const char *path, char *const *argv)
{
	char *const *envp = tnr_environment_for_child(environ);

	return envp == environ ? TNR_NEXT(execv)(path, argv) :
				 TNR_NEXT(execve)(path, argv, envp);
}

TNR_HOOK(int, execvp, const char *file, char *const *argv)
{
	char *const *envp = tnr_environment_for_child(environ);

	return envp == environ ? TNR_NEXT(execvp)(file, argv) :
				 TNR_NEXT(execvpe)(file, argv, envp);
}

/* Takes words up to a NULL, and copies them if there is an @argv. Counts all. */
static size_t take_words(char **argv, const char *word, va_list *rest)
{
	for (size_t count = 0;; word = va_arg(*rest, char *)) {
		if (argv)
			argv[count] = (char *)word;
		count++;
		if (!word)
			return count;
	}
}

#define HOOK_LISTED(name, call)                                                \
	TNR_HOOK(int, name, const char *path, const char *first, ...)          \
	{                                                                      \
		va_list rest;                                                  \
		char **argv;                                                   \
		int result;                                                    \
                                                                               \
		va_start(rest, first);                                         \
		argv = alloca(take_words(NULL, first, &rest) * sizeof(*argv)); \
		va_end(rest);                                                  \
		va_start(rest, first);                                         \
		take_words(argv, first, &rest);                                \
		result = call;                                                 \
		va_end(rest);                                                  \
		return result;                                                 \
	}

/* pidfd_spawn() came with glibc 2.39. Who finds ours alone falls back on ENOSYS. */
#define HOOK_SPAWN(name)                                                      \
	TNR_HOOK(int, name, int *child, const char *path,                     \
		 const posix_spawn_file_actions_t *actions,                   \
		 const posix_spawnattr_t *attributes, char *const *argv,      \
		 char *const *envp)                                           \
	{                                                                     \
		if (!TNR_NEXT(name))                                          \
			return ENOSYS;                                        \
		return TNR_NEXT(name)(child, path, actions, attributes, argv, \
				      tnr_environment_for_child(envp));       \
	}

/* clang-format off */
HOOK_LISTED(execl, hook_execv(path, argv))
HOOK_LISTED(execlp, hook_execvp(path, argv))
HOOK_LISTED(execle, hook_execve(path, argv, va_arg(rest, char **)))
HOOK_SPAWN(posix_spawn)
HOOK_SPAWN(posix_spawnp)
HOOK_SPAWN(pidfd_spawn)
HOOK_SPAWN(pidfd_spawnp)
/* clang-format on */

static void put_quoted(FILE *stream, const char *word)
{
	fputs(" '", stream);
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\'", stream);
		fputc(*word, stream);
	}
	fputc('\'', stream);
}

/*
 * system() and popen() take no environment, and other threads may be reading
 * ours. So their shell sets what it lacks, and becomes the shell that was meant.
 * Leaves @script NULL if @command will do. Returns false without memory.
 */
static bool wrap_command(const char *command, char **script)
{
	struct tnr_environment environment;
	FILE *stream;
	char **change;
	size_t size;
	bool failed;

	if (!command || !tnr_environment_examine(&environment, environ))
		return true;
	stream = open_memstream(script, &size);
	if (!stream)
		return false;

	fputs("export", stream);
	change =
		tnr_environment_changes(&environment, alloca(environment.size));
	for (; *change; change++)
		put_quoted(stream, *change);
	fputs("; exec /bin/sh -c --", stream);
	put_quoted(stream, command);
	fputs(" sh", stream);

	failed = ferror(stream);
	return !fclose(stream) && !failed;
}

TNR_HOOK(int, system, const char *command)
{
	tnr_scoped char *script = NULL;

	if (!wrap_command(command, &script))
		return -1;
	return TNR_NEXT(system)(script ?: command);
}

TNR_HOOK(FILE *, popen, const char *command, const char *mode)
{
	tnr_scoped char *script = NULL;

	if (!wrap_command(command, &script))
		return NULL;
	return TNR_NEXT(popen)(script ?: command, mode);
}
