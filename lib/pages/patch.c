// SPDX-License-Identifier: MIT
#include "lib/pages/patch.h"
#include "uapi/tnr_wire.h"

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

bool tnr_patch_is_one_store(struct tnr_reader frame)
{
	const struct tnr_wire_pages *run =
		tnr_reader_get(&frame, struct tnr_wire_pages);
	struct tnr_changes changes;

	return run && run->count == 1 && tnr_changes_decode(&frame, &changes) &&
	       tnr_changes_are_one_store(&changes);
}

static void merge_lines(const struct tnr_patch *patch, tnr_merge *merge)
{
	const uint8_t *data = patch->data;
	uint8_t *page = patch->live;

	/* A merge would wait for each line's miss in turn. */
	tnr_for_each_bit(line, page ? patch->changes.lines : 0)
		__builtin_prefetch(page + line * TNR_LINE_SIZE, 1);
	if (patch->twin)
		tnr_page->blend(patch->twin, data, &patch->changes);
	tnr_for_each_bit(line, page ? patch->changes.lines : 0) {
		merge(page + line * TNR_LINE_SIZE, data,
		      tnr_changes_mask(&patch->changes, line));
		data += TNR_LINE_SIZE;
	}
}

static void apply_one(void *context, size_t index)
{
	merge_lines((struct tnr_patch *)context + index, tnr_page->merge);
}

static void apply_to_device(void *context, size_t index)
{
	merge_lines((struct tnr_patch *)context + index, tnr_merge_device);
}

void tnr_patches_apply(struct tnr_helpers *helpers, struct tnr_patch *patches,
		       size_t count, bool device)
{
	tnr_helpers_run(helpers, device ? apply_to_device : apply_one, patches,
			count, count ? patches->live : NULL);
}
