// SPDX-License-Identifier: MIT
/*
 * The lookups of lib/abi, and the rules that every row must keep. Whether the
 * rows are true is for scripts/check-abi to say.
 */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/abi/nvidia.h"
#include "lib/abi/profile.h"

static const char *const versions[] = {
	"535.54.03",  "535.261.03", "545.29.06", "550.40.07",  "550.163.01",
	"555.58.02",  "560.35.03",  "565.77",	 "570.211.01", "575.64.05",
	"580.178.04", "590.48.01",  "595.45.04", "610.57.04",
};

struct call {
	enum tnr_abi_table table;
	uint32_t id;
};

static const struct call forbidden[] = {
	{ TNR_ABI_ESCAPE, 0x28 }, /* RM_ALLOC_OBJECT, of any class */
	{ TNR_ABI_ESCAPE, 0x39 }, /* RM_I2C_ACCESS */
	{ TNR_ABI_ESCAPE, 0x4d }, /* RM_ACCESS_REGISTRY */
	{ TNR_ABI_ESCAPE, 0xd3 }, /* IOCTL_XFER_CMD */
	{ TNR_ABI_ESCAPE, 0xd8 }, /* SET_NUMA_STATUS */
	{ TNR_ABI_ESCAPE, 0xd9 }, /* EXPORT_TO_DMABUF_FD */
	{ TNR_ABI_CLASS, NV01_MEMORY_SYSTEM_OS_DESCRIPTOR },
	{ TNR_ABI_CLASS, 0x78 }, /* EVENT_KERNEL_CALLBACK */
	{ TNR_ABI_CLASS, 0x7e }, /* EVENT_KERNEL_CALLBACK_EX */
	{ TNR_ABI_CLASS, 0x81 }, /* MEMORY_LIST_SYSTEM */
	{ TNR_ABI_CLASS, 0x2082 }, /* BINAPI_PRIVILEGED */
	{ TNR_ABI_CLASS, 0x402c }, /* I2C */
	{ TNR_ABI_CONTROL, 0 },
	{ TNR_ABI_CONTROL, 0x00000278 }, /* MODIFY_DRAIN_STATE */
	{ TNR_ABI_CONTROL, 0x00000b01 }, /* SET_ACCOUNTING_STATE */
	{ TNR_ABI_CONTROL, 0x00000d06 }, /* CLIENT_SHARE_OBJECT */
	{ TNR_ABI_CONTROL, 0x00800287 }, /* MODIFY_SW_STATE_PERSISTENCE */
	{ TNR_ABI_CONTROL, 0x20800130 }, /* SET_COMPUTE_MODE_RULES */
	{ TNR_ABI_CONTROL, 0x20800134 }, /* SET_ECC_CONFIGURATION */
	{ TNR_ABI_CONTROL, 0x20800174 }, /* SET_PARTITIONS */
	{ TNR_ABI_CONTROL,
	  0x2080a083 }, /* in the legacy range, with a pointer */
	{ TNR_ABI_CONTROL, 0x2080e61e }, /* legacy and privileged */
	{ TNR_ABI_CONTROL, 0x2081c000 },
	{ TNR_ABI_CONTROL, 0xc6370101 }, /* EXEC_PARTITIONS_CREATE */
	{ TNR_ABI_CONTROL, 0xc6370102 }, /* EXEC_PARTITIONS_DELETE */
	{ TNR_ABI_UVM, 56 }, /* TOOLS_INIT_EVENT_TRACKER */
	{ TNR_ABI_UVM, 62 }, /* TOOLS_READ_PROCESS_MEMORY */
	{ TNR_ABI_UVM, 63 }, /* TOOLS_WRITE_PROCESS_MEMORY */
	{ TNR_ABI_UVM, 71 }, /* POPULATE_PAGEABLE */
	{ TNR_ABI_UVM, 81 }, /* QUERY_RESIDENCY */
	{ TNR_ABI_UVM, 0x8000 },
};

static const struct tnr_row *row_of(const char *version,
				    enum tnr_abi_table table, uint32_t id)
{
	return tnr_abi_row(tnr_abi_find(version), table, id);
}

START_TEST(finds_any_point_release)
{
	ck_assert_uint_eq(tnr_abi_branch(tnr_abi_find("580.178.04")), 580);
	ck_assert_uint_eq(tnr_abi_branch(tnr_abi_find("580.999")), 580);
	ck_assert_uint_eq(tnr_abi_branch(tnr_abi_find("535")), 535);
}
END_TEST

START_TEST(refuses_other_versions)
{
	static const char *const bad[] = {
		"",	  "525.147.05", "530.41.03",	"615.71.09", "58.0",
		"5800.1", "580x",	" 580.1",	"+580.1",    "-580",
		".580",	  "0x244",	"4294967876.1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(!tnr_abi_find(bad[i]), "found '%s'", bad[i]);
}
END_TEST

START_TEST(names_the_branches_that_it_finds)
{
	char found[256] = "", version[16];
	int length = 0;

	for (int branch = 0; branch < 1000; branch++) {
		snprintf(version, sizeof(version), "%d.1", branch);
		if (tnr_abi_find(version))
			length += snprintf(found + length,
					   sizeof(found) - length, "%s%d",
					   length ? ", " : "", branch);
	}
	ck_assert_str_eq(found, tnr_abi_branches());
}
END_TEST

START_TEST(deltas_inherit_replace_add_and_remove)
{
	ck_assert_ptr_eq(row_of("595", TNR_ABI_ESCAPE, NV_ESC_RM_FREE),
			 row_of("535", TNR_ABI_ESCAPE, NV_ESC_RM_FREE));

	ck_assert_uint_eq(row_of("580", TNR_ABI_UVM, UVM_FREE)->size, 24);
	ck_assert_uint_eq(row_of("590", TNR_ABI_UVM, UVM_FREE)->size, 16);
	ck_assert_uint_eq(row_of("595", TNR_ABI_UVM, UVM_FREE)->size, 16);

	ck_assert_ptr_null(row_of("535", TNR_ABI_ESCAPE, 0xda));
	ck_assert_ptr_nonnull(row_of("550", TNR_ABI_ESCAPE, 0xda));

	ck_assert_ptr_nonnull(row_of("580", TNR_ABI_CLASS, 0xf3));
	ck_assert_ptr_null(row_of("590", TNR_ABI_CLASS, 0xf3));
	ck_assert_ptr_null(row_of("595", TNR_ABI_CLASS, 0xf3));
}
END_TEST

START_TEST(early_releases_differ_from_their_branch)
{
	const uint32_t channel = HOPPER_CHANNEL_GPFIFO_A;
	const uint32_t pool = UVM_ALLOC_SEMAPHORE_POOL;

	ck_assert(row_of("535.43.02", TNR_ABI_CLASS, channel)->size == 304);
	ck_assert(row_of("535.54.03", TNR_ABI_CLASS, channel)->size == 304);
	ck_assert(row_of("535.43.08", TNR_ABI_CLASS, channel)->size == 360);
	ck_assert(row_of("550.40.07", TNR_ABI_UVM, pool)->size == 1184);
	ck_assert(row_of("550.40.53", TNR_ABI_UVM, pool)->size == 9248);
	ck_assert_uint_eq(tnr_abi_branch(tnr_abi_find("550.40.07")), 550);
}
END_TEST

/* Our code reaches this far into buffers that have their row's size. */
START_TEST(layouts_fit_their_rows)
{
	const struct tnr_abi *abi = tnr_abi_find(versions[_i]);
	const struct tnr_row *samples = tnr_abi_row(
		abi, TNR_ABI_CONTROL,
		NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2);
	uint32_t size = tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_SIZE);
	uint32_t engines = tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_ENGINES) *
			   tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_ENGINE_SIZE);

	ck_assert_uint_eq(NV_SAMPLES_AT + NV_SAMPLE_COUNT * size,
			  samples->size);
	ck_assert_uint_eq(NV_SAMPLE_ENGINES_AT + engines, size);
	ck_assert_uint_le(
		tnr_abi_layout(abi, TNR_LAYOUT_USERD_OFFSET_AT) +
			sizeof(((struct nv_channel_params *)0)->userd_offset),
		tnr_abi_row(abi, TNR_ABI_CLASS, HOPPER_CHANNEL_GPFIFO_A)->size);
}
END_TEST

START_TEST(firmware_controls_share_a_flat_row)
{
	const char *version = versions[_i];
	const struct tnr_row *row;

	row = row_of(version, TNR_ABI_CONTROL, 0x2080a0a4);
	ck_assert_ptr_nonnull(row);
	ck_assert_uint_eq(row->id, 0);
	ck_assert_uint_eq(row->flags, TNR_ROW_ANY_SIZE | TNR_ROW_FIRMWARE);
	ck_assert_ptr_null(row->fields);
	ck_assert_ptr_eq(row, row_of(version, TNR_ABI_CONTROL, 0x20808159));
	ck_assert_ptr_eq(row, row_of(version, TNR_ABI_CONTROL, 0x20810108));
}
END_TEST

START_TEST(forbidden_calls_have_no_row)
{
	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++) {
		const struct call *call = &forbidden[i];

		ck_assert_msg(!row_of(versions[_i], call->table, call->id),
			      "%#x has a row in table %d", call->id,
			      call->table);
	}
}
END_TEST

START_TEST(register_access_needs_profiling)
{
	static const struct call calls[] = {
		{ TNR_ABI_CLASS, 0xb2cc }, /* PROFILER_DEVICE */
		{ TNR_ABI_CONTROL, 0x20800122 }, /* EXEC_REG_OPS */
		{ TNR_ABI_CONTROL, 0x83de031d }, /* DEBUG_EXEC_REG_OPS */
		{ TNR_ABI_CONTROL,
		  0xb0cc010a }, /* the profiler's EXEC_REG_OPS */
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		ck_assert_int_eq(row_of(versions[_i], calls[i].table,
					calls[i].id)
					 ->capability,
				 TNR_CAPABILITY_PROFILING);
}
END_TEST

/* We read these replies, so they must never be shorter than we think. */
START_TEST(controls_that_we_read_have_a_fixed_size)
{
	static const uint32_t controls[] = {
		NV2080_CTRL_CMD_GPU_GET_PIDS,
		NV2080_CTRL_CMD_GPU_GET_PID_INFO,
		0x20802096, /* GET_GPUMON_PERFMON_UTIL_SAMPLES_V2 */
		NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
	};

	for (size_t i = 0; i < ARRAY_SIZE(controls); i++) {
		const struct tnr_row *row =
			row_of(versions[_i], TNR_ABI_CONTROL, controls[i]);

		ck_assert_ptr_nonnull(row);
		ck_assert_uint_eq(row->flags, 0);
	}
}
END_TEST

#define expect(row, condition) \
	ck_assert_msg(condition, "%s: not %s", (row)->name, #condition)

static void check_fields(const struct tnr_row *row)
{
	const struct tnr_field *field;
	uint32_t end = 0;

	expect(row, !(row->flags & (TNR_ROW_ARRAY | TNR_ROW_ANY_SIZE)));
	for (field = row->fields; field->kind; field++) {
		bool narrow = field->kind == TNR_FIELD_FD ||
			      field->kind == TNR_FIELD_CLIENT;
		uint32_t size = narrow ? 4 : 8;

		expect(row, field - row->fields < TNR_MAX_FIELDS);
		expect(row, field->at >= end && field->at % size == 0);
		if (field->kind == TNR_FIELD_CLIENTS)
			size = 4 * field->element;
		expect(row, tnr_fits(field->at, size, row->size));
		end = field->at + size;

		expect(row, (field->kind == TNR_FIELD_POINTER ||
			     field->kind == TNR_FIELD_CLIENTS) ==
				    (field->element > 0));
		expect(row, field->count_size % 2 == 0);
		expect(row, field->count_size <= 4);
		expect(row,
		       tnr_fits(field->count_at, field->count_size, row->size));
	}
}

static void check_flags(enum tnr_abi_table table, const struct tnr_row *row)
{
	static const uint32_t allowed[TNR_ABI_TABLES] = {
		[TNR_ABI_ESCAPE] = TNR_ROW_ON_CTL | TNR_ROW_ON_GPU |
				   TNR_ROW_ARRAY,
		[TNR_ABI_CLASS] = TNR_ROW_CHANNEL | TNR_ROW_NO_GET |
				  TNR_ROW_USERMODE,
		[TNR_ABI_CONTROL] = TNR_ROW_ANY_SIZE,
	};

	expect(row, !(row->flags & ~allowed[table]));
	if (table == TNR_ABI_ESCAPE)
		expect(row, row->flags & (TNR_ROW_ON_CTL | TNR_ROW_ON_GPU));
	if (row->flags & TNR_ROW_ARRAY)
		expect(row, row->size > 0);
	if (row->flags & TNR_ROW_CHANNEL)
		expect(row, row->size >= sizeof(struct nv_channel_params));
}

static void check_table(const struct tnr_abi *abi, enum tnr_abi_table table)
{
	const struct tnr_rows *rows = abi->tables[table];

	for (size_t i = 0; rows && i < rows->count; i++) {
		const struct tnr_row *row = &rows->rows[i], *before;

		expect(row, i == 0 || row->id > row[-1].id);
		if (row->flags & TNR_ROW_REMOVED) {
			expect(row, tnr_abi_row(abi->base, table, row->id));
			expect(row, !tnr_abi_row(abi, table, row->id));
			continue;
		}

		expect(row, tnr_abi_row(abi, table, row->id) == row);
		if (table == TNR_ABI_CONTROL && row->id >> 16 == 0xb0cc)
			expect(row,
			       row->capability == TNR_CAPABILITY_PROFILING);
		before = tnr_abi_row(abi->base, table, row->id);
		expect(row, !before || before->capability == row->capability);
		expect(row, row->status_at == TNR_NO_STATUS ||
				    tnr_fits(row->status_at, 4, row->size));
		check_flags(table, row);
		if (row->fields)
			check_fields(row);
	}
}

START_TEST(rows_are_sorted_and_well_formed)
{
	for (int table = 0; table < TNR_ABI_TABLES; table++)
		check_table(tnr_abi_find(versions[_i]), table);
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("abi");
	TCase *tests = tcase_create("abi");
	int count = ARRAY_SIZE(versions), failed;
	SRunner *runner;

	tcase_add_test(tests, finds_any_point_release);
	tcase_add_test(tests, refuses_other_versions);
	tcase_add_test(tests, names_the_branches_that_it_finds);
	tcase_add_test(tests, deltas_inherit_replace_add_and_remove);
	tcase_add_test(tests, early_releases_differ_from_their_branch);
	tcase_add_loop_test(tests, layouts_fit_their_rows, 0, count);
	tcase_add_loop_test(tests, firmware_controls_share_a_flat_row, 0,
			    count);
	tcase_add_loop_test(tests, register_access_needs_profiling, 0, count);
	tcase_add_loop_test(tests, forbidden_calls_have_no_row, 0, count);
	tcase_add_loop_test(tests, controls_that_we_read_have_a_fixed_size, 0,
			    count);
	tcase_add_loop_test(tests, rows_are_sorted_and_well_formed, 0, count);
	suite_add_tcase(suite, tests);

	runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
