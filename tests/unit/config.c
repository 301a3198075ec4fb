// SPDX-License-Identifier: MIT
/* Configuration files, as people and their editors write them. */
#include "lib/config/config.h"

#include <check.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct peer {
	char *name, *key;
	struct tnr_config_gpus gpus;
};

struct settings {
	char *title, *listen;
	uint64_t count, room, patience;
	struct tnr_config_items peers;
};

#define KEY(owner, member, kind, ...)                                 \
	{                                                             \
		.name = #member, .type = TNR_CONFIG_##kind,           \
		.offset = offsetof(struct owner, member), __VA_ARGS__ \
	}

static const struct tnr_config_key main_keys[] = {
	KEY(settings, title, TEXT),
	KEY(settings, listen, ENDPOINT),
	KEY(settings, count, NUMBER, .fallback = "3", .min = 1, .max = 99),
	KEY(settings, room, SIZE),
	KEY(settings, patience, SECONDS),
	{ 0 },
};

static const struct tnr_config_key peer_keys[] = {
	KEY(peer, key, PATH, .required = true),
	KEY(peer, gpus, GPUS, .max = 7),
	{ 0 },
};

static const struct tnr_config_section sections[] = {
	{ .name = "main", .keys = main_keys },
	{ "peer", peer_keys, sizeof(struct peer),
	  offsetof(struct settings, peers) },
	{ 0 },
};

#define TIMES_10(text) text text text text text text text text text text
#define LONG TIMES_10(TIMES_10("   "))
#define UUID "00000001-0002-0003-000a-0123456789ab"
#define WORDY TIMES_10(TIMES_10("abc"))

#define CLEAN                                                   \
	"[main]\ntitle = \"A #1\"\nlisten = [fe80::a%Eth0]:1\n" \
	"count = 3\nroom = 2G\npatience = 120\n\n"              \
	"[peer one]\nkey = /Key\ngpus = 0, 7\n"

static const char *const alike[] = {
	CLEAN,
	"\xef\xbb\xbf[Main]\r\nTITLE='A #1'\r\nListen=[FE80::A%Eth0]:1\r\n"
	"Count=3\r\nroom=2048 m\r\npatience=2m\r\n[PEER One]\r\nkey=/Key\r\n"
	"gpus=0 7",
	"# old\r[main]\rtitle\xc2\xa0=\xc2\xa0'A #1'\rlisten=[fe80::a%Eth0]:1\r"
	"room=2g\rpatience=120\r[peer one]\rkey=/Key\rgpus=0,7\r",
	"# " WORDY "\n  [ peer  \"one\" ] ; first\n\tkey : \" /Key \"\n"
	"    gpus = 0x0,,07, # two\n[main]\n title = \"A #1\" # it's\n"
	"count = \"3\"" LONG "\n[main]\nlisten = [fe80::a%Eth0]:1\n"
	"room = 2GiB\npatience = 120s\n",
};

static const struct {
	const char *text, *message;
} wrong[] = {
	{ "\n[mane]",
	  ":2: 'mane' is not a section; the sections are [main], [peer NAME]" },
	{ "[main x]", ":1: 'main x' is not a section" },
	{ "[main] count = no", ":1: a heading is" },
	{ "[main", ":1: a heading is" },
	{ "[peer " TIMES_10("abcde") "]", ":1: a heading is at most" },
	{ "[peer]", ":1: write [peer NAME]" },
	{ "[peer a/b]", ":1: write [peer NAME]" },
	{ "[peer a]\n[main]", ":1: [peer a] needs key" },
	{ "[peer a]\nkey=x\n[peer b]", ":3: [peer b] needs key" },
	{ "[peer a]\nkey=", ":2: key cannot be ''" },
	{ "[peer a]\nkey=x\n[peer A]", ":3: [peer a] appears twice" },
	{ "[peer a]\ngpus=1,8", ":2: gpus cannot be '1,8'" },
	{ "[peer a]\ngpus=3-1",
	  "give 'all', or a list of UUIDs, numbers and ranges such as 0-3, from 0 to 7" },
	{ "[peer a]\ngpus=0-8", ":2: gpus cannot be '0-8'" },
	{ "[peer a]\ngpus=0-", ":2: gpus cannot be '0-'" },
	{ "[peer a]\ngpus=0-1-2", ":2: gpus cannot be '0-1-2'" },
	{ "[peer a]\ngpus=-1", ":2: gpus cannot be '-1'" },
	{ "[peer a]\ngpus=all, 1", ":2: gpus cannot be 'all, 1'" },
	{ "[peer a]\ngpus=none", ":2: gpus cannot be 'none'" },
	{ "[peer a]\ngpus=GPU-0123abcd", ":2: gpus cannot be" },
	{ "[peer a]\ngpus=GPU-" UUID "0", ":2: gpus cannot be" },
	{ "[peer a]\ngpus=MIG-" UUID, ":2: gpus cannot be" },
	{ "[peer a]\nkey=~no-such-user/a",
	  ":2: key cannot be '~no-such-user/a': no home" },
	{ "count = no", ":1: 'count' comes before any section" },
	{ "[main]\nsize=1",
	  ":2: 'size' is not a key of [main], which has title, listen," },
	{ "[main]\ncount\ncount=x", ":2: expected [SECTION] or KEY = VALUE" },
	{ "[main]\ncount", ":2: expected [SECTION]" },
	{ "[main]\ncount=1\n[main]\nCount=1", ":4: count is set twice" },
	{ "[main]\n" TIMES_10(WORDY) "=1", "abcab' is not a key of [main]" },
	{ "[main]\ncount=" TIMES_10(WORDY), "abcab': give a whole number" },
	{ "[main]\ntitle=\"a ;b\"", ":2: the value of title must end" },
	{ "[main]\ntitle=\"open", ":2: the value of title must end" },
	{ "[main]\ncount=0", "give a whole number, from 1 to 99" },
	{ "[main]\ncount=", ":2: count cannot be ''" },
	{ "[main]\nroom=-1", ":2: room cannot be '-1'" },
	{ "[main]\nroom=1.5G", ":2: room cannot be '1.5G'" },
	{ "[main]\nroom=16777216T", ":2: room cannot be" },
	{ "[main]\nroom=18446744073709551616", ":2: room cannot be" },
	{ "[main]\npatience=5ms", ":2: patience cannot be '5ms'" },
	{ "[main]\r\nlisten=a 1", ":2: listen cannot be 'a 1': give one HOST" },
	{ "[main]\nlisten=a:b", ":2: listen cannot be 'a:b': the port must" },
};

static char output[4096];

/* Leaves the settings, or else the complaint, in @output. */
static int read_bytes(const char *text, size_t size)
{
	char path[] = "/tmp/tnr-config.XXXXXX";
	int file = mkstemp(path), log = memfd_create("log", 0);
	struct settings settings = { 0 };
	int error;

	ck_assert_int_eq(write(file, text, size), size);
	dup2(log, STDERR_FILENO);
	memset(output, 0, sizeof(output));
	error = tnr_config_read(sections, &settings, path);
	if (!error)
		ck_assert(tnr_config_print(sections, &settings, stderr));
	tnr_config_free(sections, &settings);
	unlink(path);
	ck_assert_int_gt(pread(log, output, sizeof(output) - 1, 0), 0);
	ck_assert(!error || strstr(output, path));
	close(file);
	close(log);
	return error;
}

static int read_text(const char *text)
{
	return read_bytes(text, strlen(text));
}

START_TEST(spelling_makes_no_difference)
{
	ck_assert_msg(!read_text(alike[_i]), "%s", output);
	ck_assert_str_eq(output, CLEAN);
}
END_TEST

START_TEST(a_mistake_is_placed_and_explained)
{
	ck_assert_int_lt(read_text(wrong[_i].text), 0);
	ck_assert_msg(strstr(output, wrong[_i].message), "%s", output);
	ck_assert_str_eq(strchr(output, '\n'), "\n");
}
END_TEST

static const struct {
	const char *text, *printed;
} meanings[] = {
	{ "[main]\nroom = 16GB", "room = 15625000K\n" },
	{ "[main]\nroom = 16Gi", "room = 16G\n" },
	{ "[main]\nroom = 16 GiB", "room = 16G\n" },
	{ "[main]\nroom = 3 kb", "room = 3000\n" },
	{ "[peer a]\nkey=a\ngpus = 0-3", "gpus = 0, 1, 2, 3\n" },
	{ "[peer a]\nkey=a\ngpus = 6 - 7 1,7", "gpus = 6, 7, 1\n" },
	{ "[peer a]\nkey=a\ngpus = All", "gpus = all\n" },
	{ "[peer a]\nkey=a\ngpus =", "gpus = all\n" },
	{ "[peer a]\nkey=a\ngpus = 2, " UUID, "gpus = 2, GPU-" UUID "\n" },
	{ "[peer a]\nkey=a\ngpus = gpu-00000001-0002-0003-000A-0123456789AB",
	  "gpus = GPU-" UUID "\n" },
	{ "[peer a]\nkey = ~/a", "key = /home/me/a\n" },
	{ "[peer a]\nkey = ~root/a", "key = /root/a\n" },
	{ "[peer a]\nkey = ~old.key", "key = /tmp/~old.key\n" },
};

START_TEST(a_value_has_its_usual_meaning)
{
	setenv("HOME", "/home/me", true);
	ck_assert_msg(!read_text(meanings[_i].text), "%s", output);
	ck_assert_msg(strstr(output, meanings[_i].printed), "%s", output);
}
END_TEST

START_TEST(a_relative_path_starts_at_the_file)
{
	ck_assert_int_eq(read_text("[peer a]\nkey = keys/a"), 0);
	ck_assert_ptr_nonnull(strstr(output, "/tmp/keys/a\n"));
}
END_TEST

START_TEST(a_long_line_gives_its_whole_value)
{
	static const char line[] = "title = " TIMES_10(WORDY) "\n";
	tnr_scoped char *text = tnr_format("[main]\n%s", line);

	ck_assert_msg(!read_text(text), "%s", output);
	ck_assert_ptr_nonnull(strstr(output, line));
}
END_TEST

START_TEST(a_lone_quote_does_not_hide_a_semicolon)
{
	ck_assert_int_eq(read_text("[main]\ntitle = the '90s ; a comment"), 0);
	ck_assert_ptr_nonnull(strstr(output, "title = \"the '90s\"\n"));
}
END_TEST

/* Each holds both quotes and a '#', and can be written in one way only. */
static const char *const awkward[] = {
	"title = \"'a' #b\"c\"\n",
	"title = '\"a\" #b'c'\n",
	"title = a '\" #b\n",
	"title =#a '\" #b\n",
};

START_TEST(what_is_printed_reads_back_the_same)
{
	char text[64], first[sizeof(output)];

	snprintf(text, sizeof(text), "[main]\n%s", awkward[_i]);
	ck_assert_msg(!read_text(text), "%s", output);
	memcpy(first, output, sizeof(first));
	ck_assert_msg(!read_text(first), "%s", output);
	ck_assert_str_eq(output, first);
	ck_assert_ptr_nonnull(strstr(output, awkward[_i]));
}
END_TEST

/* A flag can give these. Each would read back as something else, or not at all. */
static const char *const unwritable[] = {
	"a ;b", "a ", " a", "a\ncount = yes", "a\rb", "a\xc2\xa0z",
};

START_TEST(a_value_that_no_file_can_hold_is_named)
{
	struct settings settings = { .title = (char *)unwritable[_i] };
	FILE *out = fopen("/dev/null", "we");
	int log = memfd_create("log", 0);

	dup2(log, STDERR_FILENO);
	ck_assert(!tnr_config_print(sections, &settings, out));
	memset(output, 0, sizeof(output));
	ck_assert_int_gt(pread(log, output, sizeof(output) - 1, 0), 0);
	ck_assert_ptr_nonnull(
		strstr(output, "cannot hold this value of title"));
	ck_assert_str_eq(strchr(output, '\n'), "\n");
	fclose(out);
	close(log);
}
END_TEST

START_TEST(utf16_is_refused)
{
	ck_assert_int_lt(read_bytes("\xff\xfe[\0m\0", 6), 0);
	ck_assert_ptr_nonnull(strstr(output, "is not UTF-8"));
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("config");
	TCase *cases = tcase_create("config");
	SRunner *runner = srunner_create(suite);
	int failed;

	tcase_add_loop_test(cases, spelling_makes_no_difference, 0,
			    ARRAY_SIZE(alike));
	tcase_add_loop_test(cases, a_mistake_is_placed_and_explained, 0,
			    ARRAY_SIZE(wrong));
	tcase_add_loop_test(cases, a_value_has_its_usual_meaning, 0,
			    ARRAY_SIZE(meanings));
	tcase_add_test(cases, a_relative_path_starts_at_the_file);
	tcase_add_test(cases, a_long_line_gives_its_whole_value);
	tcase_add_test(cases, a_lone_quote_does_not_hide_a_semicolon);
	tcase_add_loop_test(cases, what_is_printed_reads_back_the_same, 0,
			    ARRAY_SIZE(awkward));
	tcase_add_loop_test(cases, a_value_that_no_file_can_hold_is_named, 0,
			    ARRAY_SIZE(unwritable));
	tcase_add_test(cases, utf16_is_refused);
	suite_add_tcase(suite, cases);

	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
