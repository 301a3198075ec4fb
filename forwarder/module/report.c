// SPDX-License-Identifier: MIT
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "forwarder/module/report.h"
#include "forwarder/module/sessions.h"
#include "forwarder/module/trace.h"
#include "lib/base/log.h"
#include "lib/io/metrics.h"
#include "lib/io/net.h"

#define PREFIX "tnr_forwarder_"

struct listener {
	const char *path;
	mode_t mode;
	/* Takes @fd over. */
	void (*answer)(int fd);
	int fd;
	struct tnr_op poll;
};

static struct tnr_loop *main_loop;
static struct tnr_metrics *metrics_server;

static void send_status(int fd)
{
	const int room = TNR_MAX_REPORT_SIZE;
	struct tnr_buffer report = { 0 };

	tnr_sessions_report(&report);
	setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
	send(fd, report.data, report.size, MSG_NOSIGNAL);
	tnr_buffer_free(&report);
	close(fd);
}

static struct listener listeners[] = {
	{ .path = TNR_STATUS_SOCKET, .mode = 0666, .answer = send_status },
	{ .path = TNR_TRACE_SOCKET,
	  .mode = 0600,
	  .answer = tnr_trace_add_reader },
};

static void accept_one(struct tnr_op *op, int events tnr_unused)
{
	struct listener *listener = container_of(op, struct listener, poll);
	int fd = tnr_net_accept(listener->fd);

	if (fd >= 0)
		listener->answer(fd);
	tnr_loop_poll(main_loop, op, listener->fd, POLLIN);
}

static bool start_listening(struct listener *listener)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
			0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s",
		 listener->path);
	unlink(listener->path);
	/* Nobody can connect before listen(), and by then the mode is right. */
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(listener->path, listener->mode) || listen(fd, SOMAXCONN)) {
		tnr_log("cannot listen on %s: %s", listener->path,
			strerror(errno));
		if (fd >= 0)
			close(fd);
		return false;
	}
	listener->fd = fd;
	listener->poll.done = accept_one;
	tnr_loop_poll(main_loop, &listener->poll, fd, POLLIN);
	return true;
}

static void put_metric(FILE *out, const char *name, const char *help,
		       uint64_t value)
{
	tnr_metrics_family(out, name,
			   strstr(name, "_total") ? "counter" : "gauge", help);
	tnr_metrics_sample(out, name, value, NULL);
}

static void collect_metrics(FILE *out, void *context tnr_unused)
{
	static const char *const counters[TNR_COUNTER_COUNT][2] = {
		[TNR_COUNTER_BYTES_SENT] = { PREFIX "sent_bytes_total",
					     "Bytes sent to the GPU host." },
		[TNR_COUNTER_BYTES_RECEIVED] = { PREFIX "received_bytes_total",
						 "Bytes received from it." },
		[TNR_COUNTER_CALLS] = { PREFIX "calls_total",
					"Opens and ioctls forwarded." },
		[TNR_COUNTER_FETCH_WAITS] = { PREFIX "fetch_waits_total",
					      "Waits for remote memory." },
		[TNR_COUNTER_FAULTS] = { PREFIX "faults_total",
					 "Page faults on shared memory." },
		[TNR_COUNTER_SUBMITS] = { PREFIX "submits_total",
					  "Submissions of GPU work." },
	};
	struct tnr_buffer message = { 0 };
	const struct tnr_report *report;

	tnr_sessions_report(&message);
	report = (const struct tnr_report *)message.data;
	put_metric(out, PREFIX "attached", "1 while the GPU host answers.",
		   !report->error);
	put_metric(out, PREFIX "processes", "Processes that use a GPU now.",
		   report->process_count);
	put_metric(out, PREFIX "processes_total", "Processes served.",
		   report->processes_served);
	put_metric(out, PREFIX "failed_processes_total",
		   "Processes that could not connect, or lost their link.",
		   report->processes_failed);
	for (int i = 0; i < TNR_COUNTER_COUNT; i++)
		put_metric(out, counters[i][0], counters[i][1],
			   report->counters[i]);
	tnr_buffer_free(&message);
}

bool tnr_report_start(struct tnr_loop *loop, const char *metrics)
{
	main_loop = loop;
	if (!mkdir(TNR_RUN_FOLDER, 0755))
		chmod(TNR_RUN_FOLDER, 0755);
	for (size_t i = 0; i < ARRAY_SIZE(listeners); i++)
		if (!start_listening(&listeners[i]))
			return false;
	if (metrics)
		metrics_server = tnr_metrics_create(loop, metrics,
						    collect_metrics, NULL);
	return !metrics || metrics_server;
}

void tnr_report_stop(void)
{
	if (metrics_server)
		tnr_metrics_destroy(metrics_server);
	for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
		if (!listeners[i].poll.pending)
			continue;
		tnr_loop_cancel(main_loop, &listeners[i].poll);
		close(listeners[i].fd);
		unlink(listeners[i].path);
	}
}
