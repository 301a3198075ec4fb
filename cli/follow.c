// SPDX-License-Identifier: MIT
/*
 * Keeps what "libs install" and "cdi" have written in step with the GPU host. It
 * is not part of the forwarder, which may neither write files nor run programs.
 */
#include "cli/forwarder.h"
#include "cli/options.h"
#include "cli/store.h"
#include "cli/sysfs.h"
#include "cli/system.h"
#include "lib/base/buffer.h"
#include "lib/base/log.h"

#include <unistd.h>

#define SELF "/proc/self/exe"
#define CDI_SPEC "/etc/cdi/tnr-vgpu.json"
#define POLL_SECONDS 2
#define RETRY_SECONDS 60

static bool libraries_are_stale(const char *version)
{
	tnr_scoped char *copy = realpath(TNR_SYSTEM_COPY, NULL);
	tnr_scoped char *start = tnr_format("/%s-", version);

	return copy && strncmp(strrchr(copy, '/'), start, strlen(start)) != 0;
}

static bool catch_up(const struct tnr_forwarder *forwarder,
		     const struct tnr_options *options)
{
	char *insecure = options->given[TNR_OPTION_INSECURE] ? "--insecure" :
							       NULL;

	if (libraries_are_stale(forwarder->machine.driver_version) &&
	    !tnr_execute(SELF, "libs", "install", "--server",
			 forwarder->config.server, "--key-file",
			 forwarder->config.key_file ?: "", insecure))
		return false;
	if (!tnr_sysfs_update_system(&forwarder->machine))
		return false;
	return !tnr_exists(CDI_SPEC) ||
	       tnr_execute(SELF, "cdi", "--output", CDI_SPEC);
}

/* All that the libraries and the spec depend on. Empty while there are no GPUs. */
static void describe_state(const struct tnr_forwarder *forwarder,
			   struct tnr_buffer *state)
{
	tnr_scoped char *copy = realpath(TNR_SYSTEM_COPY, NULL);

	tnr_buffer_reset(state);
	if (!forwarder->report || forwarder->report->error)
		return;
	tnr_machine_encode(&forwarder->machine, state);
	if (copy)
		tnr_buffer_put(state, copy, strlen(copy));
}

static int follow(int argc, char **argv)
{
	static struct tnr_forwarder forwarder;
	struct tnr_buffer state = { 0 }, followed = { 0 };
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_follow_command, argc, argv, 0);
	if (tnr_needs_root("follow"))
		return EXIT_FAILURE;
	tnr_log_skip_repeats();

	for (unsigned int pause = 0;; sleep(pause)) {
		pause = POLL_SECONDS;
		tnr_forwarder_forget(&forwarder);
		tnr_forwarder_ask(&forwarder);
		describe_state(&forwarder, &state);
		if (!state.size ||
		    (state.size == followed.size &&
		     !memcmp(state.data, followed.data, state.size)))
			continue;
		tnr_buffer_reset(&followed);
		if (catch_up(&forwarder, &options))
			tnr_buffer_put(&followed, state.data, state.size);
		else
			pause = RETRY_SECONDS;
	}
}

const struct tnr_command tnr_follow_command = {
	.name = "follow",
	.arguments = "[--insecure]",
	.summary =
		"Keep the libraries and the CDI spec in step with the GPU host",
	.options = TNR_TAKES(INSECURE),
	.details =
		"Needs root, and never ends; tnr-follow.service runs it beside the forwarder. It\n"
		"replaces the libraries of 'libs install' when the host's driver changes, and\n"
		"rewrites " CDI_SPEC ". It creates neither.\n",
	.run = follow,
};
