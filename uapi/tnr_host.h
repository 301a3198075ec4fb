/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The host service: what a client may ask after a hello with TNR_SERVICE_HOST.
 * The greeting, the framing, PING and FAREWELL are those of tnr_wire.h, and no
 * other frame of that header is allowed. Answers come in the order of their
 * questions.
 *
 * No file name travels in either direction. A client cannot name a file outside
 * enum tnr_driver_file_id, and a server cannot choose where one is written.
 */
#ifndef TNR_HOST_H
#define TNR_HOST_H

#include "uapi/tnr_driver_files.h"

#include <stdint.h>

#define TNR_MAX_ECHO_SIZE (1U << 20)

/* To gpud. */
#define TNR_FRAME_ECHO 0x300 /* tnr_host_echo, and any filler */
#define TNR_FRAME_LIST 0x301 /* empty */
/*
 * A tnr_wire_id of a file that FILES has listed. It is answered by any number of
 * DATA and a DIGEST, before which the client may send only PING.
 */
#define TNR_FRAME_GET 0x302
#define TNR_FRAME_REQUEST 0x303 /* tnr_fleet_request, of tnr_fleet.h */

/* To the client. */
#define TNR_FRAME_ECHOED 0x400 /* as many zeros as were asked for */
#define TNR_FRAME_FILES 0x401 /* any number of tnr_host_file */
#define TNR_FRAME_DATA 0x402 /* the next bytes of the file */
#define TNR_FRAME_DIGEST 0x403 /* tnr_host_digest of all those bytes */
#define TNR_FRAME_ANSWER 0x404 /* tnr_fleet_answer, and any listing */
#define TNR_FRAME_NEWS \
	0x405 /* empty, and unasked: a lease's answer has changed */

struct tnr_host_echo {
	uint32_t size, reserved;
};

/* A file that the server has, in the version of its running driver. */
struct tnr_host_file {
	uint32_t id, reserved;
	uint64_t size;
};

struct tnr_host_digest {
	uint8_t sha256[32];
};

#endif
