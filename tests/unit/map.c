// SPDX-License-Identifier: MIT
#include "lib/base/map.h"
#include "tests/unit/unit.h"

#define KEYS 86

/* From 0 to the largest, so that a signed comparison would show. */
static uint64_t key_at(size_t index)
{
	return index * (UINT64_MAX / (KEYS - 1));
}

static void compare(const struct tnr_map *map, void *const model[KEYS])
{
	void *floor = NULL;
	size_t count = 0;

	for (size_t i = 0; i < KEYS; i++) {
		ASSERT(!i || tnr_map_floor(map, key_at(i) - 1) == floor);
		floor = model[i] ?: floor;
		ASSERT(tnr_map_floor(map, key_at(i)) == floor);
		ASSERT(tnr_map_get(map, key_at(i)) == model[i]);
		ASSERT(!model[i] || map->entries[count++].key == key_at(i));
	}
	ASSERT(map->count == count && tnr_map_last(map) == floor);
}

START_TEST(behaves_as_an_array_does)
{
	static char values[2000];
	struct tnr_map map = { 0 };
	void *model[KEYS] = { 0 };

	for (size_t round = 0; round < sizeof(values); round++) {
		size_t i = random64() % KEYS;
		void *value = random64() % 3 ? &values[round] : NULL;

		compare(&map, model);
		ASSERT((value ? tnr_map_put(&map, key_at(i), value) :
				tnr_map_remove(&map, key_at(i))) == model[i]);
		model[i] = value;
	}
	tnr_map_free(&map);
	ck_assert_ptr_null(tnr_map_floor(&map, UINT64_MAX));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("map");

	tcase_add_test(tests, behaves_as_an_array_does);
	return unit_run("map", tests);
}
