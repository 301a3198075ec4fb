// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "forwarder/module/sessions.h"
#include "uapi/tnr_netlink.h"

/* A child outlasts its session in the module, until it is reaped. */
#define MAX_ENTRIES (2UL * TNR_NL_MAX_SESSIONS)

/* Its name changes with its layout. */
#define TABLE_PATH TNR_RUN_FOLDER "/sessions-1"

/* A slot is in use while the file's byte of the same number is locked. */
static struct table {
	struct tnr_trace_state trace;
	struct tnr_slot slots[MAX_ENTRIES];
} * table;
static int table_fd;

/* The slots in use, oldest first; and whose each is. */
static struct tnr_slot *entries[MAX_ENTRIES];
static enum owner {
	NOBODY,
	CHILD,
	ORPHAN
} owners[MAX_ENTRIES];

/* Guards the summary's error and server, and the machine, which the node sync sets. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Its counters are those of the processes that have gone. */
static struct tnr_report summary;
static struct tnr_buffer encoded_machine;

static struct flock lock_of(size_t index)
{
	return (struct flock){ .l_type = F_WRLCK,
			       .l_start = index,
			       .l_len = 1 };
}

static bool is_locked(size_t index)
{
	struct flock range = lock_of(index);

	return !fcntl(table_fd, F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}

static void enter(size_t index, enum owner owner)
{
	owners[index] = owner;
	entries[summary.process_count++] = &table->slots[index];
	summary.processes_served++;
}

static int by_age(const void *one, const void *other)
{
	const struct tnr_slot *const *a = one, *const *b = other;

	return ((*a)->started > (*b)->started) -
	       ((*a)->started < (*b)->started);
}

int tnr_sessions_init(const struct tnr_client_config *config)
{
	summary.gpus = config->gpus;
	summary.version = TNR_REPORT_VERSION;
	summary.error = EINPROGRESS;
	snprintf(summary.server, sizeof(summary.server), "%s", config->server);
	snprintf(summary.key_file, sizeof(summary.key_file), "%s",
		 config->key_file ?: "");

	table_fd = open(TABLE_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (table_fd < 0)
		return -errno;
	/* The end of an io_uring interrupts tmpfs, as a signal would. */
	do
		errno = posix_fallocate(table_fd, 0, sizeof(*table));
	while (errno == EINTR);
	table = errno ? MAP_FAILED :
			mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE,
			     MAP_SHARED, table_fd, 0);
	if (table == MAP_FAILED)
		return -errno;
	for (size_t i = 0; i < MAX_ENTRIES; i++)
		if (is_locked(i))
			enter(i, ORPHAN);
	qsort(entries, summary.process_count, sizeof(void *), by_age);
	return 0;
}

/* No signal tells of their end. */
static void remove_ended_orphans(void)
{
	for (size_t i = summary.process_count; i--;) {
		const size_t index = entries[i] - table->slots;

		if (owners[index] == ORPHAN && !is_locked(index))
			tnr_sessions_remove(entries[i], false);
	}
}

unsigned int tnr_sessions_exit(void)
{
	remove_ended_orphans();
	if (!summary.process_count)
		unlink(TABLE_PATH);
	return summary.process_count;
}

struct tnr_trace_state *tnr_sessions_trace_state(void)
{
	return &table->trace;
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

void tnr_sessions_name_server(const char *server)
{
	pthread_mutex_lock(&lock);
	snprintf(summary.server, sizeof(summary.server), "%s", server);
	pthread_mutex_unlock(&lock);
}

struct tnr_slot *tnr_sessions_add(const struct tnr_session_options *options,
				  int *lock)
{
	struct flock range;
	size_t index = 0;

	remove_ended_orphans();
	while (index < MAX_ENTRIES && owners[index])
		index++;
	range = lock_of(index);
	*lock = index < MAX_ENTRIES ? open(TABLE_PATH, O_RDWR | O_CLOEXEC) : -1;
	if (*lock < 0)
		return NULL;
	fcntl(*lock, F_OFD_SETLK, &range);

	table->slots[index] = (struct tnr_slot){
		.entry = { .pid = options->pid,
			   .waits = true,
			   .pid_namespace = options->pid_namespace },
		.started = tnr_now(),
	};
	enter(index, CHILD);
	return &table->slots[index];
}

void tnr_sessions_count(struct tnr_slot *slot, const struct tnr_stats *stats)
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
		__atomic_store_n(&slot->entry.counters[i], values[i],
				 __ATOMIC_RELAXED);
}

void tnr_sessions_remove(struct tnr_slot *slot, bool failed)
{
	size_t kept = 0;

	for (size_t i = 0; i < summary.process_count; i++)
		if (entries[i] != slot)
			entries[kept++] = entries[i];
	owners[slot - table->slots] = NOBODY;
	summary.process_count = kept;
	summary.processes_failed += failed;
	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		summary.counters[i] += slot->entry.counters[i];
}

unsigned int tnr_sessions_stop(void)
{
	remove_ended_orphans();
	for (size_t i = 0; i < summary.process_count; i++)
		entries[i]->stop = true;
	return summary.process_count;
}

static void report_entry(struct tnr_buffer *out,
			 const struct tnr_report_process *entry)
{
	struct tnr_report *report = (struct tnr_report *)out->data;
	struct tnr_report_process copy = {
		.pid = entry->pid,
		.waits = __atomic_load_n(&entry->waits, __ATOMIC_RELAXED),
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
	remove_ended_orphans();
	pthread_mutex_lock(&lock);
	tnr_buffer_put(out, &summary, sizeof(summary));
	for (size_t i = 0; i < summary.process_count; i++)
		report_entry(out, &entries[i]->entry);
	tnr_buffer_put(out, encoded_machine.data, encoded_machine.size);
	pthread_mutex_unlock(&lock);
}
