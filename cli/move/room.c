// SPDX-License-Identifier: MIT
/* A checkpoint that does not fit in RAM would bring the OOM killer. */
#include "cli/move/target.h"
#include "lib/base/log.h"

#include <stdio.h>

#define GIB (double)(1 << 30)

static const struct hierarchy {
	/* In /proc/PID/cgroup, and then where it is mounted. */
	const char *mark, *root;
	const char *limit, *usage, *reclaimable;
} hierarchies[] = {
	{ "0::", "/sys/fs/cgroup", "memory.max", "memory.current",
	  "\ninactive_file " },
	{ ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes",
	  "memory.usage_in_bytes", "\ntotal_inactive_file " },
};

/* The number after @mark in a file, or @missing. */
static uint64_t read_number(const char *folder, const char *name,
			    const char *mark, uint64_t missing)
{
	tnr_scoped char *path = tnr_format("%s/%s", folder, name);
	char text[8192], *start, *end;
	uint64_t number;

	tnr_read_file(path, text, sizeof(text));
	start = strstr(text, mark);
	if (!start)
		return missing;
	start += strlen(mark);
	number = strtoull(start, &end, 10);
	return end == start ? missing : number;
}

static uint64_t room_in(const struct hierarchy *hierarchy, const char *groups)
{
	const char *group = strstr(groups, hierarchy->mark);
	tnr_scoped char *folder = NULL;
	uint64_t room = UINT64_MAX;

	if (!group)
		return room;
	group += strlen(hierarchy->mark);
	folder = tnr_format("%s%.*s", hierarchy->root,
			    (int)strcspn(group, "\n"), group);
	for (; strlen(folder) >= strlen(hierarchy->root);
	     *strrchr(folder, '/') = '\0') {
		uint64_t limit =
			read_number(folder, hierarchy->limit, "", UINT64_MAX);
		uint64_t used = read_number(folder, hierarchy->usage, "", 0);

		used -= tnr_min(used, read_number(folder, "memory.stat",
						  hierarchy->reclaimable, 0));
		room = tnr_min(room, limit - tnr_min(limit, used));
	}
	return room;
}

bool tnr_target_has_room(const struct tnr_target *target, uint64_t bytes)
{
	tnr_scoped char *path = tnr_format("/proc/%d/cgroup", target->pid);
	uint64_t room =
		read_number("/proc", "meminfo", "MemAvailable:", 0) * 1024;
	char groups[8192];

	tnr_read_file(path, groups, sizeof(groups));
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++)
		room = tnr_min(room, room_in(&hierarchies[i], groups));
	if (room < bytes)
		tnr_log("process %d needs %.1f GiB of RAM here for its GPU memory, and has room for %.1f",
			target->pid, bytes / GIB, room / GIB);
	return room >= bytes;
}
