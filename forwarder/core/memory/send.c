// SPDX-License-Identifier: MIT
/*
 * What the CPU wrote goes to the GPU host. The order matters: the rings' ends
 * are read first, so every write that came before a launch is found by the scan
 * that follows, and arrives before that launch's doorbell.
 */
#include "forwarder/core/rm/object.h"

/* How long a launch may wait for a writer to reach the end of its window. */
#define WINDOW_PATIENCE TNR_MS

static void close_restless(struct tnr_session *session)
{
	const struct tnr_watch_array *restless = &session->dirty.restless;

	for (size_t i = 0; i < restless->count; i++)
		tnr_dirty_close(session, restless->items[i]);
}

static void close_all(struct tnr_session *session)
{
	struct tnr_watch *watch;

	for (int lane = 0; lane < TNR_LANE_PINNED; lane++)
		TAILQ_FOREACH(watch, &session->dirty.lanes[lane], entry)
			tnr_dirty_close(session, watch);
}

static bool try_snapshot(struct tnr_session *session)
{
	tnr_dirty_protect_closing(session);
	return tnr_watch_set_snapshot(&session->dirty);
}

/*
 * A thread that writes a long run pauses by itself, at its window's end. To stop
 * it sooner would send it back to the smallest window, at every launch.
 */
static bool will_pause_soon(const struct tnr_session *session)
{
	const struct tnr_watch_array *restless = &session->dirty.restless;
	uint64_t now = tnr_now();

	for (size_t i = 0; i < restless->count; i++) {
		const struct tnr_region *region = restless->items[i]->region;

		if (now > region->granted_at + WINDOW_PATIENCE)
			return false;
	}
	return true;
}

/* Writers that give no pause for a consistent snapshot are made to pause. */
static void take_snapshot(struct tnr_session *session)
{
	if (try_snapshot(session))
		return;
	while (will_pause_soon(session)) {
		session->writer_runs = true;
		if (try_snapshot(session))
			return;
	}
	close_restless(session);
	if (try_snapshot(session))
		return;
	close_all(session);
	try_snapshot(session);
}

static void send_batch(struct tnr_session *session)
{
	struct tnr_watch_array *moved = &session->dirty.moved;
	struct tnr_wire_commit commit = { 0 };
	const bool pause = tnr_pause_is_needed(session);

	if (pause)
		tnr_pause_channels(session, true);
	session->batches++;
	tnr_watch_array_sort(moved);
	for (size_t first = 0, end; first < moved->count; first = end) {
		const struct tnr_region *region = moved->items[first]->region;

		end = tnr_watch_run_end(moved, first, TNR_MAX_FRAME_PAGES);
		tnr_watch_set_send(&session->dirty, &session->link,
				   moved->items + first, end - first,
				   region->id, 0);
		for (size_t i = first; i < end; i++)
			tnr_unacked_add(session, moved->items[i]);
	}
	tnr_link_send(&session->link, TNR_FRAME_COMMIT, &commit,
		      sizeof(commit));
	if (pause)
		tnr_pause_channels(session, false);

	tnr_dirty_renew_moved(session);
	tnr_watch_set_clear(&session->dirty);
	session->stats.batches_out++;
	session->active = true;
}

bool tnr_send_begin(struct tnr_session *session)
{
	uint64_t start = tnr_now();
	bool launched = tnr_channel_send_commands(session);

	take_snapshot(session);
	tnr_pace_scanned(&session->pace, start);
	return launched || session->dirty.moved.count || session->closing.count;
}

void tnr_send_end(struct tnr_session *session)
{
	struct tnr_watch_array *closing = &session->closing;

	tnr_watch_set_complete(&session->dirty);
	if (session->dirty.moved.count)
		send_batch(session);
	while (closing->count)
		tnr_dirty_remove(session, closing->items[closing->count - 1]);
	tnr_channel_submit(session);
}

void tnr_send_changes(struct tnr_session *session)
{
	tnr_send_begin(session);
	tnr_send_end(session);
}

void tnr_send_flagless(struct tnr_session *session)
{
	send_batch(session);
}

/* Its fault then releases launches and window, while it fills the next. */
static bool awaits_writer(struct tnr_session *session)
{
	if (!session->writer_runs || !session->window_at)
		return false;
	session->writer_runs = session->now <
			       session->window_at + WINDOW_PATIENCE;
	return session->writer_runs;
}

static void send_if_due(struct tnr_session *session)
{
	struct tnr_watch_set *dirty = &session->dirty;
	bool launched = tnr_channel_poll(session);

	if (!launched && !session->closing.count &&
	    !tnr_watch_set_poll(dirty) &&
	    (session->now < session->pace.slow_poll_at ||
	     tnr_watch_set_is_all_quick(dirty)))
		return;

	/* Flagless pages wait for whatever announces them. */
	if (tnr_send_begin(session))
		tnr_send_end(session);
	if (launched)
		tnr_dirty_charge(session);
}

void tnr_send_poll(struct tnr_session *session)
{
	if (tnr_link_congested(&session->link) || awaits_writer(session))
		return;
	tnr_staging_follow_uploads(session);
	tnr_dirty_expire(session);
	send_if_due(session);
}
