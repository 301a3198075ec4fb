// SPDX-License-Identifier: MIT
#include "lib/base/log.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

START_TEST(a_thread_that_retries_logs_each_change_once)
{
	static const char *const lines[] = { "down", "down", "up", "down" };
	char text[64] = "";

	dup2(memfd_create("log", 0), STDERR_FILENO);
	tnr_log_init("x");
	tnr_log("same");
	tnr_log("same");
	tnr_log_skip_repeats();
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		tnr_log("%s", lines[i]);

	ck_assert(pread(STDERR_FILENO, text, sizeof(text) - 1, 0) > 0);
	ck_assert_str_eq(text, "x: same\nx: same\nx: down\nx: up\nx: down\n");
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("log");

	tcase_add_test(tests, a_thread_that_retries_logs_each_change_once);
	return unit_run("log", tests);
}
