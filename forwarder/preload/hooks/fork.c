// SPDX-License-Identifier: MIT
/*
 * The calls that copy the address space. A fork handler would come too late for
 * borrowed memory: after those of an allocator, which take all its locks.
 */
#include "forwarder/preload/hook.h"
#include "forwarder/preload/memory/inheritance.h"
#include "forwarder/preload/service.h"

/* In a child, the handler has left nothing to finish. */
#define HOOK_FORK(name, arguments, ...)            \
	TNR_HOOK(int, name, __VA_ARGS__)           \
	{                                          \
		int result;                        \
                                                   \
		tnr_inheritance_prepare();         \
		result = TNR_NEXT(name) arguments; \
		tnr_inheritance_finish();          \
		return result;                     \
	}

/* clang-format off */
HOOK_FORK(fork, (), void)
HOOK_FORK(daemon, (stay, keep_files), int stay, int keep_files)
HOOK_FORK(forkpty, (master, name, modes, size),
	  int *master, char *name, const void *modes, const void *size)

TNR_HOOK_ALIAS(__fork, fork);
/* clang-format on */

/* This one runs no handlers. */
TNR_HOOK(pid_t, _Fork, void)
{
	pid_t child;

	tnr_inheritance_prepare();
	tnr_service_before_fork();
	child = TNR_NEXT(_Fork)();
	if (child)
		tnr_service_after_fork_in_parent();
	else
		tnr_service_after_fork_in_child();
	tnr_inheritance_finish();
	return child;
}
