/* SPDX-License-Identifier: MIT */
#ifndef TNR_CHECKS_MIG_H
#define TNR_CHECKS_MIG_H

#include <stdbool.h>

struct tnr_request;

/* In a job: runs the ioctl and returns true, if it asks for a MIG instance. */
bool tnr_mig_run(struct tnr_request *request);

#endif
