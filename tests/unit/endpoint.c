// SPDX-License-Identifier: MIT
/* Only parses: no name is looked up, and no socket made. */
#include "lib/io/net.h"
#include "tests/unit/unit.h"

static const struct {
	const char *text, *host, *port;
} good[] = {
	{ "gpu", "gpu", "7468" },
	{ "gpu.example:1", "gpu.example", "1" },
	{ "127.0.0.1:65535", "127.0.0.1", "65535" },
	{ "gpu:00080", "gpu", "80" },
	{ "::1", "::1", "7468" },
	{ "[::1]", "::1", "7468" },
	{ "[fe80::1%eth0]:0", "fe80::1%eth0", "0" },
};

static const char *const bad[] = {
	"",	     ":1",
	"[]",	     "[::1",
	"[::1]1",    "[::1]:",
	"gpu:",	     "gpu:-1",
	"gpu:65536", "gpu:1x",
	"gpu: 1",    "gpu:+1",
	"gpu:0x1",   "gpu:18446744073709551617",
};

START_TEST(each_form_is_understood)
{
	struct tnr_endpoint endpoint;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ck_assert_pstr_eq(tnr_endpoint_parse(&endpoint, good[i].text),
				  NULL);
		ck_assert_str_eq(endpoint.host, good[i].host);
		ck_assert_str_eq(endpoint.port, good[i].port);
	}
}
END_TEST

START_TEST(anything_else_is_refused)
{
	struct tnr_endpoint endpoint;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(tnr_endpoint_parse(&endpoint, bad[i]), "%s",
			      bad[i]);
}
END_TEST

START_TEST(a_long_host_is_refused_and_not_cut)
{
	struct tnr_endpoint endpoint;
	char text[sizeof(endpoint.host) + 1] = "";

	memset(text, 'a', sizeof(endpoint.host));
	ck_assert_ptr_nonnull(tnr_endpoint_parse(&endpoint, text));
	ck_assert_ptr_null(tnr_endpoint_parse(&endpoint, text + 1));
	ck_assert_str_eq(endpoint.host, text + 1);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("endpoint");

	tcase_add_test(tests, each_form_is_understood);
	tcase_add_test(tests, anything_else_is_refused);
	tcase_add_test(tests, a_long_host_is_refused_and_not_cut);
	return unit_run("endpoint", tests);
}
