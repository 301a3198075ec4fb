/* SPDX-License-Identifier: MIT */
/* Which of this host's GPUs a client's "gpus" stands for. */
#ifndef TNR_LISTENER_GPUS_H
#define TNR_LISTENER_GPUS_H

#include "gpud/listener/settings.h"
#include "lib/abi/machine.h"

bool tnr_gpus_include(const struct tnr_client_settings *client,
		      const struct tnr_machine *machine, uint32_t minor);
/* The driver tells a GPU's UUID only after its first use. */
bool tnr_gpus_hide_a_uuid(const struct tnr_machine *machine);

/*
 * Logs each GPU that @client names and @whole lacks. If there is one, @part gets
 * the text TNR_MISSING_GPUS_TEXT, which lasts until the next call.
 */
void tnr_gpus_report_missing(const struct tnr_client_settings *client,
			     const struct tnr_machine *whole,
			     struct tnr_machine *part);

#endif
