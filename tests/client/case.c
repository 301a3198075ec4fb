/* SPDX-License-Identifier: MIT */
/* The main() of every test program, and what its cases may ask of it. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/util.h"
#include "tests/client/case.h"
#include "tests/sim/interface.h"

#define LONGEST_NAP (40 * TNR_US)
#define GUEST_SHARE 8
#define CASE_SECONDS 200

static uint64_t random_state;

static unsigned long setting(const char *name, unsigned long fallback)
{
	const char *value = getenv(name);

	return value && *value ? strtoul(value, NULL, 0) : fallback;
}

void case_note(const char *format, ...)
{
	char text[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDOUT_FILENO, "# %s\n", text);
}

void case_fail(const char *file, int line, const char *format, ...)
{
	char text[300];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	case_note("%s:%d: %s", file, line, text);
	_exit(EXIT_FAILURE);
}

uint32_t case_random(void)
{
	return sim_random(&random_state);
}

unsigned int case_scale(void)
{
	return setting("TNR_TEST_SCALE", 1);
}

unsigned int case_rounds(unsigned int usual)
{
	return usual * case_scale();
}

/*
 * The module runs in an emulator, where everything takes many times as long.
 * That widens each race as much, and both ports share the code under test.
 */
size_t port_size(size_t usual)
{
	const char *port = getenv("TNR_PORT") ?: "";

	return strcmp(port, "module") ? usual : usual / GUEST_SHARE;
}

unsigned int port_rounds(unsigned int usual)
{
	/* Only a second round meets what the first has left behind. */
	return case_rounds(tnr_max(port_size(usual), 2));
}

bool case_has_hints(void)
{
	return strcmp(getenv("TNR_HINTS") ?: "", "0");
}

void case_sleep(unsigned int milliseconds)
{
	usleep(milliseconds * 1000);
}

void case_dawdle(unsigned int microseconds)
{
	uint64_t end = tnr_now() + case_random() % (microseconds * TNR_US);

	while (tnr_now() < end)
		continue;
}

void case_nap(void)
{
	const struct timespec time = { 0, 1 + case_random() % LONGEST_NAP };

	nanosleep(&time, NULL);
}

/* The time limit is kept out here, so that a case may use SIGALRM. */
static int wait_or_kill(pid_t child, const sigset_t *child_ended)
{
	struct timespec limit = {
		setting("TNR_TEST_CASE_TIMEOUT", CASE_SECONDS), 0
	};
	int status = 0;

	while (!waitpid(child, &status, WNOHANG)) {
		if (sigtimedwait(child_ended, NULL, &limit) < 0) {
			case_note("no end after %ld seconds", limit.tv_sec);
			kill(child, SIGKILL);
		}
	}
	return status;
}

static bool run_case(const struct test_case *test)
{
	uint64_t seed = setting("TNR_TEST_SEED", 1), start = tnr_now();
	sigset_t child_ended;
	pid_t child;
	int status;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, NULL);

	child = fork();
	CHECK(child >= 0);
	if (!child) {
		random_state = seed;
		prctl(PR_SET_TIMERSLACK, 1);
		test->run(test->variant);
		exit(EXIT_SUCCESS);
	}

	status = wait_or_kill(child, &child_ended);
	if (WIFSIGNALED(status))
		case_note("%s", strsignal(WTERMSIG(status)));
	if (status)
		case_note("TNR_TEST_SEED=%lu", seed);
	if (tnr_now() - start > 3 * TNR_SECOND)
		case_note("%llu s", (tnr_now() - start) / TNR_SECOND);
	dprintf(STDOUT_FILENO, "%sok %s\n", status ? "not " : "", test->name);
	return !status;
}

static bool run_cases_that_start(const char *prefix)
{
	bool found = false, passed = true;

	for (const struct test_case *test = test_cases; test->name; test++) {
		if (strncmp(test->name, prefix, strlen(prefix)))
			continue;
		found = true;
		passed &= run_case(test);
	}
	if (!found)
		dprintf(STDOUT_FILENO, "not ok %s: no such case\n", prefix);
	return found && passed;
}

int main(int argc, char **argv)
{
	bool passed = true;

	if (argc == 1)
		return !run_cases_that_start("");
	if (!strcmp(argv[1], "--list")) {
		for (const struct test_case *test = test_cases; test->name;
		     test++)
			puts(test->name);
		return EXIT_SUCCESS;
	}
	for (int i = 1; i < argc; i++)
		passed &= run_cases_that_start(argv[i]);
	return !passed;
}
