/* SPDX-License-Identifier: MIT */
/*
 * A call in a form that is the same in every start of a program. What differs
 * from one to the next gets a name, counted in the order of first appearance.
 */
#ifndef TNR_WORDS_H
#define TNR_WORDS_H

#include "forwarder/libcuda/hints.h"

enum tnr_word_kind {
	TNR_WORD_PLAIN,
	TNR_WORD_CLIENT,
	TNR_WORD_FILE,
	/* 64 bits each: a place in a block that libcuda has reserved; any other. */
	TNR_WORD_BLOCK,
	TNR_WORD_ADDRESS,
	/* In no call, but named likewise. */
	TNR_WORD_REGION,
	TNR_WORD_KINDS,
};

/* A word of a flat call that is not 0. */
struct tnr_word {
	uint32_t index : 29;
	uint32_t kind : 3;
	/* A name; in a block, with the number of the page in its upper half. */
	uint32_t value;
};

/* Starts zeroed. For each kind, the uint64_t that each name stands for. */
struct tnr_names {
	struct tnr_buffer values[TNR_WORD_KINDS];
	/* Counts all that were given. */
	unsigned int given;
};

#define TNR_NO_NAME UINT32_MAX

uint32_t tnr_name_find(const struct tnr_names *names, enum tnr_word_kind kind,
		       uint64_t value);
/* The same, but gives it one if it has none. */
uint32_t tnr_name_give(struct tnr_names *names, enum tnr_word_kind kind,
		       uint64_t value);
/* Returns 0 for a name that has not been given. */
uint64_t tnr_name_value(const struct tnr_names *names, enum tnr_word_kind kind,
			uint32_t name);
void tnr_names_free(struct tnr_names *names);

/* Appends the words of @call. */
void tnr_words_encode(struct tnr_names *names,
		      const struct tnr_hinted_call *call,
		      struct tnr_buffer *words);
/* Fills the empty @flat with @size bytes. Returns false if it cannot yet. */
bool tnr_words_decode(const struct tnr_names *names,
		      const struct tnr_word *words, size_t count, size_t size,
		      struct tnr_buffer *flat);

#endif
