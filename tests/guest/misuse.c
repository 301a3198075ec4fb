/* SPDX-License-Identifier: MIT */
/* An unprivileged program that gets things wrong gets errors, and no more. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "forwarder/module/socket.h"
#include "tests/guest/puppeteer.h"

#define NOBODY 65534
#define KERNEL_ADDRESS 0xffffffff81000000UL

static void drop_privilege(void)
{
	const struct rlimit files = { 2 * TNR_NL_MAX_FILES,
				      2 * TNR_NL_MAX_FILES };

	CHECK(!setrlimit(RLIMIT_NOFILE, &files));
	CHECK(!setgid(NOBODY) && !setuid(NOBODY));
}

static int attach_error(int control, uint32_t version)
{
	static struct tnr_socket socket;
	struct nl_msg *command;

	if (!socket.netlink)
		CHECK(!tnr_socket_open(&socket, control));
	CHECK_EQUAL(tnr_socket_module_version(&socket), TNR_NL_VERSION);
	socket.control = control;
	command = tnr_socket_command(&socket, TNR_NL_CMD_ATTACH, 0);
	nla_put_u32(command, TNR_NL_A_VERSION, version);
	return -tnr_socket_call(&socket, command);
}

static void second_forwarder(int variant tnr_unused)
{
	int control = open_node(TNR_NL_CONTROL_NAME);

	CHECK_EQUAL(attach_error(control, TNR_NL_VERSION), EBUSY);
	CHECK_EQUAL(attach_error(control, TNR_NL_VERSION + 1), EPROTONOSUPPORT);
	CHECK_EQUAL(attach_error(open_node("nvidiactl"), TNR_NL_VERSION),
		    EBADFD);
	CHECK_FAILS(ioctl(control, TNR_NL_IOC_FAIL), ENOTTY);
	CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, control, PAGE),
		    EINVAL);

	drop_privilege();
	CHECK_EQUAL(attach_error(control, TNR_NL_VERSION), EPERM);
	CHECK_FAILS(open(TNR_NL_CONTROL_PATH, O_RDWR), EACCES);
}

static void bad_pointers(int variant tnr_unused)
{
	uint8_t *pages = map_anonymous(32, MAP_PRIVATE);
	const uint64_t good = (uintptr_t)pages, hole = good + 31 * PAGE;
	const uint64_t bad[] = { 0, hole, KERNEL_ADDRESS, -PAGE };

	drop_privilege();
	CHECK_EQUAL(TRY(.verb = PUPPET_NAME, .fd = STDOUT_FILENO), EBADF);
	CHECK_EQUAL(TRY(.verb = PUPPET_NAME, .fd = -1), EBADF);
	CHECK_FAILS(ioctl(puppet_fd, ~0U, pages), ENOTTY);

	munmap((void *)hole, PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		CHECK_EQUAL(puppet_try((void *)bad[i]), EFAULT);
		CHECK_EQUAL(TRY(.verb = PUPPET_INVERT, .address = bad[i],
				.size = 8, .value = good),
			    EFAULT);
		CHECK_EQUAL(TRY(.verb = PUPPET_INVERT, .address = good,
				.size = 8, .value = bad[i]),
			    EFAULT);
		CHECK_EQUAL(TRY(.verb = PUPPET_REGISTER, .address = bad[i],
				.size = PAGE),
			    EFAULT);
	}
	CHECK_EQUAL(TRY(.verb = PUPPET_INVERT, .address = good,
			.size = 32 * PAGE, .value = good),
		    EFAULT);
	CHECK_EQUAL(TRY(.verb = PUPPET_REGISTER, .address = good,
			.size = 1UL << 62),
		    EFAULT);
	CHECK_EQUAL(TRY(.verb = PUPPET_REGISTER, .address = good + 1,
			.size = PAGE),
		    EINVAL);
	CHECK_EQUAL(TRY(.verb = PUPPET_REGISTER, .address = good), EINVAL);
	CHECK_EQUAL(TRY(.verb = PUPPET_REPORT), 0);
}

static void bad_mappings(int variant tnr_unused)
{
	int armed, uvm;
	void *address;

	drop_privilege();
	armed = arm_new_file(region_new(4).memory, 1, 2, true);
	uvm = open_node("nvidia-uvm");
	CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, puppet_fd, 0),
		    EINVAL);
	CHECK_FAILS(mmap(NULL, 3 * PAGE, READ_WRITE, MAP_SHARED, armed, 0),
		    EINVAL);
	CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, armed, PAGE),
		    EINVAL);
	CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, armed, 0),
		    EINVAL);
	CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, uvm, 0), EINVAL);
	CHECK_FAILS(map_managed(uvm, (void *)(1UL << 44), TNR_NL_MAX_PAGES),
		    ENOMEM);

	address = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, armed, 0);
	CHECK_FAILS(mremap(address, 2 * PAGE, 8 * PAGE, MREMAP_MAYMOVE),
		    EFAULT);
	CHECK_FAILS(remap_file_pages(address, PAGE, 0, 1000, 0), EINVAL);

	address = map_managed(uvm, NULL, 1);
	CHECK_FAILS(mremap(address, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
			   map_anonymous(1, MAP_PRIVATE)),
		    EINVAL);
	CHECK_EQUAL(signal_of_access(address, true), 0);
	munmap(address, PAGE);
	CHECK_EQUAL(REPORT.unmapped, 1);
}

static void too_many_files(int variant tnr_unused)
{
	int count = 0, fd;

	drop_privilege();
	while ((fd = open("/dev/nvidiactl", O_RDWR)) >= 0) {
		puppet_fd = fd;
		count++;
	}
	CHECK_EQUAL(errno, EMFILE);
	CHECK_EQUAL(count, TNR_NL_MAX_FILES);
	close(puppet_fd);
	open_node("nvidiactl");
}

static void too_many_memories(int variant tnr_unused)
{
	uint8_t *space = map_anonymous(TNR_NL_MAX_MEMORIES + 1, MAP_PRIVATE);
	int count = 0, uvm;

	drop_privilege();
	uvm = open_node("nvidia-uvm");
	while (map_managed(uvm, space + count * PAGE, 1) != MAP_FAILED)
		count++;
	CHECK_EQUAL(errno, ENOMEM);
	CHECK_EQUAL(count, TNR_NL_MAX_MEMORIES);

	munmap(space, count * PAGE);
	CHECK_EQUAL(REPORT.mapped, count);
	CHECK_EQUAL(REPORT.unmapped, count);
	CHECK(map_managed(uvm, space, 1) == space);
}

static void hoard_memories(int done)
{
	uint8_t *space = map_anonymous(TNR_NL_MAX_MEMORIES, MAP_PRIVATE);
	int uvm;

	drop_privilege();
	uvm = open("/dev/nvidia-uvm", O_RDWR);
	for (size_t i = 0; i < TNR_NL_MAX_MEMORIES; i++)
		CHECK(map_managed(uvm, space + i * PAGE, 1) != MAP_FAILED);
	close(done);
	pause();
}

static void one_user_hoards(int variant tnr_unused)
{
	pid_t hoarders[TNR_NL_MAX_USER_MEMORIES / TNR_NL_MAX_MEMORIES], asker;
	uint8_t *space = map_anonymous(1, MAP_PRIVATE);
	int done[2], status;

	CHECK(!pipe(done));
	for (size_t i = 0; i < ARRAY_SIZE(hoarders); i++) {
		hoarders[i] = fork();
		if (!hoarders[i])
			hoard_memories(done[1]);
	}
	close(done[1]);
	CHECK_EQUAL(read(done[0], &status, 1), 0);

	asker = fork();
	if (!asker) {
		drop_privilege();
		_exit(map_managed(open("/dev/nvidia-uvm", O_RDWR), space, 1) ==
				      MAP_FAILED ?
			      errno :
			      0);
	}
	waitpid(asker, &status, 0);
	CHECK_EQUAL(WEXITSTATUS(status), ENOMEM);
	CHECK(map_managed(open_node("nvidia-uvm"), space, 1) == space);

	for (size_t i = 0; i < ARRAY_SIZE(hoarders); i++) {
		kill(hoarders[i], SIGKILL);
		waitpid(hoarders[i], NULL, 0);
	}
}

static atomic_int refused;

static void *hang(void *argument tnr_unused)
{
	refused += TRY(.verb = PUPPET_HANG) == EAGAIN;
	return NULL;
}

static void too_many_calls(int variant tnr_unused)
{
	pthread_attr_t small;

	drop_privilege();
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 16 * PAGE);
	pthread_setattr_default_np(&small);
	CHECK_EQUAL(REPORT.hanging, 0);
	for (int i = 0; i < TNR_NL_MAX_CALLS + 3; i++)
		thread_start(hang, NULL);
	AWAIT(refused == 3);
	CHECK_EQUAL(TRY(.verb = PUPPET_REPORT), EAGAIN);
}

struct race {
	atomic_bool stop;
	atomic_int fd;
	uint8_t *space;
};

static void *close_and_replace(void *argument)
{
	struct race *race = argument;

	for (unsigned int i = 0; !race->stop; i++) {
		close(atomic_exchange(&race->fd, -1));
		(void)mmap(race->space, (i % 3 ? 4 : 1) * PAGE, READ_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		usleep(i % 7 * 300);
	}
	return NULL;
}

/* Through system calls, since the pages may be gone at any time. */
static void *touch(void *argument)
{
	struct race *race = argument;
	int zero = open("/dev/zero", O_RDONLY);

	while (!race->stop) {
		if (read(zero, race->space, 4 * PAGE) < 0)
			CHECK_EQUAL(errno, EFAULT);
		usleep(100);
	}
	return NULL;
}

static void racing_close_and_munmap(int variant tnr_unused)
{
	struct race race = { .fd = -1, .space = map_anonymous(4, MAP_SHARED) };
	pthread_t threads[2];
	int uvm;

	drop_privilege();
	uvm = puppet_fd = open_node("nvidia-uvm");
	threads[0] = thread_start(close_and_replace, &race);
	threads[1] = thread_start(touch, &race);
	for (unsigned int round = 0; round < case_rounds(150); round++) {
		const uint64_t own =
			DO(.verb = PUPPET_CREATE, .count = 4).memory;
		struct puppet_order order = { .verb = PUPPET_REGISTER,
					      .address = (uintptr_t)race.space,
					      .size = 4 * PAGE };
		const int fd = open_node("nvidia0");

		close(atomic_exchange(&race.fd, fd));
		TRY(.verb = PUPPET_ARM, .fd = fd, .memory = own, .count = 4,
		    .value = true);
		if (round % 3 == 0)
			(void)mmap(race.space, 4 * PAGE, READ_WRITE,
				   MAP_SHARED | MAP_FIXED, fd, 0);
		else if (round % 3 == 1)
			map_managed(uvm, race.space, 4);
		if (!puppet_try(&order) && round % 2)
			TRY(.verb = PUPPET_DESTROY, .memory = order.memory);
	}
	race.stop = true;
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	CHECK_EQUAL(TRY(.verb = PUPPET_REPORT), 0);
}

const struct test_case test_cases[] = {
	{ "misuse: a second forwarder", second_forwarder, 0 },
	{ "misuse: bad pointers and sizes", bad_pointers, 0 },
	{ "misuse: bad mappings", bad_mappings, 0 },
	{ "misuse: too many files", too_many_files, 0 },
	{ "misuse: too many memories", too_many_memories, 0 },
	{ "misuse: too many calls", too_many_calls, 0 },
	{ "misuse: racing close and munmap", racing_close_and_munmap, 0 },
	{ "misuse: one user hoards memories", one_user_hoards, 0 },
	{}
};
