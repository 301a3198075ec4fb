/* SPDX-License-Identifier: MIT */
/* Memory that is pinned in place. For the session thread. */
#ifndef TNR_PRELOAD_PIN_H
#define TNR_PRELOAD_PIN_H

#include "forwarder/preload/memory/area.h"
#include "forwarder/preload/memory/memory.h"

void tnr_pin_init(void);
int tnr_pin_create(const struct tnr_range *range,
		   struct tnr_registration *registration);
/* Pins the edges that @pages has, which are private memory. */
void tnr_pin_edges(struct tnr_pages *pages, const struct tnr_range *range);
/* Returns where the application has a pinned page, or 0 if it no longer does. */
uint64_t tnr_pin_locate(const struct tnr_pages *pages, uint64_t page,
			struct tnr_area *area);
/* The application has changed the protection of some of it. */
void tnr_pin_note_mprotect(struct tnr_pages *pages);
void tnr_pin_release(struct tnr_pages *pages);

/* For any thread: whether a view is the application's very mapping. */
bool tnr_pin_any_in_place(void);

/* Frees the heap blocks that were kept for a pin which has gone. */
void tnr_heap_free_unpinned(void);

#endif
