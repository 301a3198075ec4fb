/* SPDX-License-Identifier: MIT */
/*
 * Keeps fork() from copying the address space while the session thread has the
 * application's pages out of their place.
 */
#ifndef TNR_PRELOAD_GATE_H
#define TNR_PRELOAD_GATE_H

/*
 * On the session thread. Between the two it must not allocate or lock: a
 * thread that waits at the gate may hold the allocator's locks.
 */
void tnr_gate_close(void);
void tnr_gate_open(void);

/* Around the fork itself: before, then in the parent or in the child. */
void tnr_gate_enter(void);
void tnr_gate_leave(void);
void tnr_gate_reset(void);

#endif
