/* SPDX-License-Identifier: MIT */
/* Lines for those who run tnr-vgpu trace. Safe from any thread. */
#ifndef TNR_MODULE_TRACE_H
#define TNR_MODULE_TRACE_H

#include "lib/util.h"

/* Takes the connected, non-blocking socket @fd over. */
void tnr_trace_add_reader(int fd);
bool tnr_trace_has_readers(void);
/* Never waits for a reader. */
void tnr_trace_line(uint32_t pid, const char *text);

#endif
