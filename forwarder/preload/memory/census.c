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
#include "forwarder/preload/memory/direct.h"
#include "lib/base/text.h"
#include "lib/base/tuning.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct sizes {
	uint64_t total, data;
};

static struct tnr_census census;
/* The second is the folder of the descriptors. */
static int statm, table;

/* As they were before the census was last taken. */
static struct sizes sizes;
static uint64_t descriptor_count;
/* A ring in the application's own memory changes no size. */
static uint64_t due_at;

/* The last answer about direct files, and what held before it was sought. */
static struct direct {
	bool found;
	unsigned int serial;
	uint64_t descriptor_count, blocks_read;
	uint64_t rests_until;
} direct;

/* A context is mapped too, so it is counted again when the census is taken. */
static struct aio {
	unsigned int count, serial;
} aio;

static void open_table(void)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/fd", census.task);
	table = tnr_syscall(SYS_open, path, O_PATH | O_CLOEXEC);
}

void tnr_census_init(void)
{
	census = (struct tnr_census){ .task = "/proc/self" };
	open_table();
	statm = tnr_syscall(SYS_open, "/proc/thread-self/statm",
			    O_RDONLY | O_CLOEXEC);
	due_at = direct.serial = aio.serial = 0;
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

	tnr_syscall(SYS_fstat, table, &status);
	return status.st_size;
}

static long walk_descriptors(bool (*visit)(int folder, const char *name))
{
	char path[64];

	snprintf(path, sizeof(path), "%s/fd", census.task);
	return tnr_lines_walk(path, visit);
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
	census.verbs |= tnr_starts(target, "/dev/infiniband/uverbs");
	if (tnr_starts(target, "anon_inode:[io_uring]") &&
	    !tnr_syscall(SYS_newfstatat, folder, name, &status, 0))
		note_ring((int)strtol(name, NULL, 10), status.st_ino);
	return false;
}

/* Our threads have the session thread's table. */
static bool try_thread(int folder tnr_unused, const char *name)
{
	snprintf(census.task, sizeof(census.task), "/proc/self/task/%.10s",
		 name);
	tnr_syscall(SYS_close, table);
	open_table();
	census.failed = tnr_task_is_named(census.task, "tnr-") ||
			!walk_descriptors(note_descriptor);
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
		tnr_lines_walk("/proc/self/task", try_thread);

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

static bool note_direct(int folder tnr_unused, const char *name)
{
	return direct.found = tnr_direct_file(census.task,
					      (int)strtol(name, NULL, 10));
}

/* A new file shows in the count, and else its first read from a disk does. */
bool tnr_census_has_direct_file(bool guess)
{
	uint64_t count = count_descriptors(), began, took;
	struct rusage usage = { 0 };

	if (!direct.found)
		tnr_syscall(SYS_getrusage, RUSAGE_SELF, &usage);
	if (direct.serial == census.serial &&
	    direct.descriptor_count == count &&
	    (direct.found || direct.blocks_read == (uint64_t)usage.ru_inblock))
		return direct.found;
	began = tnr_now();
	if (guess && began < direct.rests_until)
		return true;

	direct = (struct direct){ .serial = census.serial,
				  .descriptor_count = count,
				  .blocks_read = usage.ru_inblock };
	walk_descriptors(note_direct);
	took = tnr_now() - began;
	if (took > TNR_LONG_SEARCH)
		direct.rests_until = began + TNR_LONG_SEARCH_SHARE * took;
	return direct.found;
}

unsigned int tnr_census_aio_contexts(void)
{
	struct tnr_lines maps;
	const char *line;

	if (aio.serial == census.serial)
		return aio.count;
	aio = (struct aio){ .serial = census.serial };
	if (!tnr_lines_number("/proc/sys/fs/aio-nr", "") ||
	    !tnr_lines_open(&maps, TNR_THIS_TASK "/maps"))
		return 0;
	while ((line = tnr_lines_next(&maps)))
		aio.count += !!strstr(line, " /[aio]");
	tnr_lines_close(&maps);
	return aio.count;
}
