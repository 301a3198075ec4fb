// SPDX-License-Identifier: MIT
#include "lib/io/metrics.h"
#include "lib/base/log.h"
#include "lib/io/net.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_SCRAPES 8
#define MAX_REQUEST_SIZE 4096

struct scrape {
	struct tnr_metrics *metrics;
	/* Negative while the slot is free. */
	int fd;
	uint64_t accepted_at;
	struct tnr_op op;
	char request[MAX_REQUEST_SIZE + 1];
	size_t received;
	struct tnr_buffer response;
	size_t sent;
};

struct tnr_metrics {
	struct tnr_loop *loop;
	int socket;
	struct tnr_op accept;
	void (*collect)(struct tnr_buffer *out, void *context);
	void *context;
	struct scrape scrapes[MAX_SCRAPES];
};

static void __attribute__((format(printf, 2, 3)))
print(struct tnr_buffer *out, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	tnr_buffer_put(out, text, strlen(text));
}

void tnr_metrics_family(struct tnr_buffer *out, const char *name,
			const char *type, const char *help)
{
	print(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* One byte that is not UTF-8 would make Prometheus drop the whole page. */
static void print_label_value(struct tnr_buffer *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			tnr_buffer_put(out, "\\", 1);
		tnr_buffer_put(out, *text < ' ' || *text > '~' ? "?" : text, 1);
	}
}

void tnr_metrics_sample(struct tnr_buffer *out, const char *name,
			uint64_t value, ...)
{
	bool labelled = false;
	const char *label;
	va_list args;

	print(out, "%s", name);
	va_start(args, value);
	while ((label = va_arg(args, const char *))) {
		print(out, "%c%s=\"", labelled ? ',' : '{', label);
		print_label_value(out, va_arg(args, const char *));
		print(out, "\"");
		labelled = true;
	}
	va_end(args);
	print(out, "%s %lu\n", labelled ? "}" : "", value);
}

static void end_scrape(struct scrape *scrape)
{
	if (scrape->fd < 0)
		return;
	tnr_loop_cancel(scrape->metrics->loop, &scrape->op);
	close(scrape->fd);
	tnr_buffer_free(&scrape->response);
	*scrape = (struct scrape){ .metrics = scrape->metrics, .fd = -1 };
}

static void send_response(struct tnr_op *op, int events tnr_unused)
{
	struct scrape *scrape = container_of(op, struct scrape, op);
	ssize_t size = send(scrape->fd, scrape->response.data + scrape->sent,
			    scrape->response.size - scrape->sent, MSG_NOSIGNAL);

	if (size > 0)
		scrape->sent += size;
	if (scrape->sent == scrape->response.size ||
	    (size < 0 && errno != EAGAIN))
		end_scrape(scrape);
	else
		tnr_loop_poll(scrape->metrics->loop, op, scrape->fd, POLLOUT);
}

static bool asks_for_metrics(const char *request)
{
	static const char start[] = "GET /metrics";
	size_t size = strlen(start);

	return !strncmp(request, start, size) &&
	       (request[size] == ' ' || request[size] == '?');
}

static void respond(struct scrape *scrape)
{
	bool found = asks_for_metrics(scrape->request);
	struct tnr_buffer body = { 0 };

	if (found)
		scrape->metrics->collect(&body, scrape->metrics->context);
	else
		print(&body, "Only GET /metrics is served here.\n");

	print(&scrape->response,
	      "HTTP/1.1 %s\r\n"
	      "Content-Type: text/plain; version=0.0.4\r\n"
	      "Content-Length: %zu\r\n"
	      "Connection: close\r\n\r\n",
	      found ? "200 OK" : "404 Not Found", body.size);
	tnr_buffer_put(&scrape->response, body.data, body.size);
	tnr_buffer_free(&body);
	scrape->op.done = send_response;
	send_response(&scrape->op, 0);
}

static void read_request(struct tnr_op *op, int events tnr_unused)
{
	struct scrape *scrape = container_of(op, struct scrape, op);
	ssize_t size = recv(scrape->fd, scrape->request + scrape->received,
			    MAX_REQUEST_SIZE - scrape->received, 0);

	if (size > 0)
		scrape->received += size;

	if (strstr(scrape->request, "\n\r\n") ||
	    strstr(scrape->request, "\n\n"))
		respond(scrape);
	else if (!size || (size < 0 && errno != EAGAIN) ||
		 scrape->received == MAX_REQUEST_SIZE)
		end_scrape(scrape);
	else
		tnr_loop_poll(scrape->metrics->loop, op, scrape->fd, POLLIN);
}

static void accept_scrape(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_metrics *metrics =
		container_of(op, struct tnr_metrics, accept);
	int fd = tnr_net_accept(metrics->socket);
	struct scrape *oldest = metrics->scrapes;

	tnr_loop_poll(metrics->loop, op, metrics->socket, POLLIN);
	if (fd < 0)
		return;

	/* A free slot counts as older than any. */
	for (size_t i = 1; i < MAX_SCRAPES; i++)
		if (metrics->scrapes[i].accepted_at < oldest->accepted_at)
			oldest = &metrics->scrapes[i];
	end_scrape(oldest);
	oldest->fd = fd;
	oldest->accepted_at = tnr_now();
	oldest->op.done = read_request;
	read_request(&oldest->op, 0);
}

struct tnr_metrics *
tnr_metrics_create(struct tnr_loop *loop, const char *address,
		   void (*collect)(struct tnr_buffer *out, void *context),
		   void *context)
{
	int socket = tnr_net_listen(address, false);
	char local[TNR_ENDPOINT_SIZE];
	struct tnr_metrics *metrics;

	if (socket < 0)
		return NULL;
	metrics = tnr_zalloc(sizeof(*metrics));
	metrics->loop = loop;
	metrics->socket = socket;
	metrics->collect = collect;
	metrics->context = context;
	for (size_t i = 0; i < MAX_SCRAPES; i++) {
		metrics->scrapes[i].metrics = metrics;
		metrics->scrapes[i].fd = -1;
	}
	metrics->accept.done = accept_scrape;
	tnr_loop_poll(loop, &metrics->accept, socket, POLLIN);

	tnr_net_format_local(socket, local);
	tnr_log("metrics are at http://%s/metrics", local);
	return metrics;
}

void tnr_metrics_destroy(struct tnr_metrics *metrics)
{
	for (size_t i = 0; i < MAX_SCRAPES; i++)
		end_scrape(&metrics->scrapes[i]);
	tnr_loop_cancel(metrics->loop, &metrics->accept);
	close(metrics->socket);
	free(metrics);
}
