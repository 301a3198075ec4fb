/* SPDX-License-Identifier: MIT */
/* Lines for those who run tnr-vgpu trace, by way of the main thread. */
#ifndef TNR_MODULE_TRACE_H
#define TNR_MODULE_TRACE_H

#include "lib/io/loop.h"

/* For the main thread. Starting returns 0 or a negative errno. */
int tnr_trace_start(struct tnr_loop *loop);
/* Once no child is left. */
void tnr_trace_remove(void);
/* Takes the connected, non-blocking socket @fd over. */
void tnr_trace_add_reader(int fd);

/* For a child, which must keep this descriptor. */
int tnr_trace_inlet(void);
bool tnr_trace_has_readers(void);
/* Never waits for a reader. */
void tnr_trace_line(uint32_t pid, const char *text);

#endif
