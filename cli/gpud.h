/* SPDX-License-Identifier: MIT */
/* The tnr-gpud of this machine, as its operator deals with it. */
#ifndef TNR_CLI_GPUD_H
#define TNR_CLI_GPUD_H

#include "lib/config/client.h"

#define TNR_GPUD_CONFIG TNR_CONFIG_FOLDER "/gpud.conf"

/* Each of these logs why it fails. */

/* Returns the effective settings as tnr-gpud prints them, to be freed, or NULL. */
char *tnr_gpud_check(const char *config);
/* Returns once it has taken the signal. If none runs, says how to start one. */
bool tnr_gpud_reload(const char *config);

#endif
