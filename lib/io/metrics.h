/* SPDX-License-Identifier: MIT */
/*
 * GET /metrics in Prometheus's text format, served from a loop. It never
 * waits, and a new connection takes the place of the oldest of a few.
 * Link with $(DAEMON_LIBS).
 */
#ifndef TNR_METRICS_H
#define TNR_METRICS_H

#include "lib/io/loop.h"

#include <stdio.h>

struct tnr_metrics;

/*
 * Listens on @address, which is HOST:PORT, and logs where. For each request,
 * @collect fills @out with the calls below. On failure it logs the reason and
 * returns NULL.
 */
struct tnr_metrics *
tnr_metrics_create(struct tnr_loop *loop, const char *address,
		   void (*collect)(FILE *out, void *context), void *context);
void tnr_metrics_destroy(struct tnr_metrics *metrics);

/* Goes ahead of all samples of @name. @type is "counter" or "gauge". */
void tnr_metrics_family(FILE *out, const char *name, const char *type,
			const char *help);
/* Pairs of a label's name and its value follow, which may be any text. */
void tnr_metrics_sample(FILE *out, const char *name, uint64_t value, ...)
	__attribute__((sentinel));

#endif
