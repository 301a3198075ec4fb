// SPDX-License-Identifier: MIT
#include "cli/pool/bids.h"
#include "cli/system.h"
#include "lib/abi/abi.h"
#include "lib/base/text.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#define NOTHING TNR_FLEET_VERBS

/* How long a host's turn waits for the answers of those before it. */
#define TURN_TIME TNR_SECOND
/* Between questions: for GPUs that may go back, for the rest, and after a refusal. */
#define QUICK_PERIOD (250 * TNR_MS)
#define USUAL_PERIOD (2 * TNR_SECOND)
#define SLOW_PERIOD (5 * TNR_SECOND)

/* A bid's thread's own. */
struct line {
	struct tnr_bid *bid;
	struct tnr_server server;
	bool connected;
	unsigned int failures;
	/* It has not heard whether the last holder has left a lease there. */
	bool recovering;
};

void tnr_bids_wake(struct tnr_bids *all)
{
	for (size_t i = 0; i < all->count; i++)
		eventfd_write(all->bids[i].wake, 1);
	pthread_cond_broadcast(&all->answered);
}

void tnr_bids_begin_round(struct tnr_bids *all)
{
	for (size_t i = 0; i < all->count; i++)
		all->bids[i].status = TNR_BID_UNASKED;
	all->round_at = tnr_now();
	tnr_bids_wake(all);
}

size_t tnr_bids_count(const struct tnr_bids *all, enum tnr_bid_status status)
{
	size_t count = 0;

	for (size_t i = 0; i < all->count; i++)
		count += all->bids[i].status == status;
	return count;
}

static enum tnr_fleet_verb decide(const struct line *line)
{
	const struct tnr_bid *bid = line->bid;
	const struct tnr_bids *all = bid->all;

	if (all->leaving)
		return bid->has_lease ? TNR_FLEET_LEAVE : NOTHING;
	if (bid == all->granted)
		return all->may_return ? TNR_FLEET_RETURN : TNR_FLEET_WATCH;
	if (all->wanted && !all->granted)
		return TNR_FLEET_WANT;
	if (bid == all->home || line->recovering ||
	    (!all->home && !all->granted && (all->watched || all->steady)))
		return TNR_FLEET_RETURN;
	return bid->has_lease ? TNR_FLEET_LEAVE : NOTHING;
}

static void await_turn(const struct tnr_bid *bid)
{
	struct tnr_bids *all = bid->all;
	const uint64_t end = all->round_at + TURN_TIME;
	const struct timespec limit = { end / TNR_SECOND, end % TNR_SECOND };

	for (const struct tnr_bid *earlier = all->bids; earlier < bid;
	     earlier++)
		while (earlier->status == TNR_BID_UNASKED && !all->granted &&
		       !all->leaving)
			if (pthread_cond_clockwait(&all->answered, &all->lock,
						   CLOCK_MONOTONIC, &limit))
				return;
}

static void set_status(struct tnr_bid *bid, enum tnr_bid_status status,
		       const char *why)
{
	bid->status = status;
	tnr_copy_text(bid->why, why);
	pthread_cond_broadcast(&bid->all->answered);
	eventfd_write(bid->all->changed, 1);
}

static void lose_grant(struct tnr_bids *all)
{
	all->granted = NULL;
	tnr_bids_begin_round(all);
}

static void lose_home(struct tnr_bid *bid)
{
	struct tnr_bids *all = bid->all;

	bid->usable = false;
	if (all->home != bid || all->granted == bid)
		return;
	all->home = all->granted;
	if (!all->granted)
		tnr_bids_begin_round(all);
}

/* Returns how long to pause. */
static uint64_t note_failure(struct line *line)
{
	struct tnr_bid *bid = line->bid;
	struct tnr_bids *all = bid->all;
	const uint64_t patience =
		(all->answer.hold_seconds + TNR_SERVER_PATIENCE_SECONDS) *
		TNR_SECOND;

	if (bid == all->granted) {
		all->returning = false;
		if (tnr_now() > all->heard_at + patience)
			lose_grant(all);
	}
	lose_home(bid);
	line->recovering = false;
	/* A connection that breaks says nothing about the host. The next will. */
	if (!line->connected || line->failures >= 8)
		set_status(bid,
			   strstr(line->server.why, "max-host-connections") ?
				   TNR_BID_CROWDED :
				   TNR_BID_PASSED,
			   line->server.why);
	return tnr_dial_pause(line->failures++);
}

static bool has_release(struct line *line)
{
	const char *version = line->server.machine.driver_version;
	struct tnr_bid *bid = line->bid;
	struct tnr_bids *all = bid->all;
	tnr_scoped char *why = NULL;

	if (!tnr_abi_find(version))
		why = tnr_format(
			"its driver is %s, and this client knows branches %s",
			version, tnr_abi_branches());
	else if (*all->release && strcmp(all->release, version))
		why = tnr_format("its driver is %s, and not %s", version,
				 all->release);
	else
		return true;
	if (bid == all->granted)
		lose_grant(all);
	lose_home(bid);
	set_status(bid, TNR_BID_PASSED, why);
	return false;
}

static bool write_keys(struct tnr_bid *bid,
		       const struct tnr_fleet_answer *answer)
{
	const struct tnr_key *keys[] = { (const void *)answer->key,
					 (const void *)answer->watch_key };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (tnr_key_equal(keys[i], &bid->written[i]))
			continue;
		if (!tnr_replace_key_file(bid->key_files[i], keys[i]))
			return false;
		bid->written[i] = *keys[i];
	}
	return true;
}

static void take_grant(struct tnr_bid *bid,
		       const struct tnr_fleet_answer *answer)
{
	struct tnr_bids *all = bid->all;

	all->answer = *answer;
	all->heard_at = tnr_now();
	if (all->granted)
		return;
	all->granted = bid;
	if (!all->steady)
		all->home = bid;
	if (all->keeps_model || answer->idle_seconds) {
		tnr_copy_text(all->request.type, answer->model);
		all->request.flags |= TNR_FLEET_EXACT_TYPE;
	}
	tnr_bids_wake(all);
}

/* Returns how long to pause. */
static uint64_t note_answer(struct line *line, enum tnr_fleet_verb verb,
			    const struct tnr_fleet_answer *answer)
{
	struct tnr_bid *bid = line->bid;
	struct tnr_bids *all = bid->all;

	line->failures = 0;
	line->recovering = false;
	if (bid == all->granted) {
		all->returning = false;
		if (answer->state != TNR_FLEET_GRANTED)
			lose_grant(all);
	}
	if (verb == TNR_FLEET_LEAVE) {
		bid->has_lease = bid->usable = false;
		eventfd_write(all->changed, 1);
		return 0;
	}
	if (answer->state >= TNR_FLEET_ENDING) {
		if (verb != TNR_FLEET_WANT)
			lose_home(bid);
		set_status(bid,
			   answer->state == TNR_FLEET_ENDING ? TNR_BID_CROWDED :
							       TNR_BID_PASSED,
			   answer->why);
		return answer->state == TNR_FLEET_ENDING ? QUICK_PERIOD :
							   SLOW_PERIOD;
	}
	/* Another host may have set it meanwhile. */
	if (!has_release(line))
		return 0;
	tnr_copy_text(all->release, line->server.machine.driver_version);
	if (answer->state == TNR_FLEET_GRANTED &&
	    (!all->granted || all->granted == bid))
		take_grant(bid, answer);
	if (!all->home) {
		all->home = bid;
		tnr_bids_wake(all);
	}
	bid->usable = (bid == all->home || bid == all->granted) &&
		      write_keys(bid, answer);
	/* The round is for an answer to WANT, once GPUs are wanted. */
	if (bid == all->granted && !bid->usable)
		set_status(bid, TNR_BID_PASSED, "its keys cannot be written");
	else if (verb == TNR_FLEET_WANT || !all->wanted || all->granted)
		set_status(bid, TNR_BID_ACCEPTED, answer->why);
	return bid == all->granted && (all->polls || all->answer.idle_seconds) ?
		       QUICK_PERIOD :
		       USUAL_PERIOD;
}

static uint64_t ask(struct line *line, enum tnr_fleet_verb verb)
{
	struct tnr_bid *bid = line->bid;
	struct tnr_bids *all = bid->all;
	struct tnr_fleet_request request = all->request;
	struct tnr_fleet_answer answer;
	bool answered;
	uint64_t pause;

	request.verb = verb;
	tnr_copy_text(request.name, bid->name);
	bid->has_lease = true;
	if (bid == all->granted)
		all->returning = verb == TNR_FLEET_RETURN;
	pthread_mutex_unlock(&all->lock);
	answered = tnr_fleet_ask(&line->server, &request, &answer);
	pthread_mutex_lock(&all->lock);
	if (answered)
		return note_answer(line, verb, &answer);
	pause = note_failure(line);
	tnr_server_close(&line->server);
	line->connected = false;
	return pause;
}

/* Under the lock, which it drops for the network. Returns how long to pause. */
static uint64_t step(struct line *line)
{
	struct tnr_bid *bid = line->bid;
	struct tnr_bids *all = bid->all;
	enum tnr_fleet_verb verb = decide(line);
	int error;

	if (verb != NOTHING && !line->connected) {
		pthread_mutex_unlock(&all->lock);
		error = tnr_server_dial(&line->server, bid->address,
					all->key_file);
		pthread_mutex_lock(&all->lock);
		line->connected = !error;
		/* It has ended with the key. */
		if (error == -EACCES && all->leaving)
			bid->has_lease = false;
		if (error)
			return note_failure(line);
	}
	if (verb != NOTHING && bid->status == TNR_BID_UNASKED)
		await_turn(bid);
	verb = decide(line);
	if (verb == NOTHING)
		return TNR_FOREVER;
	if (verb == TNR_FLEET_LEAVE || has_release(line))
		return ask(line, verb);
	line->recovering = false;
	return bid->has_lease ? ask(line, TNR_FLEET_LEAVE) : SLOW_PERIOD;
}

static void rest(struct line *line, uint64_t pause, bool stays)
{
	struct pollfd wake = { line->bid->wake, .events = POLLIN };
	eventfd_t count;

	if (line->connected && !stays) {
		tnr_server_close(&line->server);
		line->connected = false;
	}
	if (line->connected)
		tnr_fleet_await_news(&line->server, wake.fd, pause);
	else
		poll(&wake, 1,
		     pause == TNR_FOREVER ? -1 : (int)(pause / TNR_MS));
	eventfd_read(wake.fd, &count);
}

static void *run(void *argument)
{
	struct tnr_bid *bid = argument;
	struct line *line = tnr_zalloc(sizeof(*line));

	line->bid = bid;
	line->recovering = bid->all->steady;
	for (;;) {
		uint64_t pause;
		bool stays;

		pthread_mutex_lock(&bid->all->lock);
		pause = step(line);
		/* A host that refuses us has a limit on connections too. */
		stays = bid->has_lease &&
			(bid->usable || bid->status != TNR_BID_PASSED);
		pthread_mutex_unlock(&bid->all->lock);
		rest(line, pause, stays);
	}
	return NULL;
}

bool tnr_bids_start(struct tnr_bids *all)
{
	pthread_t thread;

	pthread_mutex_init(&all->lock, NULL);
	pthread_cond_init(&all->answered, NULL);
	all->round_at = tnr_now();
	all->changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (size_t i = 0; i < all->count; i++) {
		all->bids[i].all = all;
		all->bids[i].wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		if (all->changed < 0 || all->bids[i].wake < 0)
			return tnr_cannot("make", "an eventfd");
	}
	for (size_t i = 0; i < all->count; i++)
		if ((errno = pthread_create(&thread, NULL, run, &all->bids[i])))
			return tnr_cannot("start", "a thread");
	return true;
}
