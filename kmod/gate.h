/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_GATE_H
#define TNR_GATE_H

#include "session.h"

/*
 * Until it is opened, no thread of the session's process runs in user mode.
 * Returns the gate, or an error pointer.
 */
struct tnr_gate *tnr_gate_close(struct tnr_session *session);
void tnr_gate_open(struct tnr_gate *gate);

/* Drops the session's reference. Takes NULL. */
void tnr_gate_put(struct tnr_gate *gate);

#endif
