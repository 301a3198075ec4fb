// SPDX-License-Identifier: MIT
/* The two ways in which a holder starts: beside a job, and as a machine's service. */
#include "cli/options.h"
#include "cli/pool/holder.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/io/local.h"
#include "lib/link/holder.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* Past those that a shell script names. */
#define FIRST_FREE_FD 10
#define LISTENER_FD (STDERR_FILENO + 1)

static int listen_for(const char *stem)
{
	tnr_scoped char *name = tnr_holder_socket(stem);
	const int socket = tnr_local_listen(name);

	if (socket == -EADDRINUSE)
		tnr_log("another process holds this lease");
	else if (socket < 0)
		tnr_log("cannot make a socket: %s", strerror(-socket));
	return socket;
}

static char *make_label(const char *program)
{
	const struct passwd *user = getpwuid(geteuid());
	struct utsname machine;

	uname(&machine);
	if (!program)
		return tnr_format("%s", machine.nodename);
	return tnr_format("%s@%s, pid %d, %s", user ? user->pw_name : "",
			  machine.nodename, getpid(), basename(program));
}

static int move_up(int fd)
{
	const int moved = fcntl(fd, F_DUPFD, FIRST_FREE_FD);

	close(fd);
	return moved;
}

/* It must outlast whatever ends the job, and hold nothing of that but its log. */
static void __attribute__((noreturn))
hold_for_job(struct tnr_holder_setup *setup, const char *folder, char **program)
{
	sigset_t all;
	int status;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	setsid();
	prctl(PR_SET_NAME, "tnr-holder");
	/* Whoever kills the job by its command line must not hit us. */
	for (; *program; program++)
		explicit_bzero(*program, strlen(*program));
	setup->job->pipe = dup2(setup->job->pipe, STDIN_FILENO);
	setup->listener = dup3(setup->listener, LISTENER_FD, O_CLOEXEC);
	dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
	if (fcntl(STDERR_FILENO, F_GETFD) < 0)
		dup2(STDOUT_FILENO, STDERR_FILENO);
	close_range(LISTENER_FD + 1, ~0U, 0);
	/* systemd-tmpfiles spares a folder that is locked. */
	flock(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), LOCK_SH);

	status = chdir("/") ?: tnr_holder_serve(setup);
	rmdir(folder);
	_exit(status);
}

/* The program must not find a child that it has not made. */
static bool spawn(struct tnr_holder_setup *setup, const char *folder,
		  char **program)
{
	int ends[2];
	pid_t child;

	setup->listener = listen_for(setup->stem);
	if (setup->listener < 0)
		return false;
	setup->listener = move_up(setup->listener);
	if (setup->listener < 0 || pipe(ends) ||
	    (setup->job->pipe = move_up(ends[0])) < 0 || move_up(ends[1]) < 0)
		return tnr_cannot("make", "a pipe");
	fflush(NULL);
	child = fork();
	if (!child && !fork())
		hold_for_job(setup, folder, program);
	if (!child)
		_exit(EXIT_SUCCESS);
	if (child < 0)
		return tnr_cannot("start", "a process");
	waitpid(child, NULL, 0);
	close(setup->listener);
	close(setup->job->pipe);
	return true;
}

static bool await_lease(struct tnr_client_config *config, const char *stem,
			bool waits)
{
	char why[TNR_REASON_SIZE];
	struct tnr_pass pass;
	int socket;

	tnr_pass_init(&pass, "", stem);
	pass.pid = getpid();
	pass.pid_namespace = tnr_pid_namespace();
	/* The socket stays open until the program starts. */
	if (tnr_holder_ask(&pass, waits ? TNR_WAIT_IN_QUEUE : TNR_WAIT_NOT,
			   &socket, why)) {
		tnr_log("%s", why);
		return false;
	}
	config->server = tnr_format("%s", pass.server);
	config->key_file = tnr_format("%s", pass.key_file);
	return true;
}

bool tnr_holder_start(struct tnr_client_config *config, char **program,
		      bool waits)
{
	const char *temporary = getenv("TMPDIR");
	tnr_scoped char *folder =
		tnr_format("%s/tnr-vgpu.XXXXXX",
			   temporary && *temporary == '/' ? temporary : "/tmp");
	tnr_scoped char *label = make_label(*program);
	tnr_scoped char *stem = NULL;
	struct tnr_job job = { .first = getpid() };
	struct tnr_holder_setup setup = { config, .kind = "run", .label = label,
					  .job = &job };
	uint64_t number;

	if (!mkdtemp(folder))
		return tnr_cannot("create", folder);
	tnr_random(&number, sizeof(number));
	stem = tnr_format("%s/" TNR_HOLDER_PREFIX "%016lx", folder, number);
	setup.stem = setup.identity = job.mark = stem;
	if (spawn(&setup, folder, program))
		return await_lease(config, stem, waits);
	rmdir(folder);
	return false;
}

static int hold(int argc, char **argv)
{
	static struct tnr_client_config config;
	struct tnr_holder_setup setup = { &config, TNR_MACHINE_HOLDER,
					  .kind = "machine" };
	struct tnr_options options;
	char boot_id[64];

	tnr_options_parse(&options, &tnr_hold_command, argc, argv, 0);
	if (tnr_needs_root("hold") ||
	    tnr_client_config_read(&config, options.given[TNR_OPTION_CONFIG]))
		return EXIT_FAILURE;
	if (!config.gpus || !config.server)
		return EXIT_SUCCESS;

	/* So that the next holder finds the lease of the programs that run. */
	tnr_read_file("/proc/sys/kernel/random/boot_id", boot_id,
		      sizeof(boot_id));
	setup.identity = boot_id;
	setup.label = make_label(NULL);
	setup.listener = listen_for(setup.stem);
	_exit(setup.listener < 0 ? EXIT_FAILURE : tnr_holder_serve(&setup));
}

const struct tnr_command tnr_hold_command = {
	.name = "hold",
	.arguments = "[--config FILE]",
	.summary =
		"Lease GPUs for this machine's programs, as they come and go",
	.options = TNR_TAKES(CONFIG),
	.details =
		"Needs root; tnr-lease.service runs it beside the forwarder. It ends at once unless\n"
		"the configuration has 'gpus', as after 'attach --gpus'.\n",
	.run = hold,
};
