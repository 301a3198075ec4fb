// SPDX-License-Identifier: MIT
/* Disjoint sets, whose members point towards the one that has the state. */
#include "gpud/worker/checks/sharing.h"
#include "lib/base/util.h"

#include <stdlib.h>

struct tnr_sharing {
	struct tnr_sharing *leader;
	/* Holders, and the members that point here. */
	unsigned int references;
	/* Of a leader. @depth keeps the way to it short. */
	unsigned int state, depth;
};

void tnr_sharing_put(struct tnr_sharing *sharing)
{
	while (sharing && !--sharing->references) {
		struct tnr_sharing *leader = sharing->leader;

		free(sharing);
		sharing = leader;
	}
}

static struct tnr_sharing *find_leader(struct tnr_sharing **holder)
{
	struct tnr_sharing *sharing;

	if (!*holder) {
		*holder = tnr_zalloc(sizeof(**holder));
		(*holder)->references = 1;
	}
	for (sharing = *holder; sharing->leader; sharing = sharing->leader)
		;
	return sharing;
}

unsigned int tnr_sharing_state(struct tnr_sharing **holder)
{
	return find_leader(holder)->state;
}

bool tnr_sharing_mark(struct tnr_sharing **holder, unsigned int state)
{
	struct tnr_sharing *leader = find_leader(holder);

	state |= leader->state;
	if ((state & TNR_SHARING_MAPPED && state & TNR_SHARING_LENT) ||
	    (state & TNR_SHARING_PLAIN && state & TNR_SHARING_ON_BOARD))
		return false;
	leader->state = state;
	return true;
}

bool tnr_sharing_join(struct tnr_sharing **one, struct tnr_sharing **other)
{
	struct tnr_sharing *a = find_leader(one), *b = find_leader(other);
	struct tnr_sharing *leader = a->depth < b->depth ? b : a;
	struct tnr_sharing *member = leader == a ? b : a;

	if (!tnr_sharing_mark(&leader, member->state))
		return false;
	if (member == leader)
		return true;
	member->leader = leader;
	leader->references++;
	leader->depth += leader->depth == member->depth;
	return true;
}
