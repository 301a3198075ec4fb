/* SPDX-License-Identifier: MIT */
/* The client's end of the host service. Each function logs why it fails. */
#ifndef TNR_CLI_SERVER_H
#define TNR_CLI_SERVER_H

#include "lib/config/client.h"
#include "lib/link/dial.h"
#include "uapi/tnr_host.h"

#define TNR_PASSED_OVER "%s is passed over: %s"

struct tnr_server {
	struct tnr_link link;
	struct tnr_machine machine;
	char address[TNR_ENDPOINT_SIZE];
	char why[TNR_REASON_SIZE];
};

/* These two log nothing, and set @why. They return as the two below do. */
int tnr_server_dial(struct tnr_server *server, const char *address,
		    const char *key_file);
uint32_t tnr_server_next(struct tnr_server *server, struct tnr_reader *frame);

/*
 * Takes the first server that answers. Returns as tnr_dial() does, or -EDESTADDRREQ
 * if @config names none.
 */
int tnr_server_connect(struct tnr_server *server,
		       const struct tnr_client_config *config);
void tnr_server_close(struct tnr_server *server);
bool tnr_server_is_local(const struct tnr_server *server);

/* Waits for the next frame. Returns its type, or 0. */
uint32_t tnr_server_await(struct tnr_server *server, struct tnr_reader *frame);
/* Logs that a frame of @type was not the one to send, and returns -EPROTO. */
int tnr_server_unexpected(uint32_t type);

/* Sets the size of each file, or 0 for one that the server does not have. */
int tnr_server_list(struct tnr_server *server,
		    uint64_t sizes[TNR_DRIVER_FILE_COUNT]);

/* The median, in nanoseconds; 0 on failure. */
uint64_t tnr_server_round_trip(struct tnr_server *server);
/* Bytes a second; 0 on failure. */
uint64_t tnr_server_bandwidth(struct tnr_server *server, bool upwards);

#endif
