/* SPDX-License-Identifier: MIT */
/*
 * Managed memory must be mapped at the client's own addresses, which grow down
 * from the top. So a worker needs its libraries and buffers far below those.
 */
#ifndef TNR_LISTENER_LAYOUT_H
#define TNR_LISTENER_LAYOUT_H

/* For this process's next exec(), even without ASLR. Logs if it cannot be done. */
void tnr_layout_move_low(void);

#endif
