// SPDX-License-Identifier: MIT
/* What gpud tells Prometheus. The client without a key has an empty name. */
#include "lib/io/metrics.h"
#include "gpud/listener/listener.h"

#include <linux/tcp.h>
#include <netinet/in.h>

static const char *const service_names[TNR_SERVICES] = {
	[TNR_SERVICE_GPU] = "gpu",
	[TNR_SERVICE_HOST] = "host",
};

static const char *const rebuff_names[TNR_REBUFFS] = {
	[TNR_REBUFF_ABORTED] = "aborted",
	[TNR_REBUFF_SILENT] = "silent",
	[TNR_REBUFF_CROWDED] = "crowded",
	[TNR_REBUFF_GARBAGE] = "garbage",
	[TNR_REBUFF_VERSION] = "version",
	[TNR_REBUFF_NO_KEY] = "no_key",
	[TNR_REBUFF_WRONG_KEY] = "wrong_key",
	[TNR_REBUFF_NO_SESSION] = "no_session",
	[TNR_REBUFF_TLS] = "tls",
	[TNR_REBUFF_LIMIT] = "limit",
	[TNR_REBUFF_UNAVAILABLE] = "unavailable",
};

/* Numbers are written as in the log. */
static const struct {
	const char *name;
	int hex_digits;
} command_kinds[TNR_COMMAND_KINDS] = {
	[TNR_COMMAND_OTHER] = { "other", 0 },
	[TNR_COMMAND_ESCAPE] = { "escape", 2 },
	[TNR_COMMAND_CLASS] = { "class", 4 },
	[TNR_COMMAND_CONTROL] = { "control", 8 },
	[TNR_COMMAND_UVM] = { "uvm", 0 },
};

void tnr_usage_add_traffic(struct tnr_usage *usage, int socket)
{
	struct tcp_info tcp = { 0 };
	socklen_t size = sizeof(tcp);

	/* The kernel counts anyway, and a worker cannot make it lie. */
	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &tcp, &size);
	usage->bytes_sent += tcp.tcpi_bytes_acked;
	usage->bytes_received += tcp.tcpi_bytes_received;
}

void tnr_usage_add(struct tnr_usage *usage, const struct tnr_peer *peer)
{
	tnr_usage_add_traffic(usage, peer->socket);
	if (!peer->counters)
		return;
	tnr_counters_add(&usage->counters, peer->counters);
	usage->bytes_sent += peer->counters->flows_sent;
	usage->bytes_received += peer->counters->flows_received;
}

static void print_services(FILE *out, const char *name, const char *client,
			   const void *field)
{
	const uint64_t *counts = field;

	for (size_t i = 0; i < TNR_SERVICES; i++)
		tnr_metrics_sample(out, name, counts[i], "client", client,
				   "service", service_names[i], NULL);
}

static void print_count(FILE *out, const char *name, const char *client,
			const void *field)
{
	tnr_metrics_sample(out, name, *(const uint64_t *)field, "client",
			   client, NULL);
}

/* tnr_counters_add() has let only known kinds into the sum. */
static void print_refusals(FILE *out, const char *name, const char *client,
			   const void *field)
{
	const struct tnr_refusal *refusal = field;

	for (size_t i = 0; i < TNR_MAX_REFUSALS; i++, refusal++) {
		uint32_t kind = refusal->command >> 32;
		uint32_t number = refusal->command;
		int digits = command_kinds[kind].hex_digits;
		char text[16];

		if (!refusal->count)
			continue;
		snprintf(text, sizeof(text), digits ? "0x%0*x" : "%*u", digits,
			 number);
		tnr_metrics_sample(out, name, refusal->count, "client", client,
				   "kind", command_kinds[kind].name, "number",
				   text, NULL);
	}
}

static void print_rebuffs(FILE *out, const char *name, const char *client,
			  const void *field)
{
	const uint64_t *counts = field;

	for (size_t i = TNR_REBUFF_TLS; i < TNR_REBUFFS; i++)
		tnr_metrics_sample(out, name, counts[i], "client", client,
				   "reason", rebuff_names[i], NULL);
}

static void print_gpus(FILE *out, const char *name, const char *client,
		       const void *field)
{
	print_count(
		out, name, client,
		&(uint64_t){ __builtin_popcount(*(const uint32_t *)field) });
}

static void print_seconds(FILE *out, const char *name, const char *client,
			  const void *field)
{
	print_count(out, name, client,
		    &(uint64_t){ *(const uint64_t *)field /
				 (TNR_SECOND / TNR_US) });
}

static void print_refused(FILE *out, const char *name, const char *client,
			  const void *field)
{
	static const char *const kinds[TNR_REFUSED_KINDS] = {
		[TNR_REFUSED_LEASE] = "lease",
		[TNR_REFUSED_GPU] = "gpu",
		[TNR_REFUSED_MEMORY] = "memory",
	};
	const uint64_t *counts = field;

	for (size_t i = 0; i < TNR_REFUSED_KINDS; i++)
		tnr_metrics_sample(out, name, counts[i], "client", client,
				   "kind", kinds[i], NULL);
}

#define AT(member) offsetof(struct tnr_account, member)

/* Each prints one field of every account. */
static const struct family {
	const char *name, *type, *help;
	void (*print)(FILE *out, const char *name, const char *client,
		      const void *field);
	size_t offset;
} families[] = {
	{ "tnr_gpud_processes", "gauge", "Workers that are running.",
	  print_services, AT(workers) },
	{ "tnr_gpud_processes_started_total", "counter",
	  "Workers that were started.", print_services, AT(started) },
	{ "tnr_gpud_sent_bytes_total", "counter", "Bytes sent to the client.",
	  print_count, AT(total.bytes_sent) },
	{ "tnr_gpud_received_bytes_total", "counter",
	  "Bytes received from the client.", print_count,
	  AT(total.bytes_received) },
	{ "tnr_gpud_calls_total", "counter", "Calls made to the driver.",
	  print_count, AT(total.counters.calls) },
	{ "tnr_gpud_refused_commands_total", "counter",
	  "Commands that gpud did not pass to the driver.", print_refusals,
	  AT(total.counters.refusals) },
	{ "tnr_gpud_client_handshake_failures_total", "counter",
	  "Connections of a known client that got no service.", print_rebuffs,
	  AT(rebuffs) },
	{ "tnr_gpud_gpus", "gauge", "GPUs that the client leases or uses.",
	  print_gpus, AT(gpus) },
	{ "tnr_gpud_gpu_seconds_total", "counter",
	  "Seconds for which it has had each of them.", print_seconds,
	  AT(gpu_time) },
	{ "tnr_gpud_waiting_leases", "gauge", "Its places in the queue.",
	  print_count, AT(waiting) },
	{ "tnr_gpud_gpu_memory_bytes", "gauge",
	  "Its GPU memory and managed memory.", print_count,
	  AT(total.counters.gpu_bytes) },
	{ "tnr_gpud_pinned_memory_bytes", "gauge", "Its pinned memory.",
	  print_count, AT(total.counters.pinned_bytes) },
	{ "tnr_gpud_refusals_total", "counter",
	  "Leases, GPUs and memory that it asked for and did not get.",
	  print_refused, AT(refusals) },
};

static void print_strangers(FILE *out, const struct tnr_listener *listener)
{
	static const char failures[] = "tnr_gpud_handshake_failures_total";
	static const char pending[] = "tnr_gpud_pending_handshakes";

	tnr_metrics_family(out, failures, "counter",
			   "Connections that ended before naming a client.");
	for (size_t i = 0; i < TNR_REBUFF_TLS; i++)
		tnr_metrics_sample(out, failures, listener->rebuffs[i],
				   "reason", rebuff_names[i], NULL);
	tnr_metrics_family(out, pending, "gauge",
			   "Connections that have yet to name a client.");
	tnr_metrics_sample(out, pending, listener->greeting_count, NULL);
}

static void print_gauge(FILE *out, const char *name, const char *help,
			uint64_t value)
{
	tnr_metrics_family(out, name, "gauge", help);
	tnr_metrics_sample(out, name, value, NULL);
}

static void print_host(FILE *out, const struct tnr_leases *leases)
{
	print_gauge(out, "tnr_gpud_host_gpus", "GPUs of this host.",
		    leases->gpu_count);
	print_gauge(out, "tnr_gpud_free_gpus",
		    "Those that nobody leases or uses.",
		    leases->gpu_count -
			    __builtin_popcount(leases->leased | leases->used));
	print_gauge(out, "tnr_gpud_cordoned", "1 while the host is cordoned.",
		    leases->cordoned);
}

void tnr_listener_collect(FILE *out, void *context)
{
	struct tnr_listener *listener = context;
	struct tnr_account *account;
	struct tnr_peer *peer;

	listener->leases.stale = true;
	tnr_leases_plan(listener);
	TAILQ_FOREACH(account, &listener->accounts.list, entry)
		account->total = account->usage;
	TAILQ_FOREACH(peer, &listener->working, entry)
		tnr_usage_add(&peer->account->total, peer);

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		const struct family *family = &families[i];

		tnr_metrics_family(out, family->name, family->type,
				   family->help);
		TAILQ_FOREACH(account, &listener->accounts.list, entry)
			family->print(out, family->name, account->policy.name,
				      (char *)account + family->offset);
	}
	print_strangers(out, listener);
	print_host(out, &listener->leases);
}
