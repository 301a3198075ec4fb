// SPDX-License-Identifier: MIT
#include "forwarder/core/ahead.h"
#include "forwarder/core/post.h"
#include "lib/abi/cost.h"
#include "lib/abi/effect.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* For a good many guesses to have run. */
#define AUDIT_WAIT_US 10000

struct expected {
	struct tnr_claim claim;
	enum tnr_effect effect;
};

struct tnr_ahead {
	struct tnr_connection *connection;
	const struct tnr_rm *rm;
	struct tnr_regions *regions;
	/* Every guess is undone, to show that this leaves no trace. */
	bool audit;
	struct tnr_script *script;
	struct tnr_followers followers;

	/* Those from @first up to @count have been sent, and not claimed. */
	struct expected queue[TNR_MAX_AHEAD];
	unsigned int first, count;
	/* The call that they follow, until it ends; the batches before it. */
	const struct tnr_claim *lead;
	uint32_t batches;
	/* The claim that waits for its answer, or NULL. */
	struct tnr_claim *waiting;
	uint64_t active_at;

	/* The files on which calls have succeeded. */
	struct tnr_map makers;
	struct tnr_posts posts;
};

struct tnr_ahead *tnr_ahead_create(struct tnr_connection *connection,
				   const struct tnr_rm *rm,
				   struct tnr_regions *regions)
{
	struct tnr_ahead *ahead = tnr_zalloc(sizeof(*ahead));

	ahead->connection = connection;
	ahead->rm = rm;
	ahead->regions = regions;
	ahead->audit = tnr_env_is("TNR_AUDIT", "calls");
	ahead->script = tnr_script_create();
	return ahead;
}

static void free_claim(struct tnr_claim *claim)
{
	tnr_buffer_free(&claim->call.flat);
	tnr_buffer_free(&claim->answer);
}

static void drop_until(struct tnr_ahead *ahead, unsigned int end)
{
	while (ahead->first < end)
		free_claim(&ahead->queue[ahead->first++].claim);
}

void tnr_ahead_destroy(struct tnr_ahead *ahead)
{
	drop_until(ahead, ahead->count);
	tnr_script_destroy(ahead->script);
	tnr_follow_free(&ahead->followers);
	tnr_post_free(&ahead->posts);
	tnr_map_free(&ahead->makers);
	free(ahead);
}

void tnr_ahead_retract(struct tnr_ahead *ahead)
{
	struct tnr_wire_id first = { 0 };

	if (ahead->first == ahead->count)
		return;
	first.id = ahead->queue[ahead->first].claim.tag;
	tnr_link_send(&ahead->connection->link, TNR_FRAME_RETRACT, &first,
		      sizeof(first));
	tnr_debug("%u calls were made ahead in vain",
		  ahead->count - ahead->first);
	ahead->connection->stats.retracted += ahead->count - ahead->first;
	drop_until(ahead, ahead->count);
}

/* libcuda closes the file of each mapping, in which nothing is made. */
void tnr_ahead_release(struct tnr_ahead *ahead, uint32_t file)
{
	bool matters = tnr_map_get(&ahead->makers, file);

	for (unsigned int i = ahead->first; i < ahead->count; i++)
		matters |= ahead->queue[i].claim.call.file == file;
	if (matters)
		tnr_ahead_retract(ahead);
	tnr_map_remove(&ahead->makers, file);
}

static bool is_same(const struct tnr_guess *a, const struct tnr_guess *b)
{
	return a->file == b->file && a->request == b->request &&
	       a->flat.size == b->flat.size &&
	       !memcmp(a->flat.data, b->flat.data, a->flat.size);
}

/* A query that nobody asks has changed nothing, and is passed over. */
static struct expected *find(struct tnr_ahead *ahead,
			     const struct tnr_guess *call)
{
	for (unsigned int i = ahead->first; i < ahead->count; i++) {
		if (is_same(&ahead->queue[i].claim.call, call)) {
			drop_until(ahead, i);
			return &ahead->queue[i];
		}
		if (ahead->queue[i].effect != TNR_EFFECT_NONE)
			break;
	}
	return NULL;
}

static bool meet(struct tnr_ahead *ahead, struct tnr_claim *claim,
		 const struct tnr_plan *plan)
{
	struct expected *met = ahead->lead || ahead->waiting ?
				       NULL :
				       find(ahead, &claim->call);

	if (met && ahead->audit) {
		usleep(AUDIT_WAIT_US);
		tnr_ahead_retract(ahead);
		return false;
	}
	/* What the driver wrote must come after what the CPU has written since. */
	if (met && tnr_plan_writes_memory(plan) &&
	    tnr_regions_batches(ahead->regions) != ahead->batches) {
		tnr_ahead_retract(ahead);
		return false;
	}
	if (!met) {
		if (ahead->first < ahead->count)
			tnr_script_note_mistake(ahead->script);
		tnr_ahead_retract(ahead);
		return false;
	}
	free_claim(claim);
	*claim = met->claim;
	ahead->first++;
	ahead->waiting = claim->answered ? NULL : claim;
	ahead->connection->stats.foreseen++;
	return true;
}

static bool post(struct tnr_ahead *ahead, struct tnr_claim *claim,
		 const struct tnr_exchange *exchange)
{
	if (!tnr_post_send(&ahead->posts, &ahead->connection->link,
			   tnr_rm_objects(ahead->rm), exchange))
		return false;
	tnr_buffer_put(&claim->answer, claim->call.flat.data,
		       claim->call.flat.size);
	return claim->answered = true;
}

static void note_touches(struct tnr_ahead *ahead)
{
	struct tnr_reader touches = tnr_regions_take_touches(
		ahead->regions, tnr_script_is_recording(ahead->script));
	const struct tnr_wire_pages *run;

	while ((run = tnr_reader_get(&touches, struct tnr_wire_pages)))
		tnr_script_note_touch(ahead->script,
				      &(struct tnr_touch){ run->region,
							   run->first,
							   run->count });
}

static struct tnr_hinted_call hinted(const struct tnr_claim *claim,
				     const struct tnr_exchange *exchange)
{
	return (struct tnr_hinted_call){ &exchange->plan, &claim->call,
					 exchange->wire.region };
}

bool tnr_ahead_claim(struct tnr_ahead *ahead, struct tnr_claim *claim,
		     const struct tnr_exchange *exchange, uint32_t node)
{
	const struct tnr_hinted_call call = hinted(claim, exchange);
	bool met;

	if (!ahead->connection->hints || ahead->connection->restoring)
		return false;
	claim->call = (struct tnr_guess){
		node, exchange->wire.file, exchange->wire.request, { 0 }
	};
	tnr_plan_flatten(&claim->call.flat, &exchange->plan);
	met = meet(ahead, claim, &exchange->plan) ||
	      post(ahead, claim, exchange);
	note_touches(ahead);
	tnr_script_note_call(ahead->script, &call, !met);
	ahead->active_at = ahead->connection->now;
	return met;
}

/* Returns false if gpud would not run it, or it would take too much memory. */
static bool expect(struct tnr_ahead *ahead, const struct tnr_guess *guess,
		   uint64_t *bytes)
{
	const struct tnr_reader flat = { guess->flat.data, guess->flat.size };
	enum tnr_effect effect = TNR_EFFECT_UNKNOWN;
	struct tnr_plan plan;

	if (tnr_plan_parse(&plan, ahead->connection->abi, guess->node,
			   guess->request, flat)) {
		const struct tnr_cost cost = tnr_plan_cost(&plan);

		effect = tnr_plan_effect(&plan);
		*bytes += cost.gpu_bytes + cost.pinned_bytes;
	}
	tnr_plan_free(&plan);
	if (effect == TNR_EFFECT_UNKNOWN || *bytes > TNR_AHEAD_BYTES)
		return false;
	ahead->queue[ahead->count++] = (struct expected){
		{ *guess, .tag = tnr_new_id(ahead->connection) }, effect
	};
	return true;
}

/* Fills the queue. Fetches of the region that the call maps go into @fetches. */
static void guess(struct tnr_ahead *ahead, const struct tnr_hinted_call *call,
		  struct tnr_buffer *fetches)
{
	struct tnr_guesses guesses = { 0 };
	const struct tnr_touch *touch;
	struct tnr_reader touches;
	uint64_t bytes = 0;
	unsigned int i = 0;

	if (!tnr_script_guess(ahead->script, &guesses))
		tnr_follow_guess(&ahead->followers, tnr_rm_objects(ahead->rm),
				 call, &guesses);
	ahead->first = ahead->count = 0;
	while (i < guesses.count && expect(ahead, &guesses.calls[i], &bytes))
		i++;
	while (i < guesses.count)
		tnr_buffer_free(&guesses.calls[i++].flat);

	touches = (struct tnr_reader){
		guesses.touches.data,
		tnr_min(guesses.touches.size, TNR_MAX_AHEAD * sizeof(*touch))
	};
	while ((touch = tnr_reader_get(&touches, struct tnr_touch)))
		tnr_regions_foresee(
			ahead->regions,
			&(struct tnr_wire_pages){ touch->region, touch->first,
						  touch->count, 0 },
			touch->region == call->region ? fetches : NULL);
	tnr_buffer_free(&guesses.touches);
}

static void send_guess(struct tnr_link *link, const struct tnr_claim *guess)
{
	const struct tnr_wire_ioctl head = { .tag = guess->tag,
					     .file = guess->call.file,
					     .request = guess->call.request };

	tnr_link_begin(link, TNR_FRAME_AHEAD, &head, sizeof(head));
	tnr_buffer_put(&link->out, guess->call.flat.data,
		       guess->call.flat.size);
	tnr_link_end(link);
}

void tnr_ahead_send(struct tnr_ahead *ahead, const struct tnr_claim *claim,
		    const struct tnr_exchange *exchange, unsigned int count,
		    bool alone)
{
	const struct tnr_hinted_call call = hinted(claim, exchange);
	struct tnr_link *link = &ahead->connection->link;
	struct tnr_buffer fetches = { 0 };

	tnr_ahead_retract(ahead);
	if (alone && claim->call.flat.size)
		guess(ahead, &call, &fetches);
	if (ahead->first < ahead->count) {
		ahead->lead = claim;
		ahead->batches = tnr_regions_batches(ahead->regions);
	}
	tnr_link_begin(link,
		       ahead->lead == claim ? TNR_FRAME_LEAD : TNR_FRAME_IOCTL,
		       &exchange->wire, sizeof(exchange->wire));
	tnr_plan_put(&link->out, &exchange->plan, count);
	tnr_buffer_put(&link->out, fetches.data, fetches.size);
	tnr_link_end(link);
	tnr_buffer_free(&fetches);
	for (unsigned int i = ahead->first; i < ahead->count; i++)
		send_guess(link, &ahead->queue[i].claim);
}

/* The application's pointers and descriptors stay, since gpud left ours alone. */
bool tnr_ahead_apply(struct tnr_ahead *ahead, const struct tnr_claim *claim,
		     struct tnr_plan *plan, unsigned int *changed)
{
	const uint8_t *sent = claim->call.flat.data,
		      *answer = claim->answer.data;
	const size_t status_at = tnr_plan_flat_at(plan, 0) + plan->status_at;

	/* There may be memory by now. What failed has left nothing to undo. */
	if (claim->error || (tnr_plan_effect(plan) != TNR_EFFECT_NONE &&
			     tnr_get32(answer, status_at)))
		return false;
	for (unsigned int i = 0; i < plan->count; i++) {
		const size_t start = tnr_plan_flat_at(plan, i);
		struct tnr_piece *piece = &plan->pieces[i];

		for (size_t at = 0; !piece->input_only && at < piece->size;
		     at++) {
			if (answer[start + at] == sent[start + at])
				continue;
			piece->data[at] = answer[start + at];
			*changed |= 1U << i;
		}
	}
	ahead->active_at = ahead->connection->now;
	return true;
}

void tnr_ahead_note_success(struct tnr_ahead *ahead,
			    const struct tnr_claim *claim,
			    const struct tnr_exchange *exchange)
{
	const struct tnr_hinted_call call = hinted(claim, exchange);
	struct tnr_object_place place;

	tnr_map_put(&ahead->makers, exchange->wire.file, ahead);
	tnr_post_note(&ahead->posts, exchange);
	if (tnr_object_place_of(&exchange->plan, &place) && place.root)
		tnr_script_note_client(ahead->script, place.client);
	if (claim->call.flat.size)
		tnr_follow_note(&ahead->followers, &call);
}

void tnr_ahead_end(struct tnr_ahead *ahead, struct tnr_claim *claim)
{
	if (ahead->lead == claim)
		ahead->lead = NULL;
	if (ahead->waiting == claim)
		ahead->waiting = NULL;
	ahead->active_at = ahead->connection->now;
	free_claim(claim);
}

static struct tnr_claim *find_tag(struct tnr_ahead *ahead, uint32_t tag)
{
	if (ahead->waiting && ahead->waiting->tag == tag)
		return ahead->waiting;
	for (unsigned int i = ahead->first; i < ahead->count; i++)
		if (ahead->queue[i].claim.tag == tag)
			return &ahead->queue[i].claim;
	return NULL;
}

int tnr_ahead_receive(struct tnr_ahead *ahead, uint32_t type,
		      struct tnr_reader *frame)
{
	const struct tnr_wire_reply *reply;
	struct tnr_claim *claim;

	if (type == TNR_FRAME_NOTES) {
		tnr_script_load(ahead->script, *frame);
		return 0;
	}
	reply = tnr_reader_get(frame, struct tnr_wire_reply);
	if (!reply)
		return -EPROTO;
	/* It may have crossed a RETRACT. */
	claim = find_tag(ahead, reply->tag);
	if (!claim)
		return 0;
	if (claim->answered ||
	    (!reply->error && frame->left != claim->call.flat.size))
		return -EPROTO;
	claim->answered = true;
	claim->error = reply->error;
	tnr_buffer_put(&claim->answer, frame->next, frame->left);
	if (claim == ahead->waiting)
		ahead->waiting = NULL;
	ahead->connection->active = true;
	return 0;
}

void tnr_ahead_save(struct tnr_ahead *ahead)
{
	struct tnr_link *link = &ahead->connection->link;

	if (!tnr_script_has_news(ahead->script) || link->fd < 0)
		return;
	note_touches(ahead);
	tnr_link_begin(link, TNR_FRAME_NOTES, NULL, 0);
	tnr_script_save(ahead->script, &link->out);
	tnr_link_end(link);
}

void tnr_ahead_poll(struct tnr_ahead *ahead)
{
	if (ahead->connection->now < ahead->active_at + TNR_AHEAD_TIME)
		return;
	tnr_ahead_retract(ahead);
	tnr_ahead_save(ahead);
}
