/* SPDX-License-Identifier: MIT */
#ifndef TNR_PROFILING_H
#define TNR_PROFILING_H

#include <stdbool.h>

struct tnr_request;

/* Refuses a call for profilers and debuggers, unless the key may make those. */
bool tnr_profiling_admit(struct tnr_request *request);

#endif
