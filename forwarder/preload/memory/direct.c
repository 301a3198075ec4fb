// SPDX-License-Identifier: MIT
/* All comes from /proc, since to ask a file system may wait for its server. */
#include "forwarder/preload/memory/direct.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "lib/base/text.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>

#define KNOWN_MOUNTS 64

/* These can pin whatever the file's flags. No flag shows when they do. */
static const char *const direct_types[] = {
	"fuse",	  "virtiofs", "9p",	"cifs",	  "smb3",
	"lustre", "gpfs",     "beegfs", "wekafs", "zfs",
};

static bool starts_with_any(const char *text, const char *const *starts,
			    size_t count)
{
	while (count--)
		if (tnr_starts(text, starts[count]))
			return true;
	return false;
}

/* Blanks in paths are escaped, so the first lone dash comes before the type. */
static bool look_up_mount(uint32_t id)
{
	const char *line, *dash = NULL;
	struct tnr_lines lines;
	bool direct;

	if (!tnr_lines_open(&lines, TNR_THIS_TASK "/mountinfo"))
		return true;
	while (!dash && (line = tnr_lines_next(&lines)))
		if (strtoul(line, NULL, 10) == id)
			dash = strstr(line, " - ");
	direct = dash && starts_with_any(dash + 3, direct_types,
					 ARRAY_SIZE(direct_types));
	tnr_lines_close(&lines);
	return direct;
}

/* Numbers are used again, so an answer is kept only within its second. */
static bool is_direct_mount(uint32_t id)
{
	static _Atomic uint64_t known[KNOWN_MOUNTS];
	const uint64_t key = (tnr_now() / TNR_SECOND << 32 | id) << 1;
	uint64_t entry = known[id % KNOWN_MOUNTS];

	if (entry >> 1 != key >> 1)
		known[id % KNOWN_MOUNTS] = entry = key | look_up_mount(id);
	return entry & 1;
}

static bool has_direct_info(const char *path)
{
	long flags = -1, mount = -1;
	struct tnr_lines lines;
	const char *line;

	if (!tnr_lines_open(&lines, path))
		return lines.fd != -ENOENT;
	while (mount < 0 && (line = tnr_lines_next(&lines))) {
		if (tnr_starts(line, "flags:"))
			flags = strtol(line + strlen("flags:"), NULL, 8);
		if (tnr_starts(line, "mnt_id:"))
			mount = strtol(line + strlen("mnt_id:"), NULL, 10);
	}
	tnr_lines_close(&lines);
	return flags >= 0 && (flags & O_ACCMODE) != O_WRONLY &&
	       (flags & O_DIRECT || is_direct_mount(mount));
}

bool tnr_direct_file(const char *task, int fd)
{
	/* Commands to a disk take pages. Files in memory copy, and are many. */
	static const char *const disks[] = { "/dev/ng", "/dev/nvme",
					     "/dev/sg" };
	static const char *const memory[] = { "/dev/shm/", "/memfd:" };
	char path[80], target[16] = "";
	long size;

	snprintf(path, sizeof(path), "%s/fd/%d", task, fd);
	size = tnr_syscall(SYS_readlink, path, target, sizeof(target) - 1);
	if (size < 0 && size != -ENAMETOOLONG)
		return false;
	if (starts_with_any(target, disks, ARRAY_SIZE(disks)))
		return true;
	if ((size > 0 && target[0] != '/') ||
	    starts_with_any(target, memory, ARRAY_SIZE(memory)))
		return false;
	snprintf(path, sizeof(path), "%s/fdinfo/%d", task, fd);
	return has_direct_info(path);
}
