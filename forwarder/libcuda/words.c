// SPDX-License-Identifier: MIT
#include "forwarder/libcuda/words.h"
#include "lib/abi/effect.h"

/* libcuda aligns what it reserves to this, and hands it out in the same order. */
#define BLOCK_SIZE (32UL << 20)
#define PAGE_SHIFT_IN_VALUE 16
#define WORD_SIZE sizeof(uint32_t)

uint32_t tnr_name_find(const struct tnr_names *names, enum tnr_word_kind kind,
		       uint64_t value)
{
	const uint64_t *values = (void *)names->values[kind].data;

	for (size_t name = names->values[kind].size / sizeof(value); name--;)
		if (values[name] == value)
			return name;
	return TNR_NO_NAME;
}

uint32_t tnr_name_give(struct tnr_names *names, enum tnr_word_kind kind,
		       uint64_t value)
{
	const uint32_t name = tnr_name_find(names, kind, value);

	if (name != TNR_NO_NAME)
		return name;
	names->given++;
	tnr_buffer_put(&names->values[kind], &value, sizeof(value));
	return names->values[kind].size / sizeof(value) - 1;
}

uint64_t tnr_name_value(const struct tnr_names *names, enum tnr_word_kind kind,
			uint32_t name)
{
	if (kind >= TNR_WORD_KINDS ||
	    name >= names->values[kind].size / sizeof(uint64_t))
		return 0;
	return tnr_get64(names->values[kind].data, name * sizeof(uint64_t));
}

void tnr_names_free(struct tnr_names *names)
{
	for (int kind = 0; kind < TNR_WORD_KINDS; kind++)
		tnr_buffer_free(&names->values[kind]);
}

static bool holds_file(const struct tnr_plan *plan, size_t at)
{
	for (unsigned int i = 0; i < plan->count; i++)
		tnr_for_each_field(field, &plan->pieces[i])
			if (field->kind == TNR_FIELD_FD &&
			    tnr_plan_flat_at(plan, i) + field->at == at)
				return true;
	return false;
}

/* Stacks and mappings lie in the top sixteenth of the address space. */
static bool is_address(uint64_t value)
{
	return value >> 44 == 7;
}

static struct tnr_word name_address(struct tnr_names *names, uint64_t address)
{
	const uint64_t block = address - address % BLOCK_SIZE;
	const uint32_t page = address % BLOCK_SIZE / TNR_PAGE_SIZE;

	if (address % (BLOCK_SIZE / 16))
		return (struct tnr_word){
			.kind = TNR_WORD_ADDRESS,
			.value = tnr_name_give(names, TNR_WORD_ADDRESS, address)
		};
	return (struct tnr_word){
		.kind = TNR_WORD_BLOCK,
		.value = page << PAGE_SHIFT_IN_VALUE |
			 (uint16_t)tnr_name_give(names, TNR_WORD_BLOCK, block)
	};
}

static struct tnr_word name_word(struct tnr_names *names,
				 const struct tnr_plan *plan, size_t at,
				 uint32_t value)
{
	const uint32_t client = tnr_name_find(names, TNR_WORD_CLIENT, value);

	if (holds_file(plan, at))
		return (struct tnr_word){
			.kind = TNR_WORD_FILE,
			.value = tnr_name_give(names, TNR_WORD_FILE, value)
		};
	if (client != TNR_NO_NAME)
		return (struct tnr_word){ .kind = TNR_WORD_CLIENT,
					  .value = client };
	return (struct tnr_word){ .value = value };
}

void tnr_words_encode(struct tnr_names *names,
		      const struct tnr_hinted_call *call,
		      struct tnr_buffer *words)
{
	const struct tnr_buffer *flat = &call->as_guess->flat;
	const size_t size = tnr_min(flat->size, TNR_MAX_AHEAD_SIZE);

	for (size_t at = 0; at < size; at += WORD_SIZE) {
		struct tnr_word word;
		uint64_t value = 0;

		memcpy(&value, flat->data + at,
		       tnr_min(sizeof(value), size - at));
		if (is_address(value))
			word = name_address(names, value);
		else if ((uint32_t)value)
			word = name_word(names, call->plan, at, value);
		else
			continue;
		word.index = at / WORD_SIZE;
		tnr_buffer_put(words, &word, sizeof(word));
		if (is_address(value))
			at += WORD_SIZE;
	}
}

/* No word is 0, so that stands for a name that has not been given. */
static uint64_t value_of(const struct tnr_names *names, struct tnr_word word)
{
	uint64_t block;

	if (word.kind == TNR_WORD_PLAIN)
		return word.value;
	if (word.kind != TNR_WORD_BLOCK)
		return tnr_name_value(names, word.kind, word.value);
	block = tnr_name_value(names, word.kind, (uint16_t)word.value);
	return block ? block + (word.value >> PAGE_SHIFT_IN_VALUE) *
				       TNR_PAGE_SIZE :
		       0;
}

bool tnr_words_decode(const struct tnr_names *names,
		      const struct tnr_word *words, size_t count, size_t size,
		      struct tnr_buffer *flat)
{
	const size_t room = size + sizeof(uint64_t);

	memset(tnr_buffer_reserve(flat, room), 0, room);
	flat->size = size;
	for (size_t i = 0; i < count; i++) {
		const uint64_t value = value_of(names, words[i]);
		const size_t at = words[i].index * WORD_SIZE;

		if (!value || at >= size)
			return false;
		memcpy(flat->data + at, &value,
		       is_address(value) ? sizeof(value) : WORD_SIZE);
	}
	return true;
}
