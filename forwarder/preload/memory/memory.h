/* SPDX-License-Identifier: MIT */
/* Memory, and the access that the core has set. For the session thread. */
#ifndef TNR_PRELOAD_MEMORY_H
#define TNR_PRELOAD_MEMORY_H

#include "forwarder/port.h"
#include "forwarder/preload/memory/mapping.h"
#include "forwarder/preload/request.h"

struct tnr_pages {
	struct tnr_memory memory;
	LIST_ENTRY(tnr_pages) link;
	LIST_HEAD(, tnr_mapping) mappings;
	/* Mappings and armed files. */
	unsigned int users;
	/* It has lost its last user, and the core is yet to hear. */
	bool orphaned;

	/* For the pages that are pinned in place: all, or a loan's edges, if any. */
	struct tnr_pin *pin;
	struct tnr_loan *loan;
	/* Unless all are, an enum tnr_access for each. A mapping stays LOST. */
	uint8_t *access;
	/* The most access that each has had since it was last clear of I/O. */
	uint8_t *reach;
	/* When each last lost access WRITE. */
	uint64_t *writable_until;

	struct tnr_loss_write *loss_writes;
	bool survives_loss;
};

static inline struct tnr_pages *tnr_pages_of(struct tnr_memory *memory)
{
	return container_of(memory, struct tnr_pages, memory);
}

int tnr_memory_init(struct tnr_loop *loop);
/* For any thread: whether a system call on our memory waits for access. */
bool tnr_memory_serves_kernel(void);

/* Takes @pin, or if that is NULL the shared mapping @view. */
struct tnr_pages *tnr_memory_wrap(void *view, uint64_t count,
				  struct tnr_pin *pin);
/* Maps the same pages as the shared mapping at @address. NULL on failure. */
void *tnr_memory_make_view(void *address, uint64_t size);
/* Frees memory that the core has not heard of, or has let go. */
void tnr_memory_free(struct tnr_pages *pages);

/* These return 0 or a negative errno. */
/* Maps what @model describes, in place of a reservation of the caller's. */
int tnr_memory_map(const struct tnr_mapping *model);
/* Guards what @model describes, which is mapped already. */
int tnr_memory_guard(const struct tnr_mapping *model);

/* The steps of those two, for a mapping that has been added already. */
int tnr_memory_map_unguarded(const struct tnr_mapping *mapping);
int tnr_memory_attach(const struct tnr_mapping *mapping);
/* The guard's freeze() and detach(). */
int tnr_memory_freeze(const struct tnr_mapping *mapping);
void tnr_memory_unguard(const struct tnr_mapping *mapping);

int tnr_memory_reprotect(struct tnr_mapping *mapping, int prot);
/* Forgets a mapping that has been unmapped or replaced. */
void tnr_memory_unmapped(struct tnr_mapping *mapping);

void tnr_memory_get(struct tnr_pages *pages);
void tnr_memory_put(struct tnr_pages *pages);
/* Follows tnr_memory_put(), once it is safe for the core to call back. */
void tnr_memory_report_unmapped(void);

/* A thread waits at @address. @request is passed on to the guard's wake(). */
void tnr_memory_fault(uint64_t address, bool write,
		      struct tnr_request *request);

void tnr_memory_fail_all(void);
void tnr_memory_free_all(void);

struct tnr_memory *tnr_memory_create(struct tnr_port *port, uint64_t count);
void tnr_memory_destroy(struct tnr_port *port, struct tnr_memory *memory);
bool tnr_memory_protect(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t first, uint64_t count, enum tnr_access access);
void tnr_memory_on_loss(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t offset, const void *bytes);

/* How many of @count bytes, from the first, equal @value. */
static inline uint64_t tnr_run_length(const uint8_t *bytes, uint64_t count,
				      uint8_t value)
{
	uint64_t word = value * 0x0101010101010101ULL, length = 0;

	while (length + 8 <= count && tnr_get64(bytes, length) == word)
		length += 8;
	while (length < count && bytes[length] == value)
		length++;
	return length;
}

#endif
