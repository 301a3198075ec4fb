// SPDX-License-Identifier: MIT
#include "cli/forwarder.h"
#include "lib/base/buffer.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

/* With a time limit, a call is not restarted after a stop, or an io_uring's end. */
static const struct timeval patience = { .tv_sec = 10 };

int tnr_forwarder_connect(const char *path)
{
	int error, fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (fd >= 0 &&
	    !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience,
			sizeof(patience)) &&
	    !TEMP_FAILURE_RETRY(
		    connect(fd, (struct sockaddr *)&address, sizeof(address))))
		return fd;

	error = errno;
	if (fd >= 0)
		close(fd);
	/* A forwarder that was killed leaves its sockets behind. */
	if (error == ENOENT || error == ECONNREFUSED)
		return -ENOENT;
	tnr_log("cannot connect to %s: %s", path, strerror(error));
	return -error;
}

static int decode(struct tnr_forwarder *forwarder, size_t size)
{
	struct tnr_report *report = forwarder->report;
	struct tnr_reader in = { (uint8_t *)report, size };

	if (!tnr_reader_get(&in, struct tnr_report) ||
	    report->version != TNR_REPORT_VERSION)
		return -EPROTO;
	report->server[sizeof(report->server) - 1] = '\0';
	report->key_file[sizeof(report->key_file) - 1] = '\0';
	forwarder->config.server = report->server;
	forwarder->config.key_file = *report->key_file ? report->key_file :
							 NULL;

	forwarder->processes = tnr_reader_take(
		&in, report->process_count * sizeof(*forwarder->processes));
	if (!forwarder->processes)
		return -EPROTO;
	return report->error ? 0 : tnr_machine_decode(&forwarder->machine, &in);
}

int tnr_forwarder_ask(struct tnr_forwarder *forwarder)
{
	int error, fd = tnr_forwarder_connect(TNR_STATUS_SOCKET);
	ssize_t size;

	*forwarder = (struct tnr_forwarder){ 0 };
	if (fd < 0)
		return fd;
	forwarder->report = tnr_zalloc(TNR_MAX_REPORT_SIZE);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	size = TEMP_FAILURE_RETRY(
		recv(fd, forwarder->report, TNR_MAX_REPORT_SIZE, 0));
	close(fd);

	error = size > 0 ? decode(forwarder, size) : -ETIMEDOUT;
	if (error) {
		tnr_log("the forwarder %s: run 'systemctl restart " TNR_FORWARDER_UNIT
			"'",
			size > 0 ? "is of another release" : "does not answer");
		tnr_forwarder_forget(forwarder);
	}
	return error;
}

void tnr_forwarder_forget(struct tnr_forwarder *forwarder)
{
	free(forwarder->report);
	tnr_machine_clear(&forwarder->machine);
	*forwarder = (struct tnr_forwarder){ 0 };
}

const char *tnr_forwarder_problem(const struct tnr_forwarder *forwarder)
{
	switch (forwarder->report->error) {
	case EINPROGRESS:
		return "it is connecting";
	case EACCES:
		return "the key is missing, wrong or unusable";
	case ECONNREFUSED:
		return "tnr-gpud is not there, or refuses it";
	case ENOTSUP:
		return "the server's driver is of an unknown branch";
	default:
		return strerror(forwarder->report->error);
	}
}
