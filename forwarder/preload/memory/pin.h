/* SPDX-License-Identifier: MIT */
/* Memory that is pinned in place. For the session thread. */
#ifndef TNR_PRELOAD_PIN_H
#define TNR_PRELOAD_PIN_H

#include "forwarder/preload/memory/memory.h"

void tnr_pin_init(void);
int tnr_pin_create(uint64_t start, uint64_t end,
		   struct tnr_registration *registration);
void tnr_pin_release(struct tnr_pages *pages);

/* For any thread: whether a view is the application's very mapping. */
bool tnr_pin_any_in_place(void);

/* Frees the heap blocks that were kept for a pin which has gone. */
void tnr_heap_free_unpinned(void);

#endif
