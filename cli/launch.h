/* SPDX-License-Identifier: MIT */
/* Starting a program with the preload port. Each function logs why it fails. */
#ifndef TNR_CLI_LAUNCH_H
#define TNR_CLI_LAUNCH_H

#include "cli/options.h"

/* As env(1) has them, to be told from the program's own. */
#define TNR_EXIT_NOT_STARTED 125
#define TNR_EXIT_NOT_EXECUTABLE 126
#define TNR_EXIT_NOT_FOUND 127

#define TNR_PRELOAD_LIBRARY "libtnr-preload.so"
#define TNR_NAME_A_SERVER \
	"run 'tnr-vgpu login', or name the GPU host with --server or TNR_SERVER"
#define TNR_TAKES_LAUNCH \
	(TNR_TAKES_SETTINGS | TNR_TAKES_LEASE | TNR_TAKES(INSECURE))

/*
 * Replaces this process by @program, or returns the exit status. It finds the
 * libraries that tnr_supply_for_run() has provided.
 */
int tnr_launch(const struct tnr_client_config *config, char **program);

#endif
