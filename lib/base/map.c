// SPDX-License-Identifier: MIT
#include "lib/base/map.h"

#include <stdlib.h>

/* How many keys are not above @key. */
static size_t rank(const struct tnr_map *map, uint64_t key)
{
	size_t low = 0, high = map->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (map->entries[middle].key <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct tnr_map_entry *find(const struct tnr_map *map, uint64_t key)
{
	size_t after = rank(map, key);

	if (!after || map->entries[after - 1].key != key)
		return NULL;
	return &map->entries[after - 1];
}

void *tnr_map_get(const struct tnr_map *map, uint64_t key)
{
	struct tnr_map_entry *entry = find(map, key);

	return entry ? entry->value : NULL;
}

void *tnr_map_floor(const struct tnr_map *map, uint64_t key)
{
	size_t after = rank(map, key);

	return after ? map->entries[after - 1].value : NULL;
}

void *tnr_map_put(struct tnr_map *map, uint64_t key, void *value)
{
	void *old = tnr_map_remove(map, key);
	size_t at = rank(map, key);

	if (map->count == map->capacity) {
		map->capacity = tnr_max(2 * map->capacity, 16);
		map->entries = tnr_realloc(
			map->entries, map->capacity * sizeof(*map->entries));
	}
	memmove(&map->entries[at + 1], &map->entries[at],
		(map->count++ - at) * sizeof(*map->entries));
	map->entries[at] = (struct tnr_map_entry){ key, value };
	return old;
}

void *tnr_map_remove(struct tnr_map *map, uint64_t key)
{
	struct tnr_map_entry *entry = find(map, key);
	void *old;

	if (!entry)
		return NULL;
	old = entry->value;
	map->count--;
	memmove(entry, entry + 1,
		(map->entries + map->count - entry) * sizeof(*entry));
	return old;
}

void tnr_map_free(struct tnr_map *map)
{
	free(map->entries);
	*map = (struct tnr_map){ 0 };
}

void tnr_map_free_with_values(struct tnr_map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(map->entries[i].value);
	tnr_map_free(map);
}
