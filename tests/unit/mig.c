// SPDX-License-Identifier: MIT
/* Finding MIG instances in a folder that is laid out as the driver's is. */
#include "gpud/driver/instances.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static char folder[] = "/tmp/tnr-mig.XXXXXX";
static struct tnr_instances found;

static void make_folder(void)
{
	strcpy(folder + strlen(folder) - 6, "XXXXXX");
	ck_assert(mkdtemp(folder));
}

static int remove_one(const char *path, const struct stat *status tnr_unused,
		      int kind tnr_unused, struct FTW *place tnr_unused)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, unsigned int minor)
{
	tnr_scoped char *path = tnr_format("%s/capabilities/%s", folder, name);
	FILE *file;

	for (char *at = path + strlen(folder); (at = strchr(at + 1, '/'));) {
		*at = '\0';
		mkdir(path, 0700);
		*at = '/';
	}
	file = fopen(path, "w");
	ck_assert(file);
	fprintf(file, "DeviceFileMinor: %u\nDeviceFileMode: 292\n", minor);
	fclose(file);
}

START_TEST(finds_both_kinds_and_no_right_to_configure)
{
	const struct tnr_found_instance expected[] = {
		{ { 2, 13, TNR_NO_COMPUTE_INSTANCE }, 390 },
		{ { 2, 13, 1 }, 392 },
	};

	ck_assert(tnr_instances_find(&found, folder) && !found.count);
	put("mig/config", 1);
	put("mig/monitor", 2);
	put("gpu2/mig/gi13/access", 390);
	put("gpu2/mig/gi13/ci1/access", 392);
	put("gpu2/mig/gi13/cix/access", 393);
	put("gpu2/mig/gi14/access", TNR_MIG_MINORS);
	ck_assert(tnr_instances_find(&found, folder));
	ck_assert_uint_eq(found.count, ARRAY_SIZE(expected));
	ck_assert(!memcmp(found.all, expected, sizeof(expected)));
}
END_TEST

START_TEST(says_when_there_are_too_many)
{
	char name[64];

	for (unsigned int i = 0; i <= TNR_MAX_MIG_TEXTS; i++) {
		snprintf(name, sizeof(name), "gpu%u/mig/gi0/access", i);
		put(name, i);
		ck_assert(tnr_instances_find(&found, folder) ==
			  (i < TNR_MAX_MIG_TEXTS));
	}
	ck_assert_uint_eq(found.count, TNR_MAX_MIG_TEXTS);
}
END_TEST

START_TEST(a_machine_lists_the_minors_that_it_was_given)
{
	static struct tnr_machine machine;
	const struct tnr_mig_instance given = { 247, 14, 7 };
	struct tnr_mig_instance read;

	ck_assert(!tnr_machine_add_text(&machine, "version", "", 0));
	ck_assert(!tnr_mig_add(&machine, &given, 4322));
	ck_assert(!tnr_mig_parse_path(machine.texts[0].path, &read));
	ck_assert(tnr_mig_parse_path(machine.texts[1].path, &read));
	ck_assert(!memcmp(&read, &given, sizeof(given)));
	ck_assert_uint_eq(tnr_mig_minor_at(&machine, 0), 4322);
	ck_assert_uint_eq(tnr_mig_minor_at(&machine, 1), TNR_NO_MINOR);
	tnr_machine_clear(&machine);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("mig");

	tcase_add_checked_fixture(tests, make_folder, remove_folder);
	tcase_add_test(tests, finds_both_kinds_and_no_right_to_configure);
	tcase_add_test(tests, says_when_there_are_too_many);
	tcase_add_test(tests, a_machine_lists_the_minors_that_it_was_given);
	return unit_run("mig", tests);
}
