/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_HOLDERS_H
#define TNR_HOLDERS_H

#include "pin.h"

/*
 * Waits up to @milliseconds until no I/O holds the anonymous pages of @pin from
 * @first to before @end. Returns whether it came to that.
 */
bool tnr_holders_await(const struct tnr_pin *pin, unsigned long first,
		       unsigned long end, unsigned int milliseconds);

#endif
