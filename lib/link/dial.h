/* SPDX-License-Identifier: MIT */
/* Connecting to gpud, and the greeting. */
#ifndef TNR_DIAL_H
#define TNR_DIAL_H

#include "lib/abi/machine.h"
#include "lib/io/net.h"
#include "lib/link/key.h"
#include "lib/link/link.h"

#include <limits.h>

/* All that it takes to reach a gpud, and later, one session there. */
struct tnr_pass {
	/* HOST, HOST:PORT or [ADDRESS]:PORT. */
	char server[TNR_ENDPOINT_SIZE];
	/* Empty for plain TCP. */
	char key_file[PATH_MAX];
	uint32_t service, pid;
	uint64_t pid_namespace;

	/* Dialling sets these. The file may since have lost the key. */
	struct tnr_key key;
	struct tnr_wire_welcome welcome;
};

/* Starts a pass for the host service. @key_file may be NULL. */
void tnr_pass_init(struct tnr_pass *pass, const char *server,
		   const char *key_file);
void tnr_pass_wipe(struct tnr_pass *pass);

/*
 * Sets up @link and fills the zeroed @machine, within 10 seconds. Otherwise it
 * says @why not and returns a negative errno: -EACCES for a key that is missing,
 * wrong or unusable, and -ECONNREFUSED if gpud is not there or says no.
 */
int tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
	     struct tnr_pass *pass, struct tnr_machine *machine,
	     char why[TNR_REASON_SIZE]);

/*
 * Makes one try, and returns as tnr_dial() does. After -EACCES no other can
 * succeed. A RESUME plugs @link in, which is NULL for the others.
 */
int tnr_dial_visit(struct tnr_link *link, struct tnr_loop *loop,
		   struct tnr_pass *pass, enum tnr_visit visit,
		   char why[TNR_REASON_SIZE]);

/*
 * Starts to add flows, once a connection has carried bulk data, if CPUs are many.
 * @pass must not change until @link is unplugged.
 */
void tnr_dial_flows_if_due(struct tnr_link *link, const struct tnr_pass *pass);

/* How long to pause after so many tries have failed. */
uint64_t tnr_dial_pause(unsigned int failures);
void tnr_dial_log_farewell(const struct tnr_reader *frame);

#endif
