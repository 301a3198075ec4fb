/* SPDX-License-Identifier: MIT */
/*
 * The memory that a worker holds. A worker leaves it for its exit to free, but
 * here the process goes on to the next input.
 */
#ifndef FUZZ_HOLDINGS_H
#define FUZZ_HOLDINGS_H

#include "lib/base/util.h"

void holdings_start(void);
void holdings_free_all(void);

/* Whether the range lies inside one allocation or one mapping. */
bool holdings_have_block(uint64_t address, uint64_t size);
bool holdings_have_mapping(uint64_t address, uint64_t size);

/* Zeros between two guard pages. NULL past a small limit. */
void *holdings_map(size_t size);
void holdings_unmap(void *address, size_t size);
/* A word of one of the mappings, whatever the two numbers are; or NULL. */
uint32_t *holdings_pick_word(uint32_t mapping, uint32_t offset);

#endif
