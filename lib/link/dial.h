/* SPDX-License-Identifier: MIT */
/* Connecting to gpud, and the greeting. */
#ifndef TNR_DIAL_H
#define TNR_DIAL_H

#include "lib/link/link.h"
#include "lib/abi/machine.h"

struct tnr_dial_options {
	/* HOST, HOST:PORT or [ADDRESS]:PORT. */
	const char *server;
	/* NULL for plain TCP. */
	const char *key_file;
	enum tnr_service service;
	uint32_t pid;
	uint64_t pid_namespace;
};

/*
 * Sets up @link and fills the zeroed @machine, within 10 seconds. Otherwise it
 * logs the reason and returns a negative errno: -EACCES for a key that is
 * missing, wrong or unusable, and -ECONNREFUSED if gpud is not there or says no.
 */
int tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
	     const struct tnr_dial_options *options,
	     struct tnr_wire_welcome *welcome, struct tnr_machine *machine);

void tnr_dial_log_farewell(const struct tnr_reader *frame);

#endif
