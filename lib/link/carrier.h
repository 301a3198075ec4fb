/* SPDX-License-Identifier: MIT */
/* The bytes of one flow, through its cipher and its socket. Nothing here waits. */
#ifndef TNR_CARRIER_H
#define TNR_CARRIER_H

#include "lib/link/flow.h"

/* Starts zeroed, but for the first three. */
struct tnr_carrier {
	int fd;
	/* NULL for plain TCP. Its handshake may be still to come. */
	struct tnr_tls *tls;
	struct tnr_traffic *traffic;
	/* The first failure, as a negative errno. */
	int error;

	/* Ciphertext, and what the socket has yet to take of it. */
	struct tnr_buffer sealed;
	struct tnr_reader flying;
	struct tnr_buffer received;
	/* The poll events that the last write and read have lacked. */
	bool awaits_room, awaits_bytes;
};

/*
 * Takes some of @bytes, which may be none, and returns how much has moved. With
 * @more they may wait for the next.
 */
size_t tnr_carrier_write(struct tnr_carrier *carrier, struct tnr_reader *bytes,
			 bool more);
/* Returns how many bytes it has put in @data. */
size_t tnr_carrier_read(struct tnr_carrier *carrier, void *data, size_t room);
void tnr_carrier_close(struct tnr_carrier *carrier);

#endif
