// SPDX-License-Identifier: MIT
#include "forwarder/preload/request.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above what programs expect to be free, inside the first descriptor table. */
#define LOWEST_BELL 48

#define QUEUE_CLOSED ((struct tnr_request *)1)

enum {
	STATE_SPINNING,
	STATE_SLEEPING,
	STATE_DONE
};

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/*
 * Newest first. A caller pushes and then reads @asleep; the session thread sets
 * @asleep and then reads @queue. All four are sequentially consistent, so at
 * least one side sees the other.
 */
static struct tnr_request *_Atomic queue = QUEUE_CLOSED;
static atomic_bool asleep;

static _Atomic pid_t served_pid;
static atomic_int bell = -1;
static _Atomic ino_t bell_inode;
static bool few_cpus;
static tnr_thread_local bool thread_refused;

/* The session thread's. */
static struct {
	struct tnr_loop *loop;
	struct tnr_op op;
	int fd;
	bool paused;
	void (*silenced)(void);
} listener;

/* The pid tells us from a child that ran no fork handler. */
bool tnr_request_is_served(void)
{
	return queue != QUEUE_CLOSED && served_pid == getpid();
}

void tnr_request_refuse_thread(void)
{
	thread_refused = true;
}

static ino_t socket_inode(int fd)
{
	struct stat status = { 0 };

	tnr_syscall(SYS_fstat, fd, &status);
	return S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

/* A raw system call may have closed it, and its number be another file's. */
static int find_bell(void)
{
	int fd;

	do {
		fd = bell;
		if (fd >= 0 && socket_inode(fd) == bell_inode)
			return fd;
	} while (fd != bell);
	return -1;
}

int tnr_request_bell_within(unsigned int first, unsigned int last)
{
	int fd = bell;

	if (fd < 0 || (unsigned int)fd < first || (unsigned int)fd > last ||
	    !tnr_request_is_served())
		return -1;
	return find_bell() == fd ? fd : -1;
}

void tnr_request_move_bell(void)
{
	int old = bell;
	int fd = tnr_syscall(SYS_fcntl, old, F_DUPFD_CLOEXEC, LOWEST_BELL);

	if (fd < 0)
		return;
	bell = fd;
	tnr_syscall(SYS_close, old);
}

int tnr_request_create_bell(void)
{
	cpu_set_t cpus;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;

	few_cpus = !sched_getaffinity(0, sizeof(cpus), &cpus) &&
		   CPU_COUNT(&cpus) < TNR_CALLER_SPIN_CPUS;
	served_pid = getpid();
	bell_inode = socket_inode(ends[0]);
	bell = ends[0];
	tnr_request_move_bell();
	return ends[1];
}

void tnr_request_forget_parent(void)
{
	int fd = find_bell();

	if (fd >= 0)
		tnr_syscall(SYS_close, fd);
	bell = -1;
	queue = QUEUE_CLOSED;
	asleep = false;
}

/* A message is the address of a request with its descriptor, or NULL. */
static long ring(struct tnr_request *request, int fd)
{
	struct iovec text = { &request, sizeof(request) };
	struct msghdr message = { .msg_iov = &text, .msg_iovlen = 1 };
	union fd_control control = { 0 };
	long sent;

	if (request) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	do
		sent = tnr_syscall(SYS_sendmsg, find_bell(), &message,
				   MSG_NOSIGNAL);
	while (sent == -EINTR);
	return sent;
}

static long await(struct tnr_request *request)
{
	uint64_t deadline = tnr_now() + TNR_CALLER_SPIN_TIME;
	uint32_t expected = STATE_SPINNING;

	while (request->state == STATE_SPINNING && tnr_now() < deadline) {
		if (few_cpus)
			tnr_syscall(SYS_sched_yield);
		else
			__builtin_ia32_pause();
	}

	atomic_compare_exchange_strong(&request->state, &expected,
				       STATE_SLEEPING);
	while (request->state != STATE_DONE)
		tnr_syscall(SYS_futex, &request->state, FUTEX_WAIT_PRIVATE,
			    STATE_SLEEPING);
	return request->result;
}

long tnr_request_run(struct tnr_request *request)
{
	struct tnr_request *head = queue;

	if (thread_refused || served_pid != getpid())
		return -ESHUTDOWN;

	request->state = STATE_SPINNING;
	request->fd = -1;
	do {
		if (head == QUEUE_CLOSED)
			return -ESHUTDOWN;
		request->next = head;
	} while (!atomic_compare_exchange_weak(&queue, &head, request));

	/*
	 * Every caller rings: one that left it to another could be the signal
	 * handler that has interrupted that other. If the bell is gone, its
	 * hang-up has woken the session thread.
	 */
	if (asleep)
		ring(NULL, -1);
	return await(request);
}

long tnr_request_run_with_fd(struct tnr_request *request, int fd)
{
	long sent;

	if (thread_refused || !tnr_request_is_served())
		return -ESHUTDOWN;

	request->state = STATE_SPINNING;
	sent = ring(request, fd);
	return sent < 0 ? sent : await(request);
}

void tnr_request_complete(struct tnr_request *request, long result)
{
	request->result = result;
	if (atomic_exchange(&request->state, STATE_DONE) == STATE_SLEEPING)
		tnr_syscall(SYS_futex, &request->state, FUTEX_WAKE_PRIVATE, 1);
}

static void serve_oldest_first(struct tnr_request *newest)
{
	struct tnr_request *request, *oldest = NULL;

	while ((request = newest)) {
		newest = request->next;
		request->next = oldest;
		oldest = request;
	}
	while ((request = oldest)) {
		oldest = request->next;
		request->serve(request);
	}
}

bool tnr_request_serve_queued(void)
{
	if (!queue || listener.paused)
		return false;

	serve_oldest_first(atomic_exchange(&queue, NULL));
	return true;
}

void tnr_request_set_asleep(bool value)
{
	asleep = value;
}

static void bell_rung(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_request *request = NULL;
	struct iovec text = { &request, sizeof(request) };
	union fd_control control;
	struct msghdr message = {
		.msg_iov = &text,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	if (!recvmsg(listener.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) {
		listener.silenced();
		return;
	}
	tnr_loop_poll(listener.loop, op, listener.fd, POLLIN);
	if (!request)
		return;

	request->fd = -1;
	if (CMSG_FIRSTHDR(&message) &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&request->fd, CMSG_DATA(&control.header), sizeof(int));
	request->serve(request);
}

void tnr_request_set_paused(bool paused)
{
	listener.paused = paused;
	if (paused && listener.op.pending)
		tnr_loop_cancel(listener.loop, &listener.op);
	if (!paused && !listener.op.pending)
		tnr_loop_poll(listener.loop, &listener.op, listener.fd, POLLIN);
}

void tnr_request_listen(struct tnr_loop *loop, int bell_peer,
			void (*silenced)(void))
{
	listener.loop = loop;
	listener.op = (struct tnr_op){ .done = bell_rung };
	listener.fd = bell_peer;
	listener.silenced = silenced;
	tnr_request_set_paused(false);
	queue = NULL;
}

void tnr_request_stop_listening(void)
{
	tnr_request_set_paused(true);
	serve_oldest_first(atomic_exchange(&queue, QUEUE_CLOSED));
}
