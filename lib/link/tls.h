/* SPDX-License-Identifier: MIT */
/* TLS 1.3 with a pre-shared key, from memory to memory. The link does the I/O. */
#ifndef TNR_TLS_H
#define TNR_TLS_H

#include "lib/base/buffer.h"
#include "lib/link/key.h"

#include <sys/types.h>

struct tnr_tls;

enum tnr_tls_role {
	TNR_TLS_CLIENT,
	TNR_TLS_SERVER,
};

/* Copies @psk. On failure it logs the reason and returns NULL. */
struct tnr_tls *tnr_tls_create(enum tnr_tls_role role,
			       const struct tnr_key *psk);
void tnr_tls_destroy(struct tnr_tls *tls);

/* For a thread that made no handshake, before it seals or opens. */
void tnr_tls_prepare_thread(void);

/* Whether the peer has proved that it holds the key. */
bool tnr_tls_established(const struct tnr_tls *tls);

/* Bytes for the peer gather here, until the caller takes them. */
struct tnr_buffer *tnr_tls_output(struct tnr_tls *tls);

/* Once established: encrypts to the output. Returns 0 or -EIO. */
int tnr_tls_seal(struct tnr_tls *tls, const void *data, size_t size);

/* @ciphertext must stay, and no more be fed, until a read has left room. */
void tnr_tls_feed(struct tnr_tls *tls, struct tnr_reader ciphertext);
/*
 * Consumes that, for the handshake or as data. Returns the bytes put in
 * @plaintext, or -EKEYREJECTED if the handshake fails, or -EBADMSG for a forged
 * record.
 */
ssize_t tnr_tls_read(struct tnr_tls *tls, uint8_t *plaintext, size_t room);

/* Both at once. @room must exceed the size by a record, 16 KiB. */
static inline ssize_t tnr_tls_open(struct tnr_tls *tls,
				   struct tnr_reader ciphertext,
				   uint8_t *plaintext, size_t room)
{
	tnr_tls_feed(tls, ciphertext);
	return tnr_tls_read(tls, plaintext, room);
}

#endif
