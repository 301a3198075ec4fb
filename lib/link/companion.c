// SPDX-License-Identifier: MIT
#include "lib/link/companion.h"
#include "lib/io/local.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Messages are told apart by their size. */
#define BEAT_SIZE 1
#define DISMISSAL_SIZE 2

#define QUIET_MS (2 * TNR_PING_SECONDS * 1000)

void tnr_companion_tell(int socket, const struct tnr_pass *pass)
{
	tnr_local_send(socket, pass, sizeof(*pass), NULL, 0);
}

bool tnr_companion_beat(int socket)
{
	return tnr_local_send(socket, "", BEAT_SIZE, NULL, 0) != -EPIPE;
}

void tnr_companion_dismiss(int socket)
{
	tnr_local_send(socket, ".", DISMISSAL_SIZE, NULL, 0);
}

/* Returns whether gpud has answered, with yes or no. */
static bool visit(struct tnr_pass *pass, enum tnr_visit purpose)
{
	struct tnr_loop *loop = tnr_loop_create();
	char why[TNR_REASON_SIZE];
	int error = tnr_dial_visit(NULL, loop, pass, purpose, why);

	tnr_loop_destroy(loop);
	return !error || error == -EACCES;
}

/* A machine that shuts down must not wait for a gpud that is out of reach. */
static bool is_told_to_end(void)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, SIGTERM);
}

static void report_death(struct tnr_pass *pass)
{
	const uint64_t deadline = tnr_now() + (TNR_SERVER_PATIENCE_SECONDS +
					       pass->welcome.hold_seconds) *
						      TNR_SECOND;

	for (unsigned int failures = 0;
	     !visit(pass, TNR_VISIT_END) && tnr_now() < deadline &&
	     !is_told_to_end();
	     failures++)
		usleep(tnr_dial_pause(failures) / TNR_US);
}

/* It must outlast whatever ends the session, and hold nothing of that one's. */
static void detach(int socket)
{
	sigset_t all;
	int null;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "tnr-companion");
	prctl(PR_SET_DUMPABLE, 0);
	dup2(socket, STDIN_FILENO);
	null = open("/dev/null", O_WRONLY);
	dup2(null, STDOUT_FILENO);
	dup2(null, STDERR_FILENO);
	syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
}

void tnr_companion_main(int socket)
{
	static struct tnr_pass pass, message;
	struct pollfd session = { .fd = STDIN_FILENO, .events = POLLIN };
	ssize_t size = BEAT_SIZE;

	detach(socket);
	while (size > 0) {
		if (!poll(&session, 1, pass.welcome.session ? QUIET_MS : -1)) {
			visit(&pass, TNR_VISIT_HOLD);
			continue;
		}
		size = tnr_local_receive(session.fd, &message, sizeof(message),
					 NULL, 0, 0);
		if (size == sizeof(message))
			pass = message;
		else if (size == DISMISSAL_SIZE)
			tnr_pass_wipe(&pass);
	}
	if (pass.welcome.session)
		report_death(&pass);
	_exit(EXIT_SUCCESS);
}
