/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ACCESS_H
#define TNR_ACCESS_H

#include "memory.h"

int tnr_access_init(struct tnr_memory *memory);
void tnr_access_exit(struct tnr_memory *memory);

/* Returns true if earlier I/O may still do to a page what @access forbids. */
bool tnr_access_set(struct tnr_memory *memory, unsigned long first,
		    unsigned long count, enum tnr_nl_access access);
/* Sets the access to all of it for good. False if that was done already. */
bool tnr_access_set_final(struct tnr_memory *memory, enum tnr_nl_access access);

static inline bool tnr_access_allows(const struct tnr_memory *memory,
				     unsigned long index, bool write)
{
	return test_bit(index,
			write ? memory->bits.writable : memory->bits.readable);
}

/* Whether a thread that has asked for a page can stop waiting. Unlocked. */
static inline bool tnr_access_is_answered(const struct tnr_memory *memory,
					  unsigned long index, bool write)
{
	return !test_bit(index, memory->bits.asked) ||
	       tnr_access_allows(memory, index, write);
}

/* The caller of these holds memory->lock. Asking fails if it is in vain. */
bool tnr_access_ask(struct tnr_memory *memory, unsigned long index, bool write);
void tnr_access_zap(struct tnr_memory *memory, unsigned long first,
		    unsigned long count);
/* Returns whether I/O still holds a page. */
bool tnr_access_zap_all(struct tnr_memory *memory);

/* Ends a remapping: the forwarder knows the memory, and can be asked. */
void tnr_access_open(struct tnr_memory *memory);

#endif
