// SPDX-License-Identifier: MIT
/*
 * Linked into each program that has a sanitizer. The settings are here, since
 * neither files nor the environment reach a worker in its sandbox, or a guest.
 */
#include "lib/base/util.h"

#include <sys/personality.h>
#include <sys/resource.h>

#define FOR_THE_RUNTIME __attribute__((visibility("default")))

int __real_setrlimit(int resource, const struct rlimit *limit);
int __real_personality(unsigned long persona);

/* Shadow memory counts as terabytes of data. */
int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
	return resource == RLIMIT_DATA ? 0 : __real_setrlimit(resource, limit);
}

#ifdef __SANITIZE_THREAD__
/* TSan keeps the addresses of the legacy layout for itself. */
int __wrap_personality(unsigned long persona)
{
	return persona == 0xffffffff ? __real_personality(persona) : 0;
}

FOR_THE_RUNTIME const char *__tsan_default_options(void)
{
	/* The forwarder forks beside its node sync; a child starts helpers. */
	return "halt_on_error=1:die_after_fork=0";
}
#else
int __wrap_personality(unsigned long persona)
{
	return __real_personality(persona);
}
#endif
