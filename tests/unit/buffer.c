// SPDX-License-Identifier: MIT
#include "lib/base/buffer.h"
#include "tests/unit/unit.h"

START_TEST(blobs_come_back_as_they_went_in)
{
	struct tnr_buffer buffer = { 0 };
	struct tnr_reader in;
	uint8_t bytes[700];
	uint32_t size;

	random_fill(bytes, sizeof(bytes));
	for (size_t i = 0; i < sizeof(bytes); i++)
		tnr_buffer_put_blob(&buffer, bytes, i);
	in = (struct tnr_reader){ buffer.data, buffer.size };
	for (size_t i = 0; i < sizeof(bytes); i++) {
		const void *blob = tnr_reader_blob(&in, &size);

		ASSERT(blob && size == i && !memcmp(blob, bytes, i));
	}
	ck_assert_ptr_null(tnr_reader_blob(&in, &size));
	tnr_buffer_free(&buffer);
}
END_TEST

START_TEST(a_reader_gives_nothing_past_its_end)
{
	const uint32_t too_long[] = { UINT32_MAX, 0 };
	struct tnr_reader in = { (void *)too_long, sizeof(too_long) - 1 };
	uint32_t value;

	ck_assert_ptr_null(tnr_reader_take(&in, SIZE_MAX));
	ck_assert_ptr_null(tnr_reader_take(&in, sizeof(too_long)));
	ck_assert_ptr_null(tnr_reader_blob(&in, &value));
	ck_assert(!tnr_reader_get32(&in, &value));
	ck_assert_ptr_eq(tnr_reader_take(&in, 3), &too_long[1]);
}
END_TEST

START_TEST(a_range_cannot_fit_by_wrapping)
{
	ck_assert(tnr_fits(0, 8, 8) && tnr_fits(8, 0, 8));
	ck_assert(!tnr_fits(1, 8, 8) && !tnr_fits(9, 0, 8));
	ck_assert(!tnr_fits(UINT64_MAX, 2, 8) && !tnr_fits(2, UINT64_MAX, 8));
}
END_TEST

START_TEST(a_reset_keeps_only_modest_room)
{
	struct tnr_buffer buffer = { 0 };

	tnr_buffer_put32(&buffer, 1);
	tnr_buffer_reset(&buffer);
	ck_assert(!buffer.size && buffer.capacity);
	tnr_buffer_reserve(&buffer, 256 << 20);
	ck_assert(!buffer.size && buffer.capacity >= 256 << 20);
	tnr_buffer_reset(&buffer);
	ck_assert(!buffer.capacity);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("buffer");

	tcase_add_test(tests, blobs_come_back_as_they_went_in);
	tcase_add_test(tests, a_reader_gives_nothing_past_its_end);
	tcase_add_test(tests, a_range_cannot_fit_by_wrapping);
	tcase_add_test(tests, a_reset_keeps_only_modest_room);
	return unit_run("buffer", tests);
}
