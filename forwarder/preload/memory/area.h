/* SPDX-License-Identifier: MIT */
/* The kernel's mappings, as /proc/PID/maps has them. For the session thread. */
#ifndef TNR_PRELOAD_AREA_H
#define TNR_PRELOAD_AREA_H

#include "lib/base/util.h"

struct tnr_area {
	uint64_t start, end, offset, inode;
	unsigned int major, minor;
	int prot;
	bool shared;
	/* The start of its name, without the folder. */
	char name[64];
};

/* Whole pages, and the areas that cover them. */
struct tnr_range {
	uint64_t start, end;
	struct tnr_area *areas;
	size_t count;
};

void tnr_area_init(void);
/* Returns 0, -EFAULT if @address is not mapped, or -ENOMEM. */
int tnr_area_find(uint64_t address, struct tnr_area *area);
/*
 * Sets or renews the areas, which the caller frees. Returns as the last. With
 * @hurry they may be cut to the range, and have a name of ours.
 */
int tnr_range_read(struct tnr_range *range, bool hurry);
/* For any thread: the application maps or protects memory with @prot. */
void tnr_area_note_prot(int prot);

static inline bool tnr_area_is_anonymous(const struct tnr_area *area)
{
	return !area->shared && !area->inode;
}

/*
 * Moves pages of one area, with all its flags, to @to or for 0 anywhere. An
 * empty mapping takes their place. Returns where they are, or a negative errno.
 */
long tnr_area_move_away(uint64_t start, uint64_t size, uint64_t to);
/* Replaces what is at @start, with no gap. Returns whether it could. */
bool tnr_area_move_back(uint64_t from, uint64_t size, uint64_t start);
/* Frees private pages, also locked ones. They read as zeros afterwards. */
void tnr_area_empty(uint64_t start, uint64_t size);
/* Whether vm.max_map_count allows @count more areas. */
bool tnr_area_has_room(unsigned int count);

#endif
