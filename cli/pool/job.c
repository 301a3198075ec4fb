// SPDX-License-Identifier: MIT
#include "cli/pool/job.h"
#include "lib/base/buffer.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define CHUNK_SIZE 65536

bool tnr_process_lives(pid_t pid)
{
	tnr_scoped char *path = tnr_format("/proc/%d/status", pid);
	char status[8192];

	/* A process whose first thread has ended looks like one too. */
	return tnr_read_file(path, status, sizeof(status)) > 0 &&
	       !(strstr(status, "\nState:\tZ") &&
		 strstr(status, "\nThreads:\t1\n"));
}

/* For a moment in exec(), it has a program but neither arguments nor an environment. */
static bool is_in_exec(pid_t pid)
{
	tnr_scoped char *program = tnr_format("/proc/%d/exe", pid);
	tnr_scoped char *arguments = tnr_format("/proc/%d/cmdline", pid);
	char text[2];

	return readlink(program, text, sizeof(text)) > 0 &&
	       !tnr_read_file(arguments, text, sizeof(text));
}

static bool belongs(const struct tnr_job *job, pid_t pid)
{
	tnr_scoped char *path = tnr_format("/proc/%d/environ", pid);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct tnr_buffer all = { 0 };
	ssize_t size;
	bool found;

	if (fd < 0)
		return false;
	while ((size = read(fd, tnr_buffer_reserve(&all, CHUNK_SIZE),
			    CHUNK_SIZE)) > 0)
		all.size += size;
	close(fd);
	found = all.size ? !!memmem(all.data, all.size, job->mark,
				    strlen(job->mark)) :
			   is_in_exec(pid);
	tnr_buffer_free(&all);
	return found;
}

static pid_t find_witness(const struct tnr_job *job)
{
	DIR *all = opendir("/proc");
	const struct dirent *entry;
	pid_t found = 0;

	while (all && !found && (entry = readdir(all))) {
		const pid_t pid = strtol(entry->d_name, NULL, 10);

		if (pid && belongs(job, pid))
			found = pid;
	}
	if (all)
		closedir(all);
	return found;
}

bool tnr_job_lives(struct tnr_job *job)
{
	struct pollfd closed = { .fd = job->pipe };

	if (job->pipe >= 0 && poll(&closed, 1, 0) > 0) {
		close(job->pipe);
		job->pipe = -1;
	}
	if (job->first && !tnr_process_lives(job->first))
		job->first = 0;
	if (job->pipe >= 0 || job->first ||
	    (job->witness && belongs(job, job->witness)))
		return true;
	/* One that forks and ends during a search may hide its child from that one. */
	job->witness = find_witness(job) ?: find_witness(job);
	return job->witness;
}
