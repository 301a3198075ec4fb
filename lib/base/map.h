/* SPDX-License-Identifier: MIT */
/* Pointers by 64-bit key, in key order: few insertions, many look-ups. */
#ifndef TNR_MAP_H
#define TNR_MAP_H

#include "lib/base/util.h"

struct tnr_map_entry {
	uint64_t key;
	void *value;
};

/* Starts zeroed. Walk @entries backwards to remove some on the way. */
struct tnr_map {
	struct tnr_map_entry *entries;
	size_t count, capacity;
};

void *tnr_map_get(const struct tnr_map *map, uint64_t key);
/* The value with the greatest key that is not above @key, or NULL. */
void *tnr_map_floor(const struct tnr_map *map, uint64_t key);
/* These return the value that @key had, or NULL. */
void *tnr_map_put(struct tnr_map *map, uint64_t key, void *value);
void *tnr_map_remove(struct tnr_map *map, uint64_t key);
void tnr_map_free(struct tnr_map *map);
void tnr_map_free_with_values(struct tnr_map *map);

static inline void *tnr_map_last(const struct tnr_map *map)
{
	return map->count ? map->entries[map->count - 1].value : NULL;
}

#endif
