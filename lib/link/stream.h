/* SPDX-License-Identifier: MIT */
/*
 * The steps that take a link's bytes through the cipher and the socket. None
 * waits. They are the pump's while link->pumping, and else transport.c's.
 */
#ifndef TNR_STREAM_H
#define TNR_STREAM_H

#include "lib/link/link.h"

#include <sys/types.h>

/* The pump fills all of link->in. Without it, only the start is ever used. */
#define TNR_STREAM_CAPACITY (3UL * TNR_MAX_FRAME_SIZE)

/* Returns how many bytes are ready for the socket, in link->flying. */
size_t tnr_stream_prepare_send(struct tnr_link *link);
/* These two return how many have gone. @result may be a negative errno. */
size_t tnr_stream_send(struct tnr_link *link, size_t size);
size_t tnr_stream_sent(struct tnr_link *link, ssize_t result);

bool tnr_stream_has_room(const struct tnr_link *link);
/* Where up to one step's bytes are to be received. */
uint8_t *tnr_stream_target(struct tnr_link *link);
/* Returns what recv() does, or a negative errno, and counts nothing. */
ssize_t tnr_stream_recv(struct tnr_link *link);
void tnr_stream_received(struct tnr_link *link, size_t size);
/* Decrypts what has been received, if anything, and returns how much. */
size_t tnr_stream_open(struct tnr_link *link);

/* The pump's stages. @context is the link. */
size_t tnr_stream_socket_turn(void *context);
size_t tnr_stream_cipher_turn(void *context);

#endif
