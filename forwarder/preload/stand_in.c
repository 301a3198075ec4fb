// SPDX-License-Identifier: MIT
#include "forwarder/preload/stand_in.h"
#include "forwarder/preload/hook.h"

#define KERNEL_MASK_SIZE 8

/* Each takes its arguments as the kernel does, which ignores the spare ones. */
#define SYSTEM_CALL(name, number)                                              \
	static long call_##name(long a, long b, long c, long d, long e)        \
	{                                                                      \
		return tnr_hook_return(                                        \
			tnr_syscall(number, a, b, c, d, e, KERNEL_MASK_SIZE)); \
	}

SYSTEM_CALL(close_range, SYS_close_range)
SYSTEM_CALL(epoll_pwait2, SYS_epoll_pwait2)
SYSTEM_CALL(execveat, SYS_execveat)
SYSTEM_CALL(fstat, SYS_fstat)
SYSTEM_CALL(fstatat, SYS_newfstatat)
SYSTEM_CALL(lstat, SYS_lstat)
SYSTEM_CALL(mknod, SYS_mknod)
SYSTEM_CALL(mknodat, SYS_mknodat)
SYSTEM_CALL(stat, SYS_stat)

static void close_from(int first)
{
	tnr_syscall(SYS_close_range, first, ~0U, 0);
}

static long refuse(void)
{
	return tnr_hook_return(-ENOSYS);
}

void *tnr_stand_in_find(const char *name)
{
	static const struct {
		const char *name;
		void *function;
	} stand_ins[] = {
		{ "_Fork", refuse },
		{ "close_range", call_close_range },
		{ "closefrom", close_from },
		{ "epoll_pwait2", call_epoll_pwait2 },
		{ "execveat", call_execveat },
		{ "fstat", call_fstat },
		{ "fstatat", call_fstatat },
		{ "lstat", call_lstat },
		{ "mknod", call_mknod },
		{ "mknodat", call_mknodat },
		{ "stat", call_stat },
	};

	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++)
		if (!strcmp(stand_ins[i].name, name))
			return stand_ins[i].function;
	return NULL;
}
