// SPDX-License-Identifier: MIT
#include "cli/gpud.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/config/reader.h"

#include <signal.h>
#include <unistd.h>

#define RELOAD_TIME (10 * TNR_SECOND)
#define POLL_PERIOD_US 10000
#define PENDING_LABEL "ShdPnd:"

char *tnr_gpud_check(const char *config)
{
	tnr_scoped char *program = tnr_find_part("tnr-gpud", "../sbin");

	return tnr_output_of((char *[]){ program ?: "tnr-gpud",
					 "--check-config", (char *)config,
					 NULL });
}

static bool has_yet_to_reload(pid_t pid)
{
	tnr_scoped char *path = tnr_format("/proc/%d/status", pid);
	const char *pending;
	char status[8192];

	tnr_read_file(path, status, sizeof(status));
	pending = strstr(status, PENDING_LABEL);
	return pending && strtoull(pending + strlen(PENDING_LABEL), NULL, 16) &
				  1 << (SIGHUP - 1);
}

bool tnr_gpud_reload(const char *config)
{
	uint64_t deadline = tnr_now() + RELOAD_TIME;
	pid_t pid = tnr_config_find_reader(config);

	if (!pid) {
		tnr_log("no tnr-gpud here reads %s: start it%s", config,
			strcmp(config, TNR_GPUD_CONFIG) ?
				" with that as its --config" :
				", as with 'systemctl enable --now tnr-gpud'");
		return true;
	}
	if (kill(pid, SIGHUP))
		return tnr_cannot("send SIGHUP to", "tnr-gpud");

	/* It greets nobody between taking the signal and having the new key. */
	while (has_yet_to_reload(pid)) {
		if (tnr_now() > deadline) {
			tnr_log("tnr-gpud, process %d, has not reloaded yet",
				pid);
			return false;
		}
		usleep(POLL_PERIOD_US);
	}
	return true;
}
