/* SPDX-License-Identifier: MIT */
/* tnr-forwarder's command line, over its configuration file. */
#ifndef TNR_MODULE_SETTINGS_H
#define TNR_MODULE_SETTINGS_H

#include "lib/config/client.h"

/* Returns only if there is a forwarder to run, with a server in @config. */
void tnr_settings_read(struct tnr_client_config *config, int argc, char **argv);

#endif
