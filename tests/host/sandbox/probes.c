// SPDX-License-Identifier: MIT
/*
 * Enters the workers' sandbox, and tries things. Files in the current folder
 * stand in for device nodes: node0 is allowed, node1 is denied, and node2 is
 * open only to its group.
 */
#include "gpud/driver/driver.h"
#include "gpud/worker/sandbox.h"
#include "lib/io/loop_backend.h"
#include "tests/client/case.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USER 61234
#define NODE_GROUP 4242
#define GIB (1UL << 30)

#define CHECK_FAILS(call, error) CHECK((call) == -1 && errno == (error))

/* What the probes need to look at themselves. */
const int tnr_driver_system_calls[] = { SYS_capget,    SYS_getgroups,
					SYS_getresgid, SYS_getresuid,
					SYS_prctl,     -1 };

bool tnr_driver_node_path(uint32_t node, char path[TNR_NODE_PATH_SIZE])
{
	snprintf(path, TNR_NODE_PATH_SIZE, "node%u", node);
	return true;
}

/* exit() would run a sanitizer's leak check, which needs far more rights. */
static void __attribute__((noreturn)) pass(void)
{
	_exit(EXIT_SUCCESS);
}

static void __attribute__((noreturn)) skip(const char *need)
{
	dprintf(STDOUT_FILENO, "ok the next case # SKIP: needs %s\n", need);
	pass();
}

static void enter_as(uint32_t uid)
{
	const struct tnr_policy policy = { .uid = uid,
					   .max_pinned_bytes = GIB,
					   .denied_count = 1,
					   .denied_minors = { 1 } };

	tnr_sandbox_prepare();
	CHECK_EQUAL(tnr_sandbox_enter(&policy), 0);
}

static void enter(void)
{
	enter_as(geteuid() ? 0 : USER);
}

static int open_as_node(const char *name)
{
	return open(name, O_RDWR | O_CLOEXEC);
}

static void user(int uid)
{
	uid_t ids[6];
	gid_t groups[4];

	if (geteuid())
		skip("root");
	enter_as(uid);
	CHECK(!getresuid(&ids[0], &ids[1], &ids[2]));
	CHECK(!getresgid(&ids[3], &ids[4], &ids[5]));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		CHECK_EQUAL(ids[i], uid ?: 65534);
	CHECK_EQUAL(getgroups(ARRAY_SIZE(groups), groups), 1);
	CHECK_EQUAL(groups[0], NODE_GROUP);
	CHECK(open_as_node("node2") >= 0);
	pass();
}

static void privileges(int variant tnr_unused)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3
	};
	struct __user_cap_data_struct sets[2];

	/* With this, a change of user alone would leave them all. */
	prctl(PR_SET_KEEPCAPS, 1);
	enter();
	CHECK(!syscall(SYS_capget, &header, sets));
	CHECK_EQUAL(sets[0].permitted | sets[1].permitted, 0);
	CHECK_EQUAL(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	CHECK_EQUAL(prctl(PR_GET_DUMPABLE), 0);
	pass();
}

static void files(int variant tnr_unused)
{
	enter();
	CHECK(open_as_node("node0") >= 0);
	CHECK_FAILS(open("node0", O_RDONLY), EACCES);
	CHECK_FAILS(open("new", O_RDWR | O_CREAT | O_CLOEXEC, 0600), ENOSYS);
	CHECK_FAILS(unlink("bystander"), ENOSYS);
	pass();
}

static void landlock(int variant tnr_unused)
{
	if (syscall(SYS_landlock_create_ruleset, NULL, 0, 1) < 0)
		skip("Landlock");
	enter();
	CHECK_FAILS(open_as_node("node1"), EACCES);
	CHECK_FAILS(open_as_node("bystander"), EACCES);
	pass();
}

static void *try_socket(void *result)
{
	*(int *)result = socket(AF_UNIX, SOCK_STREAM, 0);
	return NULL;
}

static void system_calls(int variant tnr_unused)
{
	pid_t parent = getppid();
	pthread_t thread;
	int result = 0;

	enter();
	CHECK(!pthread_create(&thread, NULL, try_socket, &result));
	CHECK(!pthread_join(thread, NULL));
	CHECK_EQUAL(result, -1);

	CHECK_FAILS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), ENOSYS);
	CHECK_FAILS(execl("node0", "node0", NULL), ENOSYS);
	CHECK_FAILS(kill(parent, 0), ENOSYS);
	CHECK_FAILS(syscall(SYS_tgkill, parent, parent, 0), ENOSYS);
	CHECK_FAILS(syscall(SYS_io_uring_setup, 1, NULL), ENOSYS);
	CHECK_FAILS(ioctl(-1, TIOCSTI, "x"), ENOSYS);
	CHECK(mmap(NULL, TNR_PAGE_SIZE, PROT_READ | PROT_EXEC,
		   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	pass();
}

static bool can_map(size_t size, int flags)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE,
		    flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/* Managed memory is a shared mapping. */
static void memory(int variant tnr_unused)
{
	enter();
	CHECK(can_map(2 * GIB, MAP_PRIVATE));
	CHECK(!can_map(16 * GIB, MAP_PRIVATE));
	CHECK(can_map(64 * GIB, MAP_SHARED));
	pass();
}

static void ring(int variant tnr_unused)
{
	struct tnr_loop loop = { 0 };
	struct io_uring_cqe *completion;

	if (tnr_loop_use_uring(&loop))
		skip("io_uring");
	enter();
	io_uring_prep_socket(io_uring_get_sqe(loop.state), AF_UNIX, SOCK_STREAM,
			     0, 0);
	CHECK_EQUAL(io_uring_submit(loop.state), 1);
	CHECK(!io_uring_wait_cqe(loop.state, &completion));
	/* EINVAL before Linux 5.19, which lacks the operation. */
	CHECK(completion->res == -EACCES || completion->res == -EINVAL);
	pass();
}

const struct test_case test_cases[] = {
	{ "user-of-the-key", user, USER },
	{ "user-nobody", user, 0 },
	{ "privileges", privileges, 0 },
	{ "files", files, 0 },
	{ "landlock", landlock, 0 },
	{ "system-calls", system_calls, 0 },
	{ "memory", memory, 0 },
	{ "ring", ring, 0 },
	{ 0 },
};
