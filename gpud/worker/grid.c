// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"

static bool has_ended(struct tnr_worker *worker,
		      const struct tnr_wire_word *end)
{
	volatile uint32_t *word = tnr_real_region_words(
		worker, end->region, end->offset, sizeof(*word), false);

	/* Pairs with the GPU's release: a scan after this sees all its work. */
	return word && (int32_t)(__atomic_load_n(word, __ATOMIC_ACQUIRE) -
				 end->value) >= 0;
}

static void drop_ended(struct tnr_worker *worker, struct tnr_grids *grids)
{
	for (unsigned int i = grids->count; i--;)
		if (has_ended(worker, &grids->ends[i]))
			grids->ends[i] = grids->ends[--grids->count];
}

void tnr_grids_add(struct tnr_worker *worker, const struct tnr_wire_word *end)
{
	struct tnr_grids *grids = &worker->channels.grids;
	unsigned int at = 0;

	if (grids->count == ARRAY_SIZE(grids->ends))
		drop_ended(worker, grids);
	while (at < grids->count && (grids->ends[at].region != end->region ||
				     grids->ends[at].offset != end->offset))
		at++;

	/* A word that has the value already would prove nothing. */
	if (at == ARRAY_SIZE(grids->ends) || has_ended(worker, end))
		grids->untracked = true;
	else if (at == grids->count)
		grids->ends[grids->count++] = *end;
	/* Channels are rung in any order, and the word only counts up. */
	else if ((int32_t)(end->value - grids->ends[at].value) > 0)
		grids->ends[at] = *end;
}

bool tnr_grids_may_run(struct tnr_worker *worker)
{
	struct tnr_grids *grids = &worker->channels.grids;

	while (grids->count &&
	       has_ended(worker, &grids->ends[grids->count - 1]))
		grids->count--;
	return grids->count || grids->untracked;
}
