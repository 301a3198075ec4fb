// SPDX-License-Identifier: MIT
#include "forwarder/preload/memory/gate.h"
#include "forwarder/preload/hook.h"
#include "lib/base/tuning.h"

/*
 * Each side stores its own and then loads the other's. All four accesses are
 * sequentially consistent, so at least one side sees the other.
 */
static atomic_bool closed;
static atomic_uint forking;

static void nap(void)
{
	const struct timespec time = { 0, 20 * TNR_US };

	tnr_syscall(SYS_nanosleep, &time, NULL);
}

/*
 * A fork that outlasts the patience either holds the kernel's lock on the
 * address space, for which we then wait, or waits for a thread that needs us.
 */
void tnr_gate_close(void)
{
	uint64_t deadline = 0;

	for (closed = true; forking; closed = true) {
		deadline = deadline ?: tnr_now() + TNR_FORK_PATIENCE;
		if (tnr_now() > deadline)
			return;
		closed = false;
		nap();
	}
}

void tnr_gate_open(void)
{
	closed = false;
}

void tnr_gate_enter(void)
{
	forking++;
	while (closed)
		nap();
}

void tnr_gate_leave(void)
{
	forking--;
}

void tnr_gate_reset(void)
{
	forking = 0;
	closed = false;
}
