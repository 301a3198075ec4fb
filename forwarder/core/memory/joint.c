// SPDX-License-Identifier: MIT
/*
 * Memory that other processes may have too. They can learn of our stores, and we of
 * theirs, by ways that gpud never sees, such as a pipe. So no lease on it outlasts
 * a turn, during which no other holder's CPU or GPU touches it.
 *
 * The first turn lasts until there is another holder. All later ones are short.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

static bool has_turn(const struct tnr_regions *regions)
{
	return regions->joint.state == TNR_JOINT_ALONE ||
	       regions->joint.state == TNR_JOINT_HELD;
}

bool tnr_joint_take(struct tnr_regions *regions)
{
	struct tnr_joint *joint = &regions->joint;

	if (joint->state == TNR_JOINT_NONE) {
		tnr_link_send(regions->link, TNR_FRAME_JOINT_ASK, NULL, 0);
		joint->state = TNR_JOINT_ASKED;
	}
	return has_turn(regions);
}

void tnr_joint_note_fetch(struct tnr_region *region, struct tnr_span span)
{
	struct tnr_map *touched = &region->regions->joint.touched;
	const struct tnr_span old = region->touched;

	if (!tnr_map_put(touched, region->id, region))
		region->touched = span;
	else
		region->touched =
			tnr_region_span(region, tnr_min(old.first, span.first),
					tnr_max(old.first + old.count,
						span.first + span.count));
}

/* Faults that repeat raise the level, so even the slowest thread gets to run. */
void tnr_joint_note_grant(struct tnr_region *region, uint32_t page)
{
	struct tnr_joint *joint = &region->regions->joint;
	const uint64_t now = tnr_now();

	joint->quiet_at =
		tnr_max(joint->quiet_at,
			now + (TNR_JOINT_PATIENCE
			       << region->states[page].read_backoff.level));
	if (!joint->ends_at)
		joint->ends_at =
			joint->quiet_at + TNR_JOINT_TURN_TIME +
			TNR_TERM_ROUND_TRIPS *
				region->regions->connection->round_trip;
}

/* Takes all access away, and sends. Returns false if I/O still uses a page. */
static bool let_go(struct tnr_region *region, struct tnr_span span)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *states = region->states + span.first;
	bool busy;

	for (uint32_t i = 0; i < span.count; i++) {
		if (!states[i].direct && states[i].granted != TNR_ACCESS_LOST)
			states[i].granted = TNR_ACCESS_NONE;
		if (states[i].watch)
			tnr_lease_close(&regions->dirty, states[i].watch);
	}
	busy = tnr_region_reenforce(region, span.first, span.count);
	if (region->watch_count)
		tnr_regions_send(regions);
	if (busy || region->watch_count)
		return false;

	/* The pages go stale by gpud's answer, which comes before any grant. */
	for (uint32_t i = 0; i < span.count; i += TNR_MAX_BULK_LENT) {
		const struct tnr_wire_pages run = {
			region->id, span.first + i,
			tnr_min(span.count - i, TNR_MAX_BULK_LENT), 0
		};

		tnr_link_send(regions->link, TNR_FRAME_FORGET, &run,
			      sizeof(run));
	}
	return true;
}

bool tnr_region_make_joint(struct tnr_region *region)
{
	const struct tnr_span all = { 0, region->pages };

	if (region->joint)
		return true;
	if (region->kind != TNR_KIND_DATA &&
	    region->kind != TNR_KIND_SEMAPHORES)
		return false;
	if (region->live && has_turn(region->regions))
		tnr_joint_note_fetch(region, all);
	else if (region->live && !let_go(region, all))
		return false;
	region->joint = true;
	return true;
}

int tnr_joint_receive(struct tnr_regions *regions, uint32_t type)
{
	struct tnr_port *port = regions->connection->port;
	struct tnr_joint *joint = &regions->joint;

	regions->connection->active = true;
	if (type == TNR_FRAME_JOINT_GRANT) {
		if (joint->state != TNR_JOINT_ASKED)
			return -EPROTO;
		joint->state = TNR_JOINT_HELD;
		joint->quiet_at = joint->ends_at = 0;
		return 0;
	}
	if (port->ops->joined)
		port->ops->joined(port);
	/* Otherwise it has crossed the turn's end. */
	if (has_turn(regions))
		joint->state = TNR_JOINT_ENDING;
	return 0;
}

static bool is_over(const struct tnr_regions *regions, bool wanted)
{
	const struct tnr_joint *joint = &regions->joint;
	const uint64_t now = regions->connection->now;

	return (joint->ends_at && now >= joint->ends_at) ||
	       (now >= joint->quiet_at && !wanted);
}

bool tnr_joint_poll(struct tnr_regions *regions, bool wanted)
{
	struct tnr_joint *joint = &regions->joint;
	struct tnr_region *region;

	if (joint->state == TNR_JOINT_HELD && is_over(regions, wanted))
		joint->state = TNR_JOINT_ENDING;
	if (joint->state != TNR_JOINT_ENDING)
		return joint->state == TNR_JOINT_HELD;

	while ((region = tnr_map_last(&joint->touched))) {
		if (!let_go(region, region->touched))
			return true;
		tnr_map_remove(&joint->touched, region->id);
	}
	tnr_link_send(regions->link, TNR_FRAME_JOINT_END, NULL, 0);
	joint->state = TNR_JOINT_NONE;
	if (wanted)
		tnr_joint_take(regions);
	return false;
}
