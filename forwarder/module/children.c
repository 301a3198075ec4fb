// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "forwarder/module/children.h"
#include "forwarder/module/process.h"
#include "forwarder/module/sessions.h"
#include "forwarder/module/trace.h"
#include "lib/base/log.h"

#define STOP_POLL_US 10000

struct child {
	uint64_t session;
	struct tnr_slot *slot;
};

/* By pid. */
static struct tnr_map children;

/* The forwarder's control must close when it dies, and so its sockets. */
static void close_all_but(unsigned int one, unsigned int other)
{
	const unsigned int kept[] = { tnr_min(one, other), tnr_max(one, other),
				      UINT32_MAX };
	unsigned int first = STDERR_FILENO + 1;

	for (size_t i = 0; i < ARRAY_SIZE(kept); first = kept[i++] + 1)
		if (first < kept[i])
			close_range(first, kept[i] - 1, 0);
}

static void __attribute__((noreturn))
run(const struct child *child, const struct tnr_session_options *options,
    int lock)
{
	prctl(PR_SET_NAME, "tnr-session");
	close_all_but(lock, tnr_trace_inlet());
	_exit(tnr_process_serve(child->session, options, child->slot) ?
		      EXIT_FAILURE :
		      EXIT_SUCCESS);
}

int tnr_child_start(uint64_t id, const struct tnr_session_options *options)
{
	int lock, error;
	const struct child child = { id, tnr_sessions_add(options, &lock) };
	pid_t pid;

	if (!child.slot)
		return -EUSERS;
	pid = fork();
	if (!pid)
		run(&child, options, lock);
	error = -errno;
	close(lock);
	if (pid < 0) {
		tnr_sessions_remove(child.slot, true);
		return error;
	}
	tnr_map_put(&children, pid,
		    memcpy(tnr_zalloc(sizeof(child)), &child, sizeof(child)));
	return 0;
}

uint64_t tnr_children_reap(void)
{
	uint64_t failed = 0;
	int status;
	pid_t pid;

	while (!failed && (pid = waitpid(-1, &status, WNOHANG)) > 0) {
		struct child *child = tnr_map_remove(&children, pid);

		/* As the first process of a container, it inherits orphans. */
		if (!child)
			continue;
		if (WIFSIGNALED(status))
			tnr_log("process %u loses its GPU: its session was ended by signal %d",
				child->slot->entry.pid, WTERMSIG(status));
		if (status)
			failed = child->session;
		tnr_sessions_remove(child->slot, status);
		free(child);
	}
	return failed;
}

void tnr_children_stop(uint64_t deadline)
{
	while (tnr_sessions_stop() && tnr_now() < deadline) {
		usleep(STOP_POLL_US);
		while (tnr_children_reap())
			;
	}
}
