/* SPDX-License-Identifier: MIT */
/*
 * To gpud, a process that was killed looks like a connection that was reset, and
 * one that is stopped like a link that is silent. So each session has a companion,
 * a small process that tells gpud which it is.
 *
 * They share a SOCK_SEQPACKET pair, whose close is the session's death.
 */
#ifndef TNR_COMPANION_H
#define TNR_COMPANION_H

#include "lib/link/dial.h"

/* The first argument with which tnr-vgpu is a companion, on standard input. */
#define TNR_COMPANION_ARGUMENT "--companion"

/* For the session, after each greeting. */
void tnr_companion_tell(int socket, const struct tnr_pass *pass);
/* As often as it pings. Returns false if the companion has gone. */
bool tnr_companion_beat(int socket);
/* Once gpud knows that the session is over. */
void tnr_companion_dismiss(int socket);

/* All that the companion does. It closes every other descriptor. */
void tnr_companion_main(int socket) __attribute__((noreturn));

#endif
