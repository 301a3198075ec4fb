// SPDX-License-Identifier: MIT
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "forwarder/module/children.h"
#include "forwarder/module/process.h"
#include "forwarder/module/sessions.h"
#include "forwarder/module/trace.h"
#include "lib/base/log.h"

struct child {
	uint64_t session;
	struct tnr_report_process *entry;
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
    int stop, pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "tnr-session");
	close_all_but(stop, tnr_trace_inlet());
	if (getppid() != parent ||
	    tnr_process_serve(child->session, options, child->entry, stop))
		_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}

int tnr_child_start(uint64_t id, const struct tnr_session_options *options,
		    int stop)
{
	const struct child child = { id, tnr_sessions_add(options) };
	const pid_t parent = getpid();
	pid_t pid;

	if (!child.entry)
		return -EUSERS;
	pid = fork();
	if (!pid)
		run(&child, options, stop, parent);
	if (pid < 0) {
		int error = -errno;

		tnr_sessions_remove(child.entry, true);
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
				child->entry->pid, WTERMSIG(status));
		if (status)
			failed = child->session;
		tnr_sessions_remove(child->entry, status);
		free(child);
	}
	return failed;
}

void tnr_children_await(uint64_t deadline)
{
	sigset_t ended;
	uint64_t now;

	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	for (;;) {
		while (tnr_children_reap())
			;
		now = tnr_now();
		if (!children.count || now >= deadline)
			return;
		sigtimedwait(
			&ended, NULL,
			&(struct timespec){ (deadline - now) / TNR_SECOND,
					    (deadline - now) % TNR_SECOND });
	}
}
