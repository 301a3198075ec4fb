// SPDX-License-Identifier: MIT
/*
 * Reading all descriptors takes too long to do for each question, and the
 * kernel announces no new one. But a ring has to be mapped, and an RDMA device
 * too, which shows in the sizes that /proc/self/statm has. malloc() changes
 * those as well, though not the part that is other than private and writable.
 */
#include "forwarder/preload/memory/census.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "lib/base/tuning.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct sizes {
	uint64_t total, data;
};

static struct tnr_census census;
static int statm;

/* As they were before the census was last taken. */
static struct sizes sizes;
static uint64_t descriptor_count;
/* A ring in the application's own memory changes no size. */
static uint64_t due_at;

/* The last answer about direct files, and what held before it was sought. */
static struct {
	bool found;
	unsigned int serial;
	uint64_t descriptor_count, blocks_read;
} direct;

void tnr_census_init(void)
{
	census = (struct tnr_census){ .task = "/proc/self" };
	statm = tnr_syscall(SYS_open, "/proc/thread-self/statm",
			    O_RDONLY | O_CLOEXEC);
	due_at = direct.serial = 0;
}

static struct sizes read_sizes(void)
{
	char text[160], *at = text;
	long size = tnr_syscall(SYS_pread64, statm, text, sizeof(text) - 1, 0);
	uint64_t fields[6];

	text[size < 0 ? 0 : size] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(at, &at, 10);
	return (struct sizes){ fields[0], fields[5] };
}

/* Always 0 before Linux 6.2. */
static uint64_t count_descriptors(void)
{
	struct stat status = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "%s/fd", census.task);
	tnr_syscall(SYS_stat, path, &status);
	return status.st_size;
}

/* Visits the numbered entries until @visit returns true. Returns their count. */
static long walk(const char *path, bool (*visit)(int folder, const char *name))
{
	int folder = tnr_syscall(SYS_open, path, O_RDONLY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[4096] = { 0 };
	const struct dirent64 *entry;
	bool done = false;
	long size, count = 0;

	while (!done && (size = tnr_syscall(SYS_getdents64, folder, entries,
					    sizeof(entries))) > 0) {
		for (long at = 0; !done && at < size; at += entry->d_reclen) {
			entry = (void *)(entries + at);
			if (entry->d_name[0] == '.')
				continue;
			count++;
			done = visit(folder, entry->d_name);
		}
	}
	tnr_syscall(SYS_close, folder);
	return count;
}

static long walk_descriptors(bool (*visit)(int folder, const char *name))
{
	char path[64];

	snprintf(path, sizeof(path), "%s/fd", census.task);
	return walk(path, visit);
}

static bool leads_to(const char *target, const char *start)
{
	return !strncmp(target, start, strlen(start));
}

#define TARGET_SIZE 32

static void read_target(int folder, const char *name, char *target)
{
	long size = tnr_syscall(SYS_readlinkat, folder, name, target,
				TARGET_SIZE - 1);

	target[size < 0 ? 0 : size] = '\0';
}

/* A ring that is known keeps what has been learnt of it. */
static void note_ring(int fd, uint64_t inode)
{
	for (size_t i = 0; i < census.ring_count; i++) {
		if (census.rings[i].inode == inode && census.rings[i].fd < 0) {
			census.rings[i].fd = fd;
			return;
		}
	}
	census.rings = tnr_realloc(census.rings, (census.ring_count + 1) *
							 sizeof(*census.rings));
	census.rings[census.ring_count++] =
		(struct tnr_ring){ .fd = fd, .inode = inode };
}

static bool note_descriptor(int folder, const char *name)
{
	struct stat status = { 0 };
	char target[TARGET_SIZE];

	read_target(folder, name, target);
	census.verbs |= leads_to(target, "/dev/infiniband/uverbs");
	if (leads_to(target, "anon_inode:[io_uring]") &&
	    !tnr_syscall(SYS_newfstatat, folder, name, &status, 0))
		note_ring((int)strtol(name, NULL, 10), status.st_ino);
	return false;
}

/* Our threads have their name from the session thread, and its table. */
static bool try_thread(int folder tnr_unused, const char *name)
{
	struct tnr_lines lines;
	char path[64];
	bool ours;

	snprintf(census.task, sizeof(census.task), "/proc/self/task/%.10s",
		 name);
	snprintf(path, sizeof(path), "%s/comm", census.task);
	if (!tnr_lines_open(&lines, path))
		return false;
	ours = leads_to(tnr_lines_next(&lines) ?: "", "tnr-");
	tnr_lines_close(&lines);
	census.failed = ours || !walk_descriptors(note_descriptor);
	return !census.failed;
}

struct tnr_census *tnr_census_take(void)
{
	uint64_t began = tnr_now(), now;
	size_t kept = 0;

	sizes = read_sizes();
	descriptor_count = count_descriptors();
	census.serial++;
	census.verbs = false;
	for (size_t i = 0; i < census.ring_count; i++)
		census.rings[i].fd = -1;

	/* Every table has the bell, so none means that the thread has exited. */
	census.failed = !walk_descriptors(note_descriptor);
	if (census.failed)
		walk("/proc/self/task", try_thread);

	for (size_t i = 0; i < census.ring_count; i++) {
		if (census.rings[i].fd < 0)
			tnr_buffer_free(&census.rings[i].buffers);
		else
			census.rings[kept++] = census.rings[i];
	}
	census.ring_count = kept;
	now = tnr_now();
	due_at = now + TNR_CENSUS_SHARE * (now - began);
	return &census;
}

struct tnr_census *tnr_census_get(void)
{
	struct sizes now = read_sizes();

	if (now.total - now.data != sizes.total - sizes.data ||
	    tnr_now() >= due_at)
		return tnr_census_take();
	/* An arena that grows into its reservation could offset a ring. */
	if (now.total != sizes.total && count_descriptors() != descriptor_count)
		return tnr_census_take();
	sizes = now;
	return &census;
}

static bool note_direct(int folder, const char *name)
{
	char target[TARGET_SIZE], path[80];
	struct tnr_lines lines;
	const char *line;

	read_target(folder, name, target);
	/* NVMe commands take pages whatever the file's flags. */
	direct.found = leads_to(target, "/dev/ng") ||
		       leads_to(target, "/dev/nvme");
	snprintf(path, sizeof(path), "%s/fdinfo/%.10s", census.task, name);
	if (target[0] != '/' || !tnr_lines_open(&lines, path))
		return direct.found;
	while ((line = tnr_lines_next(&lines)))
		if (leads_to(line, "flags:"))
			direct.found |=
				!!(strtol(line + 6, NULL, 8) & O_DIRECT);
	tnr_lines_close(&lines);
	return direct.found;
}

/* A new file shows in the count, and else its first read from a disk does. */
bool tnr_census_has_direct_file(void)
{
	uint64_t count = count_descriptors();
	struct rusage usage = { 0 };

	tnr_syscall(SYS_getrusage, RUSAGE_SELF, &usage);
	if (direct.serial == census.serial &&
	    direct.descriptor_count == count &&
	    (direct.found || direct.blocks_read == (uint64_t)usage.ru_inblock))
		return direct.found;

	direct.serial = census.serial;
	direct.descriptor_count = count;
	direct.blocks_read = usage.ru_inblock;
	direct.found = false;
	walk_descriptors(note_direct);
	return direct.found;
}
