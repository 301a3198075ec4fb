// SPDX-License-Identifier: MIT
#include "gpud/listener/layout.h"
#include "lib/base/log.h"

#include <sys/personality.h>
#include <sys/resource.h>

void tnr_layout_move_low(void)
{
	static const struct rlimit endless = { RLIM_INFINITY, RLIM_INFINITY };
	int now = personality(0xffffffff);

	/* The legacy layout starts a third of the way up. */
	if (now >= 0 && personality(now | ADDR_COMPAT_LAYOUT) >= 0)
		return;
	/*
	 * Docker's seccomp profile refuses that. But the kernel leaves five sixths
	 * of the addresses to a stack without a limit, and maps below them.
	 */
	if (setrlimit(RLIMIT_STACK, &endless))
		tnr_log("personality() is refused and the stack has a hard limit, so managed memory may collide with a worker's own: allow the one, or lift the other, as with Docker's --ulimit stack=-1");
}
