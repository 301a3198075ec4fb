/* SPDX-License-Identifier: MIT */
#ifndef TNR_CHECKS_FIRMWARE_H
#define TNR_CHECKS_FIRMWARE_H

#include <stdbool.h>

struct tnr_request;

/* In a job. Returns false, having refused it, for a control that no firmware takes. */
bool tnr_firmware_admit(struct tnr_request *request);

#endif
