// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "forwarder/module/roster.h"

/* Guards all three, but not the counters in an entry, which are atomic. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, tnr_roster_entry) entries = TAILQ_HEAD_INITIALIZER(entries);
/* Its counters are those of the processes that have gone. */
static struct tnr_report summary;
static struct tnr_buffer encoded_machine;

void tnr_roster_init(const struct tnr_session_options *options)
{
	summary.version = TNR_REPORT_VERSION;
	summary.error = EINPROGRESS;
	snprintf(summary.server, sizeof(summary.server), "%s", options->server);
	snprintf(summary.key_file, sizeof(summary.key_file), "%s",
		 options->key_file ?: "");
}

void tnr_roster_set_server(const struct tnr_machine *machine, int error)
{
	pthread_mutex_lock(&lock);
	summary.error = -error;
	tnr_buffer_reset(&encoded_machine);
	if (machine)
		tnr_machine_encode(machine, &encoded_machine);
	pthread_mutex_unlock(&lock);
}

void tnr_roster_add(struct tnr_roster_entry *entry,
		    const struct tnr_session_options *options)
{
	entry->process = (struct tnr_report_process){
		.pid = options->pid,
		.pid_namespace = options->pid_namespace,
	};
	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&entries, entry, link);
	summary.process_count++;
	summary.processes_served++;
	pthread_mutex_unlock(&lock);
}

void tnr_roster_count(struct tnr_roster_entry *entry,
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
		__atomic_store_n(&entry->process.counters[i], values[i],
				 __ATOMIC_RELAXED);
}

void tnr_roster_remove(struct tnr_roster_entry *entry, bool failed)
{
	pthread_mutex_lock(&lock);
	TAILQ_REMOVE(&entries, entry, link);
	summary.process_count--;
	summary.processes_failed += failed;
	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		summary.counters[i] += entry->process.counters[i];
	pthread_mutex_unlock(&lock);
}

static void report_entry(struct tnr_buffer *out,
			 const struct tnr_roster_entry *entry)
{
	struct tnr_report *report = (struct tnr_report *)out->data;
	struct tnr_report_process copy = {
		.pid = entry->process.pid,
		.pid_namespace = entry->process.pid_namespace,
	};

	for (int i = 0; i < TNR_COUNTER_COUNT; i++) {
		copy.counters[i] = __atomic_load_n(&entry->process.counters[i],
						   __ATOMIC_RELAXED);
		report->counters[i] += copy.counters[i];
	}
	tnr_buffer_put(out, &copy, sizeof(copy));
}

void tnr_roster_report(struct tnr_buffer *out)
{
	struct tnr_roster_entry *entry;

	pthread_mutex_lock(&lock);
	tnr_buffer_put(out, &summary, sizeof(summary));
	TAILQ_FOREACH(entry, &entries, link)
		report_entry(out, entry);
	tnr_buffer_put(out, encoded_machine.data, encoded_machine.size);
	pthread_mutex_unlock(&lock);
}
