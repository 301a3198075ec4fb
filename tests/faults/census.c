// SPDX-License-Identifier: MIT
#include "tests/faults/census.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

pid_t census_named_pid(const char *variable)
{
	return atoi(getenv(variable) ?: "0");
}

/* What follows @label in the process's status, or "" if it is gone. */
static const char *read_status(pid_t pid, const char *label)
{
	static char line[256];
	const char *value = "";
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	file = fopen(line, "r");
	if (!file)
		return value;
	while (!*value && fgets(line, sizeof(line), file))
		if (!strncmp(line, label, strlen(label)))
			value = line + strlen(label);
	fclose(file);
	return value;
}

bool census_is_alive(pid_t pid)
{
	const char *state = read_status(pid, "State:\t");

	return *state &&
	       (*state != 'Z' || atoi(read_status(pid, "Threads:")) > 1);
}

/* The kernel lists the oldest first. */
static long list_children(pid_t parent, pid_t *newest)
{
	char path[64];
	long count = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", parent,
		 parent);
	file = fopen(path, "r");
	CHECK(file);
	while (fscanf(file, "%d", newest) == 1)
		count++;
	fclose(file);
	return count;
}

pid_t census_newest_child(pid_t parent)
{
	pid_t newest = 0;

	CHECK(list_children(parent, &newest));
	return newest;
}

struct census census_of(pid_t pid)
{
	struct census census = { 0 };
	char path[64];
	pid_t newest;
	DIR *folder;

	census.children = list_children(pid, &newest);
	census.threads = atol(read_status(pid, "Threads:"));
	census.anonymous_kib = atol(read_status(pid, "RssAnon:"));
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	folder = opendir(path);
	CHECK(folder);
	for (struct dirent *entry; (entry = readdir(folder));)
		census.descriptors += entry->d_name[0] != '.';
	closedir(folder);
	return census;
}

static void report_free_memory(int socket, void *argument tnr_unused)
{
	peer_send(socket, context_free_memory(context_open_bare(0)));
}

uint64_t census_free_gpu_memory(void)
{
	struct peer peer = peer_start(report_free_memory, NULL);
	uint64_t bytes = peer_receive(peer.socket);

	peer_join(&peer);
	return bytes;
}
