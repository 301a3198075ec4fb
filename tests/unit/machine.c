// SPDX-License-Identifier: MIT
/* What gpud says of its host becomes files on the client's, as root. */
#include "lib/abi/machine.h"
#include "lib/base/buffer.h"
#include "tests/unit/unit.h"

#include <errno.h>

static struct tnr_machine sent = {
	"580.178.04", 2, { 0, TNR_NODE_LAST_GPU }, .text_count = 0
};
static struct tnr_machine received;

static int carry(size_t bytes_lost)
{
	struct tnr_buffer wire = { 0 };
	int error;

	tnr_machine_clear(&received);
	tnr_machine_encode(&sent, &wire);
	error = tnr_machine_decode(
		&received, &(struct tnr_reader){
				   wire.data, wire.size - tnr_min(bytes_lost,
								  wire.size) });
	tnr_buffer_free(&wire);
	return error;
}

START_TEST(a_round_trip_keeps_everything_and_needs_every_byte)
{
	ck_assert(!tnr_machine_add_text(&sent, "gpus/0000:40:00.0/information",
					"a\0b", 3));
	ck_assert_int_eq(carry(0), 0);
	ck_assert_str_eq(received.driver_version, sent.driver_version);
	ck_assert(tnr_machine_has_node(&received, TNR_NODE_LAST_GPU));
	ck_assert(!tnr_machine_has_node(&received, 1));
	ck_assert_str_eq(received.texts[0].path, sent.texts[0].path);
	ck_assert_mem_eq(received.texts[0].data, "a\0b", 3);
	for (size_t lost = 1; lost < 100; lost++)
		ASSERT(carry(lost) == -EPROTO);
}
END_TEST

static const char *const bad_paths[] = {
	"",	 "/etc/passwd", "..", "../x", "a/../../x",
	"a/./b", "a//b",	"a/", "a b",  "a\nb",
};

START_TEST(a_path_cannot_leave_its_folder)
{
	ck_assert(!tnr_machine_add_text(&sent, "good", "", 0));
	for (size_t i = 0; i < ARRAY_SIZE(bad_paths); i++) {
		memcpy(sent.texts[0].path, bad_paths[i],
		       strlen(bad_paths[i]) + 1);
		ck_assert_msg(carry(0) == -EPROTO, "%s", bad_paths[i]);
	}
}
END_TEST

START_TEST(minors_are_distinct_and_of_gpus)
{
	sent.minors[1] = sent.minors[0];
	ck_assert_int_eq(carry(0), -EPROTO);
	sent.minors[1] = TNR_NODE_LAST_GPU + 1;
	ck_assert_int_eq(carry(0), -EPROTO);
}
END_TEST

START_TEST(a_version_is_only_a_number)
{
	sent.driver_version[3] = '/';
	ck_assert_int_eq(carry(0), -EPROTO);
}
END_TEST

START_TEST(texts_have_limits)
{
	static const char large[TNR_MAX_TEXT_SIZE + 1];

	ck_assert_int_eq(tnr_machine_add_text(&sent, "a", large, sizeof(large)),
			 -E2BIG);
	for (int i = 0; i < TNR_MAX_TEXTS; i++)
		ASSERT(!tnr_machine_add_text(&sent, "a", large,
					     TNR_MAX_TEXT_SIZE));
	ck_assert_int_eq(tnr_machine_add_text(&sent, "a", "", 0), -E2BIG);
	ck_assert_int_eq(carry(0), 0);
}
END_TEST

static void add(const char *path, const char *text)
{
	ck_assert(!tnr_machine_add_text(&sent, path, text, strlen(text)));
}

/* What the last GPU's "information" ends with. Only the first names firmware. */
static const char *const firmware_lines[] = { "GPU Firmware: \t 580.178.04\n",
					      "GPU Firmware: \t N/A\n",
					      "GPU Excluded:\t No\n" };

START_TEST(each_gpu_must_name_its_firmware)
{
	tnr_scoped char *last =
		tnr_format("Device Minor: \t 247\n%s", firmware_lines[_i]);

	ck_assert(!tnr_machine_has_open_driver(&sent));
	add("version",
	    "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.178.04\n");
	ck_assert(!tnr_machine_has_open_driver(&sent));
	add("gpus/a/information",
	    "Device Minor: \t 0\nGPU Firmware: \t 580.178.04\n");
	ck_assert(!tnr_machine_has_firmware(&sent));
	add("gpus/b/information", last);
	ck_assert(tnr_machine_has_firmware(&sent) == !_i);
}
END_TEST

START_TEST(the_version_tells_the_open_driver)
{
	add("version",
	    "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04\n");
	ck_assert(tnr_machine_has_open_driver(&sent));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("machine");

	tcase_add_test(tests,
		       a_round_trip_keeps_everything_and_needs_every_byte);
	tcase_add_test(tests, a_path_cannot_leave_its_folder);
	tcase_add_test(tests, minors_are_distinct_and_of_gpus);
	tcase_add_test(tests, a_version_is_only_a_number);
	tcase_add_test(tests, texts_have_limits);
	tcase_add_loop_test(tests, each_gpu_must_name_its_firmware, 0,
			    ARRAY_SIZE(firmware_lines));
	tcase_add_test(tests, the_version_tells_the_open_driver);
	return unit_run("machine", tests);
}
