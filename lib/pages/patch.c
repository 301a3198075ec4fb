// SPDX-License-Identifier: MIT
#include "lib/pages/patch.h"
#include "uapi/tnr_wire.h"

/* A peer cannot make a landing hold more than this. */
#define MAX_HELD_SIZE (64UL << 20)

struct held_line {
	uint8_t *target;
	uint64_t mask;
	uint32_t region;
	bool device;
	uint8_t data[TNR_LINE_SIZE];
};

struct arrival {
	struct tnr_patch *patches;
	size_t count;
	bool device;
};

static size_t changes_size(const struct tnr_changes *changes)
{
	return sizeof(struct tnr_wire_patch) +
	       __builtin_popcountll(changes->partial) * sizeof(uint64_t);
}

static uint8_t *write_changes(uint8_t *out, const struct tnr_changes *changes)
{
	struct tnr_wire_patch head = { changes->lines, changes->partial };

	out = mempcpy(out, &head, sizeof(head));
	tnr_for_each_bit(line, changes->partial)
		out = mempcpy(out, &changes->masks[line], sizeof(uint64_t));
	return out;
}

void tnr_changes_encode(struct tnr_buffer *out,
			const struct tnr_changes *changes)
{
	size_t size = changes_size(changes);

	write_changes(tnr_buffer_reserve(out, size), changes);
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
	changes->partial = head->partial;
	tnr_for_each_bit(line, head->partial)
		changes->masks[line] = *masks++;
	return true;
}

size_t tnr_patch_size(const struct tnr_changes *changes)
{
	return changes_size(changes) +
	       __builtin_popcountll(changes->lines) * TNR_LINE_SIZE;
}

void tnr_patch_encode(uint8_t *out, const struct tnr_changes *changes,
		      const uint8_t *page)
{
	out = write_changes(out, changes);
	if (changes->lines == UINT64_MAX) {
		memcpy(out, page, TNR_PAGE_SIZE);
		return;
	}
	tnr_for_each_bit(line, changes->lines)
		out = mempcpy(out, page + line * TNR_LINE_SIZE, TNR_LINE_SIZE);
}

bool tnr_patch_decode(struct tnr_reader *in, struct tnr_patch *patch)
{
	patch->live = patch->twin = NULL;
	if (!tnr_changes_decode(in, &patch->changes))
		return false;
	patch->data = tnr_reader_take(
		in, __builtin_popcountll(patch->changes.lines) * TNR_LINE_SIZE);
	return patch->data;
}

/* The twin takes all lines, and the page all but those in @except. */
static void merge_lines(const struct tnr_patch *patch, uint64_t except,
			tnr_merge *merge)
{
	const uint8_t *data = patch->data;
	uint8_t *page = patch->live;

	/* A merge would wait for each line's miss in turn. */
	tnr_for_each_bit(line, page ? patch->changes.lines : 0)
		__builtin_prefetch(page + line * TNR_LINE_SIZE, 1);
	if (patch->twin)
		tnr_page->blend(patch->twin, data, &patch->changes);
	if (!page)
		return;
	tnr_for_each_bit(line, patch->changes.lines) {
		if (!(except >> line & 1))
			merge(page + line * TNR_LINE_SIZE, data,
			      tnr_changes_mask(&patch->changes, line));
		data += TNR_LINE_SIZE;
	}
}

static void apply_one(void *context, size_t index)
{
	merge_lines((struct tnr_patch *)context + index, 0, tnr_page->merge);
}

void tnr_patches_apply(struct tnr_helpers *helpers, struct tnr_patch *patches,
		       size_t count)
{
	tnr_helpers_run(helpers, apply_one, patches, count,
			count ? patches->live : NULL);
}

static tnr_merge *merge_for(bool device)
{
	return device ? tnr_merge_device : tnr_page->merge;
}

static bool is_word(uint64_t mask)
{
	return mask && tnr_mask_within(mask, 8);
}

static void land_inner_lines(void *context, size_t index)
{
	const struct arrival *arrival = context;
	struct tnr_patch *patch = &arrival->patches[index];
	uint64_t lines = patch->changes.lines;
	uint64_t before = lines << 1, after = lines >> 1;

	if (index)
		before |= patch[-1].changes.lines >> 63;
	if (index + 1 < arrival->count)
		after |= patch[1].changes.lines << 63;

	patch->held = lines & ~(before & after);
	tnr_for_each_bit(line, patch->changes.partial)
		if (is_word(patch->changes.masks[line]))
			patch->held |= 1ULL << line;

	merge_lines(patch, patch->held, merge_for(arrival->device));
}

static void hold(struct tnr_landing *landing, const struct tnr_patch *patch,
		 unsigned int line, uint32_t region, bool device)
{
	uint64_t earlier = patch->changes.lines & ((1ULL << line) - 1);
	struct held_line held = {
		.target = patch->live + line * TNR_LINE_SIZE,
		.mask = tnr_changes_mask(&patch->changes, line),
		.region = region,
		.device = device,
	};

	memcpy(held.data,
	       patch->data + __builtin_popcountll(earlier) * TNR_LINE_SIZE,
	       TNR_LINE_SIZE);
	if (held.mask)
		tnr_buffer_put(is_word(held.mask) ? &landing->words :
						    &landing->edges,
			       &held, sizeof(held));
}

void tnr_landing_add(struct tnr_landing *landing, struct tnr_helpers *helpers,
		     struct tnr_patch *patches, size_t count, uint32_t region,
		     bool device)
{
	struct arrival arrival = { patches, count, device };

	if (landing->edges.size + landing->words.size > MAX_HELD_SIZE)
		tnr_landing_finish(landing);
	tnr_helpers_run(helpers, land_inner_lines, &arrival, count,
			count ? patches->live : NULL);

	for (size_t i = 0; i < count; i++)
		tnr_for_each_bit(line, patches[i].live ? patches[i].held : 0)
			hold(landing, &patches[i], line, region, device);
}

/* Takes the page faults and cache misses first, to keep the burst short. */
static void prepare(const struct tnr_buffer *stage)
{
	const struct held_line *lines = (void *)stage->data;

	/* An atomic write that changes nothing. */
	for (size_t i = 0; i < stage->size / sizeof(*lines); i++)
		if (!lines[i].device)
			asm volatile("lock orb $0, %0"
				     : "+m"(*lines[i].target));
}

static void land(struct tnr_buffer *stage)
{
	const struct held_line *lines = (void *)stage->data;

	for (size_t i = 0; i < stage->size / sizeof(*lines); i++)
		merge_for(lines[i].device)(lines[i].target, lines[i].data,
					   lines[i].mask);
	tnr_buffer_reset(stage);
}

/* Scattered words are a run too, whose inner ones may land with the edges. */
static void keep_outer_words(struct tnr_landing *landing)
{
	struct held_line *words = (void *)landing->words.data;
	size_t count = landing->words.size / sizeof(*words), kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (kept && i + 1 < count &&
		    words[kept - 1].region == words[i].region &&
		    words[i + 1].region == words[i].region)
			tnr_buffer_put(&landing->edges, &words[i],
				       sizeof(*words));
		else
			words[kept++] = words[i];
	}
	landing->words.size = kept * sizeof(*words);
}

void tnr_landing_finish(struct tnr_landing *landing)
{
	keep_outer_words(landing);
	prepare(&landing->edges);
	prepare(&landing->words);
	land(&landing->edges);
	land(&landing->words);
}

void tnr_landing_free(struct tnr_landing *landing)
{
	tnr_buffer_free(&landing->edges);
	tnr_buffer_free(&landing->words);
}
