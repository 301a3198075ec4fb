// SPDX-License-Identifier: MIT
#include "cli/forwarder.h"
#include "cli/options.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <errno.h>
#include <unistd.h>

static int trace(int argc, char **argv)
{
	char line[TNR_MAX_TRACE_LINE];
	struct tnr_options options;
	ssize_t size;
	int fd;

	tnr_options_parse(&options, &tnr_trace_command, argc, argv, 0);
	if (tnr_needs_root("trace"))
		return EXIT_FAILURE;
	fd = tnr_forwarder_connect(TNR_TRACE_SOCKET);
	if (fd == -ENOENT)
		tnr_log("no forwarder is running; under 'tnr-vgpu run', TNR_DEBUG=1 shows the calls");
	if (fd < 0)
		return EXIT_FAILURE;

	while ((size = read(fd, line, sizeof(line))) > 0)
		if (!tnr_write_all(STDOUT_FILENO, line, size))
			return EXIT_FAILURE;
	tnr_log("the forwarder has ended the trace");
	return EXIT_FAILURE;
}

const struct tnr_command tnr_trace_command = {
	.name = "trace",
	.arguments = "",
	.summary = "Show each call to the driver as it ends, until interrupted",
	.details =
		"Needs root. A line has the time, the process, the call, its result, the\n"
		"driver's status and how long it took, but none of the call's data.\n",
	.run = trace,
};
