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

static const struct {
	const char *text, *shown;
} texts[] = {
	{ "données/clé.key 鍵 🔑", "x: données/clé.key 鍵 🔑\n" },
	{ "a\nb\033[2J\177", "x: a?b?[2J?\n" },
	{ "\xc2\x9b \xe2\x80\xa8 \xe2\x80\xac", "x: ?? ??? ???\n" },
	{ "cl\xe9 \xc0\xaf \xed\xa0\x80 \xff \xe9\x8d",
	  "x: cl? ?? ??? ? ??\n" },
};

START_TEST(text_is_kept_and_controls_are_not)
{
	char text[64] = "";

	dup2(memfd_create("log", 0), STDERR_FILENO);
	tnr_log_init("x");
	tnr_log("%s", texts[_i].text);
	ck_assert(pread(STDERR_FILENO, text, sizeof(text) - 1, 0) > 0);
	ck_assert_str_eq(text, texts[_i].shown);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("log");

	tcase_add_test(tests, a_thread_that_retries_logs_each_change_once);
	tcase_add_loop_test(tests, text_is_kept_and_controls_are_not, 0,
			    ARRAY_SIZE(texts));
	return unit_run("log", tests);
}
