/* SPDX-License-Identifier: MIT */
/* Asking the running tnr-forwarder. */
#ifndef TNR_CLI_FORWARDER_H
#define TNR_CLI_FORWARDER_H

#include "lib/config/client.h"
#include "lib/abi/machine.h"
#include "uapi/tnr_report.h"

#define TNR_FORWARDER_UNIT "tnr-forwarder.service"

struct tnr_forwarder {
	/* The whole message, into which the others point. */
	struct tnr_report *report;
	const struct tnr_report_process *processes;
	struct tnr_client_config config;
	/* Empty unless it is attached. */
	struct tnr_machine machine;
};

/* These return -ENOENT if none runs. They log any other error. */
int tnr_forwarder_connect(const char *path);
int tnr_forwarder_ask(struct tnr_forwarder *forwarder);
void tnr_forwarder_forget(struct tnr_forwarder *forwarder);

/* Why it is not attached, in words. */
const char *tnr_forwarder_problem(const struct tnr_forwarder *forwarder);

#endif
