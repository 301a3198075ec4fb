// SPDX-License-Identifier: MIT
#include "lib/patch.h"
#include "uapi/tnr_wire.h"

/* A peer cannot make a landing hold more than this. */
#define MAX_HELD_SIZE (64UL << 20)

struct held_line {
	uint8_t *target;
	uint64_t mask;
	bool device;
	uint8_t data[TNR_LINE_SIZE];
};

void tnr_changes_encode(struct tnr_buffer *out,
			const struct tnr_changes *changes)
{
	struct tnr_wire_patch head = { .lines = changes->lines };
	uint8_t *start =
		tnr_buffer_reserve(out, sizeof(head) + sizeof(changes->masks));
	size_t size = sizeof(head);

	tnr_for_each_bit(line, changes->lines) {
		/* No branch: on random data it could not be predicted. */
		uint64_t partial = changes->masks[line] != TNR_ALL_BYTES;

		tnr_put64(start, size, changes->masks[line]);
		size += partial * sizeof(uint64_t);
		head.partial |= partial << line;
	}
	memcpy(start, &head, sizeof(head));
	out->size += size;
}

bool tnr_changes_decode(struct tnr_reader *in, struct tnr_changes *changes)
{
	const struct tnr_wire_patch *head =
		tnr_reader_get(in, struct tnr_wire_patch);
	const uint64_t *masks;

	if (!head || head->partial & ~head->lines)
		return false;
	masks = tnr_reader_take(in, __builtin_popcountll(head->partial) *
					    sizeof(*masks));
	if (!masks)
		return false;

	changes->lines = head->lines;
	tnr_for_each_bit(line, head->lines)
		changes->masks[line] = TNR_ALL_BYTES;
	tnr_for_each_bit(line, head->partial)
		changes->masks[line] = *masks++;
	return true;
}

void tnr_patch_encode(struct tnr_buffer *out, const struct tnr_changes *changes,
		      const uint8_t *page)
{
	tnr_changes_encode(out, changes);
	if (changes->lines == UINT64_MAX) {
		tnr_buffer_put(out, page, TNR_PAGE_SIZE);
		return;
	}
	tnr_for_each_bit(line, changes->lines)
		tnr_buffer_put(out, page + line * TNR_LINE_SIZE, TNR_LINE_SIZE);
}

bool tnr_patch_decode(struct tnr_reader *in, struct tnr_patch *patch)
{
	if (!tnr_changes_decode(in, &patch->changes))
		return false;
	patch->data = tnr_reader_take(
		in, __builtin_popcountll(patch->changes.lines) * TNR_LINE_SIZE);
	return patch->data;
}

void tnr_patch_apply(const struct tnr_patch *patch, uint8_t *page)
{
	const uint8_t *data = patch->data;

	tnr_for_each_bit(line, patch->changes.lines) {
		tnr_page->merge(page + line * TNR_LINE_SIZE, data,
				patch->changes.masks[line]);
		data += TNR_LINE_SIZE;
	}
}

static void land(uint8_t *target, const uint8_t *data, uint64_t mask,
		 bool device)
{
	if (device)
		tnr_merge_device(target, data, mask);
	else
		tnr_page->merge(target, data, mask);
}

static struct held_line *held_end(const struct tnr_buffer *held)
{
	return held->size ? (void *)(held->data + held->size) :
			    (void *)held->data;
}

#define for_each_held(line, held)                           \
	for (struct held_line *line = (void *)(held)->data; \
	     line != held_end(held); line++)

static void hold(struct tnr_buffer *held, uint8_t *target, const uint8_t *data,
		 uint64_t mask, bool device)
{
	struct held_line *line = tnr_buffer_reserve(held, sizeof(*line));

	line->target = target;
	line->mask = mask;
	line->device = device;
	memcpy(line->data, data, TNR_LINE_SIZE);
	held->size += sizeof(*line);
}

/* The run that reached the end of the last page goes on at @page. */
static void extend_run(struct tnr_landing *landing, const uint8_t *page)
{
	struct held_line *last;

	if (!landing->edges.size)
		return;
	last = held_end(&landing->edges) - 1;
	if (last->target + TNR_LINE_SIZE != page)
		return;
	land(last->target, last->data, last->mask, last->device);
	landing->edges.size -= sizeof(*last);
}

void tnr_landing_add(struct tnr_landing *landing, const struct tnr_patch *patch,
		     uint8_t *page, bool device)
{
	uint64_t lines = patch->changes.lines;
	uint64_t continues = landing->run_end == page && lines & 1;
	uint64_t inner = lines & (lines << 1 | continues) & lines >> 1;
	const uint8_t *data = patch->data;

	if (landing->edges.size + landing->words.size > MAX_HELD_SIZE)
		tnr_landing_finish(landing);
	if (continues)
		extend_run(landing, page);
	landing->run_end = lines >> 62 == 3 ? page + TNR_PAGE_SIZE : NULL;

	tnr_for_each_bit(line, lines) {
		uint8_t *target = page + line * TNR_LINE_SIZE;
		uint64_t mask = patch->changes.masks[line];

		if (mask && tnr_mask_within(mask, 8))
			hold(&landing->words, target, data, mask, device);
		else if (inner >> line & 1)
			land(target, data, mask, device);
		else
			hold(&landing->edges, target, data, mask, device);
		data += TNR_LINE_SIZE;
	}
}

void tnr_landing_finish(struct tnr_landing *landing)
{
	struct tnr_buffer *stages[] = { &landing->edges, &landing->words };

	/* Take the page faults and cache misses first, to keep it short. */
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++)
		for_each_held(line, stages[i])
			if (line->mask && !line->device)
				(void)*(volatile uint8_t *)line->target;

	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		for_each_held(line, stages[i])
			if (line->mask)
				land(line->target, line->data, line->mask,
				     line->device);
		tnr_buffer_reset(stages[i]);
	}
	landing->run_end = NULL;
}

void tnr_landing_free(struct tnr_landing *landing)
{
	tnr_buffer_free(&landing->edges);
	tnr_buffer_free(&landing->words);
}
