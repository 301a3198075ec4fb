// SPDX-License-Identifier: MIT
/* Descriptors, calls and events of the preload port. */
#include "tests/host/preload/orders.h"

#include <dirent.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

enum {
	BY_POLL,
	BY_POLL_PRI,
	BY_PPOLL,
	BY_SELECT,
	BY_EXCEPT,
	BY_EPOLL
};
enum {
	BY_FORK,
	BY_RAW_FORK
};

/* What a program built for an old glibc calls. */
int old_fstat(int version, int fd, struct stat *status);
__asm__(".symver old_fstat, __fxstat@GLIBC_2.2.5");

static uint64_t ticket_of(int ctl, int fd)
{
	return TELL(ctl, NAME_FD, .value = fd).value;
}

static int count_entries(const char *path)
{
	DIR *folder = opendir(path);
	int count = -2;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void starts_only_when_needed(int variant tnr_unused)
{
	CHECK(!close(open("/dev/null", O_RDWR)));
	CHECK(!fclose(fopen("/proc/devices", "r")));
	CHECK_EQUAL(count_entries("/proc/self/task"), 1);
	open_ctl();
	CHECK_EQUAL(count_entries("/proc/self/task"), 2);
}

static void looks_like_a_device(int variant tnr_unused)
{
	int fd = open("/dev/nvidia3", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	struct stat node, file;
	struct statx extended;
	char link[64], target[64] = "";

	CHECK(!stat("/dev/nvidia3", &node) && S_ISCHR(node.st_mode));
	CHECK_EQUAL(node.st_rdev, makedev(195, PUPPET_MINOR));
	CHECK(!fstat(dup(fd), &file) && !memcmp(&file, &node, sizeof(node)));
	CHECK(!old_fstat(1, fd, &file) && file.st_rdev == node.st_rdev);
	CHECK(!fstatat(fd, "", &file, AT_EMPTY_PATH) && S_ISCHR(file.st_mode));
	CHECK(!statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended));
	CHECK_EQUAL(extended.stx_rdev_major, 195);

	sprintf(link, "/proc/self/fd/%d", fd);
	CHECK(readlink(link, target, sizeof(target)) > 0);
	CHECK(!strcmp(target, "/dev/nvidia3"));
	CHECK_EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
	CHECK_EQUAL(fcntl(open_ctl(), F_GETFD), 0);
	CHECK_FAILS(open("/dev/nvidia0", O_RDWR), ENOENT);
}

static void cannot_be_sidestepped(int variant tnr_unused)
{
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	int (*found)(const char *, int, ...) = dlsym(libc, "open64");
	int dev = open("/dev", O_RDONLY);

	counter(found("/dev/nvidiactl", O_RDWR), FAULTS);
	counter(openat(dev, "./../dev//nvidiactl", O_RDWR), FAULTS);
	counter(syscall(SYS_openat, dev, "nvidiactl", O_RDWR), FAULTS);
	counter(open("/dev/char/195:255", O_RDWR), FAULTS);
	counter(fileno(fopen("/dev/nvidiactl", "r+")), FAULTS);
	/* This is us only if the lookup started from this program. */
	CHECK(dlsym(RTLD_NEXT, "open") == dlsym(RTLD_DEFAULT, "open"));
}

static void checks_pointers(int variant tnr_unused)
{
	static uint8_t bytes[70000];
	uint8_t *pages = mmap(NULL, 2 * PAGE, PROT_READ,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ctl = open_ctl();

	TELL(ctl, INCREMENT, .address = (uintptr_t)bytes,
	     .count = sizeof(bytes));
	CHECK(bytes[0] == 1 && bytes[sizeof(bytes) - 1] == 1);

	munmap(pages + PAGE, PAGE);
	CHECK_FAILS(ioctl(ctl, ORDER, NULL), EFAULT);
	CHECK_FAILS(ioctl(ctl, ORDER, pages + PAGE - 8), EFAULT);
	CHECK_EQUAL(TRY(ctl, INCREMENT, .address = (uintptr_t)pages,
			.count = 8),
		    -EFAULT);
	CHECK_EQUAL(TRY(ctl, INCREMENT, .address = -4, .count = 8), -EFAULT);
	CHECK_EQUAL(TRY(ctl, NAME_FD, .value = STDOUT_FILENO), -EBADF);
	CHECK_EQUAL(TRY(ctl, NAME_FD, .value = -1), -EBADF);
}

static int shared_ctl;

static void increment_once(int number tnr_unused)
{
	uint8_t byte = 0;

	TELL(shared_ctl, INCREMENT, .address = (uintptr_t)&byte, .count = 1);
	CHECK_EQUAL(byte, 1);
}

static void *call_often(void *argument)
{
	for (int i = 0; i < 200; i++) {
		increment_once(0);
		CHECK(!close(open_ctl()));
	}
	return argument;
}

static void survives_threads_and_signals(int variant tnr_unused)
{
	struct sigaction action = { .sa_handler = increment_once };
	struct itimerval fast = { { 0, 500 }, { 0, 500 } };
	pthread_t threads[16];

	shared_ctl = open_ctl();
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &fast, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, call_often, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	CHECK_EQUAL(counter(shared_ctl, RELEASES), 200 * ARRAY_SIZE(threads));
	signal(SIGALRM, SIG_IGN);
}

static void hears_the_last_close(int variant tnr_unused)
{
	int ctl = open_ctl(), fd = open_ctl(), copy = dup(fd);

	close(fd);
	CHECK_EQUAL(counter(ctl, RELEASES), 0);
	syscall(SYS_close, copy);
	CHECK_EQUAL(counter(ctl, RELEASES), 1);
	dup2(ctl, open_ctl());
	CHECK_EQUAL(counter(ctl, RELEASES), 2);
}

static bool has_event(int fd, int how)
{
	struct pollfd wanted = { fd, how == BY_POLL_PRI ? POLLPRI : POLLIN, 0 };
	struct epoll_event event = { EPOLLIN | EPOLLPRI, { .u64 = 77 } };
	struct timeval brief = { 0, 1000 };
	static int epoll;
	fd_set set;

	FD_ZERO(&set);
	FD_SET(fd, &set);
	switch (how) {
	case BY_SELECT:
		return select(fd + 1, &set, NULL, NULL, &brief) == 1;
	case BY_EXCEPT:
		return select(fd + 1, NULL, NULL, &set, &brief) == 1;
	case BY_PPOLL:
		return ppoll(&wanted, 1, &(struct timespec){ 0 }, NULL) == 1;
	case BY_EPOLL:
		if (!epoll)
			epoll_ctl(epoll = epoll_create1(0), EPOLL_CTL_ADD, fd,
				  &event);
		return epoll_wait(epoll, &event, 1, 1) == 1 &&
		       event.data.u64 == 77 &&
		       event.events == (EPOLLIN | EPOLLPRI);
	default:
		return poll(&wanted, 1, 1) == 1 &&
		       wanted.revents == wanted.events;
	}
}

static void reports_an_event_once(int how)
{
	int ctl = open_ctl();

	CHECK(!has_event(ctl, how));
	for (int i = 0; i < 1000; i++)
		TELL(ctl, RAISE_EVENT);
	CHECK(has_event(ctl, how));
	CHECK(!has_event(ctl, how));
}

static void serves_a_child(int how)
{
	int ctl = open_ctl(), fd = open_ctl();
	struct pollfd wanted = { fd, POLLIN, 0 };
	uint64_t ticket = ticket_of(ctl, fd);
	pid_t child = how == BY_FORK ? fork() : syscall(SYS_fork);

	if (!child) {
		CHECK_EQUAL(ticket_of(ctl, fd), ticket);
		TELL(fd, RAISE_EVENT);
		CHECK_EQUAL(poll(&wanted, 1, -1), 1);
		close(dup(fd));
		CHECK_EQUAL(counter(ctl, RELEASES), 0);
		close(fd);
		CHECK_EQUAL(counter(ctl, RELEASES), 1);
		exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(status_of(child), 0);
	CHECK_EQUAL(counter(ctl, RELEASES), 0);
	close(fd);
	CHECK_EQUAL(counter(ctl, RELEASES), 1);
}

static void outlives_a_killed_child(int variant tnr_unused)
{
	int ctl = open_ctl(), fd = open_ctl();
	pid_t child = fork();

	if (!child)
		for (;;)
			counter(fd, FAULTS);
	close(fd);
	CHECK_EQUAL(counter(ctl, RELEASES), 0);
	kill(child, SIGKILL);
	status_of(child);
	while (!counter(ctl, RELEASES))
		case_sleep(1);
}

static void receive_file(int socket, void *argument tnr_unused)
{
	int fd = peer_receive_fd(socket);

	peer_send(socket, ticket_of(open_ctl(), fd));
}

static void travels_over_a_socket(int variant tnr_unused)
{
	struct peer peer = peer_start(receive_file, NULL);
	int fd = open_ctl();

	peer_send_fd(peer.socket, fd);
	CHECK_EQUAL(peer_receive(peer.socket), ticket_of(fd, fd));
	peer_join(&peer);
}

static void survives_exec(int variant tnr_unused)
{
	const char *inherited = getenv("INHERITED_TICKET");
	char text[32];
	pid_t child;

	if (inherited) {
		CHECK_EQUAL(ticket_of(STDIN_FILENO, STDIN_FILENO),
			    strtoull(inherited, NULL, 10));
		return;
	}

	dup2(open_ctl(), STDIN_FILENO);
	sprintf(text, "%lu", ticket_of(STDIN_FILENO, STDIN_FILENO));
	child = fork();
	if (!child) {
		setenv("INHERITED_TICKET", text, true);
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		execl("/proc/self/exe", "files", "a file survives exec", NULL);
		FAIL("cannot exec: %m");
	}
	CHECK_EQUAL(status_of(child), 0);
}

static void survives_closing_all_else(int variant tnr_unused)
{
	int ctl = open_ctl();

	closefrom(ctl + 1);
	for (int fd = ctl + 1; fd < 100; fd++)
		CHECK_EQUAL(dup2(STDERR_FILENO, fd), fd);
	for (int fd = ctl + 1; fd < 200; fd++)
		close(fd);
	counter(ctl, FAULTS);

	CHECK(!syscall(SYS_close_range, ctl, ~0U, 0));
	counter(open_ctl(), FAULTS);
}

static void opens_anew_after_failure(int variant tnr_unused)
{
	struct pollfd wanted = { open_ctl(), POLLIN, 0 };
	int ctl;

	TELL(wanted.fd, FAIL_SESSION);
	CHECK_EQUAL(poll(&wanted, 1, -1), 1);
	CHECK_EQUAL(wanted.revents, POLLHUP);
	CHECK_EQUAL(TRY(wanted.fd, COUNT), -EIO);

	ctl = open_ctl();
	CHECK_EQUAL(TRY(wanted.fd, COUNT), -EIO);
	close(wanted.fd);
	CHECK_EQUAL(counter(ctl, RELEASES), 0);
}

static __attribute__((destructor)) void call_at_the_very_end(void)
{
	if (getenv("PUPPET_SAYS_FAREWELL"))
		increment_once(0);
}

static void ends_after_the_destructors(int variant tnr_unused)
{
	char said[64] = "";
	int ends[2];
	pid_t child;

	CHECK(!pipe(ends));
	child = fork();
	if (!child) {
		dup2(ends[1], STDERR_FILENO);
		setenv("PUPPET_SAYS_FAREWELL", "1", true);
		shared_ctl = open_ctl();
		exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	CHECK_EQUAL(status_of(child), 0);
	CHECK(read(ends[0], said, sizeof(said) - 1) > 0);
	CHECK(!strcmp(said, PUPPET_FAREWELL));
}

const struct test_case test_cases[] = {
	{ "the thread starts only when needed", starts_only_when_needed, 0 },
	{ "a file looks like the device", looks_like_a_device, 0 },
	{ "every way to open reaches us", cannot_be_sidestepped, 0 },
	{ "bad pointers and descriptors fail", checks_pointers, 0 },
	{ "calls from threads and handlers", survives_threads_and_signals, 0 },
	{ "the last close comes before a call", hears_the_last_close, 0 },
	{ "an event is taken by poll", reports_an_event_once, BY_POLL },
	{ "an event is taken by POLLPRI", reports_an_event_once, BY_POLL_PRI },
	{ "an event is taken by ppoll", reports_an_event_once, BY_PPOLL },
	{ "an event is taken by select", reports_an_event_once, BY_SELECT },
	{ "an event is taken as exception", reports_an_event_once, BY_EXCEPT },
	{ "an event is taken by epoll", reports_an_event_once, BY_EPOLL },
	{ "a child uses inherited files", serves_a_child, BY_FORK },
	{ "so does one that ran no handler", serves_a_child, BY_RAW_FORK },
	{ "a killed child leaves its parent", outlives_a_killed_child, 0 },
	{ "a file travels over a socket", travels_over_a_socket, 0 },
	{ "a file survives exec", survives_exec, 0 },
	{ "closing all else does no harm", survives_closing_all_else, 0 },
	{ "files open anew after a failure", opens_anew_after_failure, 0 },
	{ "exit ends the session last", ends_after_the_destructors, 0 },
	{ 0 },
};
