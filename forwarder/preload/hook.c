// SPDX-License-Identifier: MIT
#include "forwarder/preload/hook.h"
#include "forwarder/preload/stand_in.h"

#include <dlfcn.h>

tnr_dlsym_function *tnr_hook_next_dlsym(void)
{
	static tnr_dlsym_function *_Atomic next;

	if (!next)
		next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	return next;
}

void *tnr_hook_resolve(struct tnr_hook *hook)
{
	int saved_errno = errno;

	hook->next = tnr_hook_next_dlsym()(RTLD_NEXT, hook->name) ?:
			     tnr_stand_in_find(hook->name);
	errno = saved_errno;
	return hook->next;
}

void tnr_hook_resolve_all(void)
{
	static atomic_bool resolved;
	struct tnr_hook *hook;

	if (resolved)
		return;
	tnr_for_each_hook(hook)
		tnr_hook_next(hook);
	/* Some names are not in every libc, which is not the caller's error. */
	dlerror();
	resolved = true;
}
