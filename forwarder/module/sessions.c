// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "forwarder/module/sessions.h"
#include "uapi/tnr_netlink.h"

/* A child outlasts its session in the module, until it is reaped. */
#define MAX_ENTRIES (2UL * TNR_NL_MAX_SESSIONS)

/* Two lines each, since a child stores to its own in every turn. */
struct slot {
	_Alignas(128) struct tnr_report_process entry;
};

/* Shared with the children, each of which writes its own counters, atomically. */
static struct slot *slots;
/* The main thread's alone: the slots in use, oldest first, and which they are. */
static struct tnr_report_process *entries[MAX_ENTRIES];
static bool taken[MAX_ENTRIES];

/* Guards the summary's error and the machine, which the node sync sets. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Its counters are those of the processes that have gone. */
static struct tnr_report summary;
static struct tnr_buffer encoded_machine;

int tnr_sessions_init(const struct tnr_session_options *options)
{
	summary.version = TNR_REPORT_VERSION;
	summary.error = EINPROGRESS;
	snprintf(summary.server, sizeof(summary.server), "%s", options->server);
	snprintf(summary.key_file, sizeof(summary.key_file), "%s",
		 options->key_file ?: "");
	slots = mmap(NULL, MAX_ENTRIES * sizeof(*slots), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return slots == MAP_FAILED ? -errno : 0;
}

void tnr_sessions_set_server(const struct tnr_machine *machine, int error)
{
	pthread_mutex_lock(&lock);
	summary.error = -error;
	tnr_buffer_reset(&encoded_machine);
	if (machine)
		tnr_machine_encode(machine, &encoded_machine);
	pthread_mutex_unlock(&lock);
}

struct tnr_report_process *
tnr_sessions_add(const struct tnr_session_options *options)
{
	bool *free = memchr(taken, false, sizeof(taken));
	struct tnr_report_process *entry;

	if (!free)
		return NULL;
	*free = true;
	entry = &slots[free - taken].entry;
	*entry = (struct tnr_report_process){
		.pid = options->pid,
		.pid_namespace = options->pid_namespace,
	};
	entries[summary.process_count++] = entry;
	summary.processes_served++;
	return entry;
}

void tnr_sessions_count(struct tnr_report_process *entry,
			const struct tnr_stats *stats)
{
	const uint64_t values[TNR_COUNTER_COUNT] = {
		[TNR_COUNTER_BYTES_SENT] = stats->bytes_sent,
		[TNR_COUNTER_BYTES_RECEIVED] = stats->bytes_received,
		[TNR_COUNTER_CALLS] = stats->calls,
		[TNR_COUNTER_FETCH_WAITS] = stats->fetch_waits,
		[TNR_COUNTER_FAULTS] = stats->faults,
		[TNR_COUNTER_SUBMITS] = stats->submits,
	};

	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		__atomic_store_n(&entry->counters[i], values[i],
				 __ATOMIC_RELAXED);
}

void tnr_sessions_remove(struct tnr_report_process *entry, bool failed)
{
	size_t kept = 0;

	for (size_t i = 0; i < summary.process_count; i++)
		if (entries[i] != entry)
			entries[kept++] = entries[i];
	taken[container_of(entry, struct slot, entry) - slots] = false;
	summary.process_count = kept;
	summary.processes_failed += failed;
	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		summary.counters[i] += entry->counters[i];
}

static void report_entry(struct tnr_buffer *out,
			 const struct tnr_report_process *entry)
{
	struct tnr_report *report = (struct tnr_report *)out->data;
	struct tnr_report_process copy = {
		.pid = entry->pid,
		.pid_namespace = entry->pid_namespace,
	};

	for (int i = 0; i < TNR_COUNTER_COUNT; i++) {
		copy.counters[i] =
			__atomic_load_n(&entry->counters[i], __ATOMIC_RELAXED);
		report->counters[i] += copy.counters[i];
	}
	tnr_buffer_put(out, &copy, sizeof(copy));
}

void tnr_sessions_report(struct tnr_buffer *out)
{
	pthread_mutex_lock(&lock);
	tnr_buffer_put(out, &summary, sizeof(summary));
	for (size_t i = 0; i < summary.process_count; i++)
		report_entry(out, entries[i]);
	tnr_buffer_put(out, encoded_machine.data, encoded_machine.size);
	pthread_mutex_unlock(&lock);
}
