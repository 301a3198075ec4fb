// SPDX-License-Identifier: MIT
/* The forwarder's table of sessions, on a file system that is interrupted. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "forwarder/module/sessions.h"
#include "tests/unit/unit.h"

int __wrap_open(const char *path, int flags, ...);
int __wrap_posix_fallocate(int fd, off_t offset, off_t size);

static int interruptions, last_error;

int __wrap_open(const char *path tnr_unused, int flags tnr_unused, ...)
{
	return memfd_create("table", MFD_CLOEXEC);
}

int __wrap_posix_fallocate(int fd, off_t offset, off_t size)
{
	if (interruptions-- > 0)
		return EINTR;
	return ftruncate(fd, offset + size) ? errno : last_error;
}

static const struct tnr_client_config config = { .server = "host" };

START_TEST(an_interruption_does_not_stop_the_start)
{
	interruptions = 2;
	ck_assert_int_eq(tnr_sessions_init(&config), 0);
}

START_TEST(a_full_file_system_does)
{
	interruptions = 1;
	last_error = ENOSPC;
	ck_assert_int_eq(tnr_sessions_init(&config), -ENOSPC);
}

int main(void)
{
	TCase *tests = tcase_create("sessions");

	tcase_add_test(tests, an_interruption_does_not_stop_the_start);
	tcase_add_test(tests, a_full_file_system_does);
	return unit_run("sessions", tests);
}
