// SPDX-License-Identifier: MIT
/*
 * libmicrohttpd speaks HTTP, but does not listen: at its limit it would stop
 * accepting, so a few silent peers could lock every scraper out.
 */
#include "lib/io/metrics.h"
#include "lib/base/log.h"
#include "lib/io/net.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_SCRAPES 8

struct scrape {
	/* All zeros while the slot is free. */
	struct MHD_Connection *connection;
	uint64_t accepted_at;
};

struct tnr_metrics {
	struct tnr_loop *loop;
	struct MHD_Daemon *http;
	int socket;
	struct tnr_op accept, serve;
	void (*collect)(FILE *out, void *context);
	void *context;
	struct scrape scrapes[MAX_SCRAPES];
};

void tnr_metrics_family(FILE *out, const char *name, const char *type,
			const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* One byte that is not UTF-8 would make Prometheus drop the whole page. */
static void print_label_value(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', out);
		fputc(*text < ' ' || *text > '~' ? '?' : *text, out);
	}
}

void tnr_metrics_sample(FILE *out, const char *name, uint64_t value, ...)
{
	bool labelled = false;
	const char *label;
	va_list args;

	fputs(name, out);
	va_start(args, value);
	while ((label = va_arg(args, const char *))) {
		fprintf(out, "%c%s=\"", labelled ? ',' : '{', label);
		print_label_value(out, va_arg(args, const char *));
		fputc('"', out);
		labelled = true;
	}
	va_end(args);
	fprintf(out, "%s %lu\n", labelled ? "}" : "", value);
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection,
			       const char *path, const char *method,
			       const char *version tnr_unused,
			       const char *upload tnr_unused,
			       size_t *upload_size tnr_unused,
			       void **request tnr_unused)
{
	bool found = !strcmp(method, "GET") && !strcmp(path, "/metrics");
	struct tnr_metrics *metrics = context;
	tnr_scoped char *body = NULL;
	struct MHD_Response *response;
	enum MHD_Result result;
	size_t size;
	FILE *out = open_memstream(&body, &size);

	if (!out)
		return MHD_NO;
	if (found)
		metrics->collect(out, metrics->context);
	else
		fputs("Only GET /metrics is served here.\n", out);
	response = fclose(out) ? NULL :
				 MHD_create_response_from_buffer(
					 size, body, MHD_RESPMEM_MUST_COPY);
	if (!response)
		return MHD_NO;

	MHD_add_response_header(response, "Content-Type",
				"text/plain; version=0.0.4");
	MHD_add_response_header(response, "Connection", "close");
	result = MHD_queue_response(connection, found ? 200 : 404, response);
	MHD_destroy_response(response);
	return result;
}

static void track(void *context, struct MHD_Connection *connection, void **slot,
		  enum MHD_ConnectionNotificationCode event)
{
	struct scrape *scrapes = context, *scrape = *slot ?: scrapes;

	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		if (scrape->connection == connection)
			*scrape = (struct scrape){ 0 };
		return;
	}
	/* A free slot counts as older than any. */
	for (size_t i = 1; i < MAX_SCRAPES; i++)
		if (scrapes[i].accepted_at < scrape->accepted_at)
			scrape = &scrapes[i];
	if (scrape->connection)
		shutdown(MHD_get_connection_info(
				 scrape->connection,
				 MHD_CONNECTION_INFO_CONNECTION_FD)
				 ->connect_fd,
			 SHUT_RDWR);
	*scrape = (struct scrape){ connection, tnr_now() };
	*slot = scrape;
}

/* A timeout of zero means work that the epoll descriptor will not announce. */
static void run(struct MHD_Daemon *http)
{
	unsigned long long timeout;

	while (MHD_run(http) && MHD_get_timeout(http, &timeout) && !timeout)
		;
}

static void serve(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_metrics *metrics =
		container_of(op, struct tnr_metrics, serve);
	const union MHD_DaemonInfo *info =
		MHD_get_daemon_info(metrics->http, MHD_DAEMON_INFO_EPOLL_FD);

	tnr_loop_poll(metrics->loop, op, info->epoll_fd, POLLIN);
	run(metrics->http);
}

static void accept_scrape(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_metrics *metrics =
		container_of(op, struct tnr_metrics, accept);
	const struct sockaddr unnamed = { 0 };
	int fd = tnr_net_accept(metrics->socket);

	tnr_loop_poll(metrics->loop, op, metrics->socket, POLLIN);
	/* It closes @fd even if it fails. */
	if (fd >= 0)
		MHD_add_connection(metrics->http, fd, &unnamed,
				   sizeof(unnamed));
	run(metrics->http);
}

struct tnr_metrics *
tnr_metrics_create(struct tnr_loop *loop, const char *address,
		   void (*collect)(FILE *out, void *context), void *context)
{
	int socket = tnr_net_listen(address);
	char local[TNR_ENDPOINT_SIZE];
	struct tnr_metrics *metrics;

	if (socket < 0)
		return NULL;
	metrics = tnr_zalloc(sizeof(*metrics));
	*metrics = (struct tnr_metrics){ .loop = loop,
					 .socket = socket,
					 .accept.done = accept_scrape,
					 .serve.done = serve,
					 .collect = collect,
					 .context = context };
	metrics->http = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
		respond, metrics, MHD_OPTION_NOTIFY_CONNECTION, track,
		metrics->scrapes, MHD_OPTION_END);
	if (!metrics->http) {
		tnr_log("cannot serve metrics: libmicrohttpd did not start");
		close(socket);
		free(metrics);
		return NULL;
	}
	tnr_loop_poll(loop, &metrics->accept, socket, POLLIN);
	serve(&metrics->serve, 0);

	tnr_net_format_local(socket, local);
	tnr_log("metrics are at http://%s/metrics", local);
	return metrics;
}

void tnr_metrics_destroy(struct tnr_metrics *metrics)
{
	tnr_loop_cancel(metrics->loop, &metrics->accept);
	tnr_loop_cancel(metrics->loop, &metrics->serve);
	MHD_stop_daemon(metrics->http);
	close(metrics->socket);
	free(metrics);
}
