// SPDX-License-Identifier: MIT
#include "lib/base/thread.h"
#include "lib/io/pace.h"
#include "lib/link/carrier.h"
#include "lib/link/tls.h"
#include "uapi/tnr_wire.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#define GREETING_TIME (5 * TNR_SECOND)
/* A peer that ends closes all its connections, and says why on the first. */
#define FAILURE_DELAY_MS 200
#define NOTHING UINT64_MAX

struct outgoing {
	STAILQ_ENTRY(outgoing) entry;
	uint64_t position;
	struct tnr_reader frames;
};

struct incoming {
	struct tnr_wire_parcel head;
	struct tnr_buffer frames;
};

struct flow {
	struct tnr_flows *flows;
	struct tnr_thread thread;
	tnr_flow_dialler *dial;
	void *context;
	struct tnr_carrier carrier;
	/* It has heard from the other end; its thread has ended without that. */
	atomic_bool open, failed;

	/* It sets this and then looks for work; others make work and then look. */
	atomic_bool asleep;
	int wake;

	/* The parcel that it sends, and the rest of its two parts. */
	struct tnr_wire_parcel sent;
	struct tnr_reader head, body;
	/* That one's position, or NOTHING. Under the lock. */
	uint64_t needed;

	/* Those from @freed up to @filled are the loop's, and the next is ours. */
	struct incoming slots[TNR_FLOW_SLOTS];
	atomic_uint filled, freed;
	size_t head_received;
};

struct tnr_flows {
	struct tnr_loop *loop;
	struct tnr_traffic *traffic;
	struct flow *all[TNR_MAX_FLOWS];
	/* The one whose parcel was taken last, until that is freed. */
	struct flow *lender;
	atomic_bool open, ending;
	atomic_int error;

	pthread_mutex_t lock;
	STAILQ_HEAD(, outgoing) queue;
	/* Parcels in @queue; their bytes, and those of the ones being sent. */
	atomic_size_t queued, backlog;

	/* An eventfd; and whether it has been written since the loop last woke. */
	int wake;
	atomic_bool signalled;
	struct tnr_op wake_poll;
};

#define for_each_flow(flow, flows)                 \
	for (size_t i = 0; i < TNR_MAX_FLOWS; i++) \
		for (struct flow *flow = (flows)->all[i]; flow; flow = NULL)

/* ---- On a flow's thread ---- */

static void wake_loop(struct tnr_flows *flows)
{
	if (!atomic_exchange(&flows->signalled, true))
		eventfd_write(flows->wake, 1);
}

static void begin_parcel(struct flow *flow, uint32_t type, uint64_t position,
			 struct tnr_reader frames)
{
	flow->sent = (struct tnr_wire_parcel){
		{ sizeof(position) + frames.left, type }, position
	};
	flow->head =
		(struct tnr_reader){ (void *)&flow->sent, sizeof(flow->sent) };
	flow->body = frames;
}

static void next_parcel(struct flow *flow)
{
	struct tnr_flows *flows = flow->flows;
	const bool was_sending = flow->needed != NOTHING;
	struct outgoing *next;

	if (!was_sending && !(flow->open && flows->queued))
		return;
	pthread_mutex_lock(&flows->lock);
	next = STAILQ_FIRST(&flows->queue);
	if (next) {
		STAILQ_REMOVE_HEAD(&flows->queue, entry);
		flows->queued--;
	}
	flow->needed = next ? next->position : NOTHING;
	pthread_mutex_unlock(&flows->lock);

	if (was_sending) {
		flows->backlog -= flow->sent.frame.size - sizeof(uint64_t);
		wake_loop(flows);
	}
	if (next)
		begin_parcel(flow, TNR_FRAME_PARCEL, next->position,
			     next->frames);
	free(next);
}

static bool send_step(struct flow *flow)
{
	struct tnr_carrier *carrier = &flow->carrier;

	if (!flow->head.left && !flow->body.left && !carrier->flying.left)
		next_parcel(flow);
	if (flow->head.left)
		return tnr_carrier_write(carrier, &flow->head, flow->body.left);
	return tnr_carrier_write(carrier, &flow->body, false);
}

static bool has_free_slot(const struct flow *flow)
{
	return flow->filled - flow->freed < TNR_FLOW_SLOTS;
}

static void open_flow(struct flow *flow)
{
	flow->open = flow->flows->open = true;
	wake_loop(flow->flows);
}

static void take_head(struct flow *flow, const struct tnr_wire_parcel *head)
{
	const uint32_t size = head->frame.size;

	if (!flow->open && head->frame.type == TNR_FRAME_JOINED &&
	    size == sizeof(head->position)) {
		flow->head_received = 0;
		open_flow(flow);
	} else if (!flow->open || head->frame.type != TNR_FRAME_PARCEL ||
		   size <= sizeof(head->position) ||
		   size > TNR_MAX_PARCEL_SIZE) {
		flow->carrier.error = -EPROTO;
	}
}

static bool receive_step(struct flow *flow)
{
	struct incoming *slot = &flow->slots[flow->filled % TNR_FLOW_SLOTS];
	struct tnr_buffer *frames = &slot->frames;
	size_t wanted = sizeof(slot->head) - flow->head_received, size;

	if (!has_free_slot(flow))
		return false;
	if (wanted) {
		size = tnr_carrier_read(
			&flow->carrier,
			(uint8_t *)&slot->head + flow->head_received, wanted);
		flow->head_received += size;
		frames->size = 0;
		if (size == wanted)
			take_head(flow, &slot->head);
		return size;
	}

	wanted = slot->head.frame.size - sizeof(uint64_t) - frames->size;
	size = tnr_carrier_read(&flow->carrier,
				tnr_buffer_reserve(frames, wanted), wanted);
	frames->size += size;
	if (size == wanted) {
		flow->head_received = 0;
		flow->filled++;
		wake_loop(flow->flows);
	}
	return size;
}

static void sleep_for(struct flow *flow, short events, int milliseconds)
{
	struct pollfd fds[] = { { flow->wake, POLLIN, 0 },
				{ events ? flow->carrier.fd : -1, events, 0 } };
	eventfd_t count;

	poll(fds, ARRAY_SIZE(fds), milliseconds);
	eventfd_read(flow->wake, &count);
}

static bool take_turn(struct flow *flow)
{
	/* The handshake's answer is for the send that follows. */
	const bool received = receive_step(flow);

	return send_step(flow) || received;
}

static void rest(struct flow *flow)
{
	const struct tnr_carrier *carrier = &flow->carrier;

	flow->asleep = true;
	if (!take_turn(flow) && !carrier->error)
		sleep_for(flow,
			  (carrier->awaits_room ? POLLOUT : 0) |
				  (carrier->awaits_bytes ? POLLIN : 0),
			  flow->open ? -1 : (int)(GREETING_TIME / TNR_MS));
	flow->asleep = false;
}

static void carry(struct flow *flow)
{
	const uint64_t deadline = tnr_now() + GREETING_TIME;
	uint64_t busy_at = 0;

	tnr_tls_prepare_thread();
	begin_parcel(flow, TNR_FRAME_JOINED, 0, (struct tnr_reader){ 0 });
	while (!flow->flows->ending && !flow->carrier.error) {
		if (take_turn(flow))
			busy_at = tnr_now();
		else if (tnr_now() < busy_at + TNR_FLOW_LINGER_TIME)
			tnr_pace_yield();
		else
			rest(flow);
		if (!flow->open && tnr_now() > deadline)
			flow->carrier.error = -ETIMEDOUT;
	}
}

static void run_flow(void *argument)
{
	struct flow *flow = argument;
	struct tnr_flows *flows = flow->flows;

	if (flow->dial) {
		flow->carrier.fd =
			flow->dial(flow->context, &flow->carrier.tls);
		/* The dialler has had gpud's JOINED. */
		if (flow->carrier.fd >= 0)
			open_flow(flow);
	}
	if (flow->carrier.fd >= 0) {
		carry(flow);
		shutdown(flow->carrier.fd, SHUT_WR);
	}
	if (!flow->open) {
		flow->failed = true;
		return;
	}
	if (!flows->ending)
		sleep_for(flow, 0, FAILURE_DELAY_MS);
	flows->error = flow->carrier.error;
	wake_loop(flows);
}

/* ---- On the loop's thread ---- */

static void rouse(struct flow *flow)
{
	if (atomic_exchange(&flow->asleep, false))
		eventfd_write(flow->wake, 1);
}

static void free_flow(struct flow *flow)
{
	tnr_carrier_close(&flow->carrier);
	for (size_t i = 0; i < TNR_FLOW_SLOTS; i++)
		tnr_buffer_free(&flow->slots[i].frames);
	if (flow->wake >= 0)
		close(flow->wake);
	free(flow);
}

static void end_flow(struct flow *flow)
{
	pthread_join(flow->thread.id, NULL);
	free_flow(flow);
}

/* Returns NULL if there is none. */
static struct flow **find_place(struct tnr_flows *flows)
{
	for (struct flow **place = flows->all;
	     place < flows->all + TNR_MAX_FLOWS; place++) {
		if (*place && (*place)->failed) {
			end_flow(*place);
			*place = NULL;
		}
		if (!*place)
			return place;
	}
	return NULL;
}

static void start_flow(struct tnr_flows *flows, struct flow *flow)
{
	struct flow **place = find_place(flows);

	flow->flows = flows;
	flow->carrier.traffic = flows->traffic;
	flow->needed = NOTHING;
	flow->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (place && flow->wake >= 0 &&
	    tnr_thread_start(&flow->thread, run_flow, flow))
		*place = flow;
	else
		free_flow(flow);
}

void tnr_flows_dial(struct tnr_flows *flows, tnr_flow_dialler *dial,
		    void *context)
{
	struct flow *flow = tnr_zalloc(sizeof(*flow));

	flow->dial = dial;
	flow->context = context;
	flow->carrier.fd = -1;
	start_flow(flows, flow);
}

void tnr_flows_accept(struct tnr_flows *flows, int fd, struct tnr_tls *tls)
{
	const struct tnr_frame start = { .type = TNR_FRAME_START_TLS };
	struct flow *flow = tnr_zalloc(sizeof(*flow));

	flow->carrier = (struct tnr_carrier){ .fd = fd, .tls = tls };
	if (tls)
		tnr_buffer_put(tnr_tls_output(tls), &start, sizeof(start));
	start_flow(flows, flow);
}

static void woken(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_flows *flows = container_of(op, struct tnr_flows, wake_poll);
	eventfd_t count;

	eventfd_read(flows->wake, &count);
	flows->signalled = false;
	tnr_loop_poll(flows->loop, op, flows->wake, POLLIN);
}

struct tnr_flows *tnr_flows_create(struct tnr_loop *loop,
				   struct tnr_traffic *traffic)
{
	int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct tnr_flows *flows;

	if (wake < 0)
		return NULL;
	flows = tnr_zalloc(sizeof(*flows));
	flows->loop = loop;
	flows->traffic = traffic;
	flows->wake = wake;
	pthread_mutex_init(&flows->lock, NULL);
	STAILQ_INIT(&flows->queue);
	flows->wake_poll.done = woken;
	tnr_loop_poll(loop, &flows->wake_poll, wake, POLLIN);
	return flows;
}

void tnr_flows_destroy(struct tnr_flows *flows)
{
	struct outgoing *parcel;

	flows->ending = true;
	for_each_flow(flow, flows) eventfd_write(flow->wake, 1);
	for_each_flow(flow, flows) end_flow(flow);
	while ((parcel = STAILQ_FIRST(&flows->queue))) {
		STAILQ_REMOVE_HEAD(&flows->queue, entry);
		free(parcel);
	}
	tnr_loop_cancel(flows->loop, &flows->wake_poll);
	close(flows->wake);
	free(flows);
}

bool tnr_flows_are_open(const struct tnr_flows *flows)
{
	return flows->open;
}

int tnr_flows_error(const struct tnr_flows *flows)
{
	return flows->error;
}

void tnr_flows_send(struct tnr_flows *flows, uint64_t position,
		    struct tnr_reader frames)
{
	struct outgoing *parcel = tnr_zalloc(sizeof(*parcel));
	size_t idle = 0;

	parcel->position = position;
	parcel->frames = frames;
	flows->backlog += frames.left;
	pthread_mutex_lock(&flows->lock);
	STAILQ_INSERT_TAIL(&flows->queue, parcel, entry);
	flows->queued++;
	/* One that is sending looks at the queue by itself afterwards. */
	for_each_flow(flow, flows)
	{
		if (!flow->open || flow->needed != NOTHING ||
		    idle == flows->queued)
			continue;
		rouse(flow);
		idle++;
	}
	pthread_mutex_unlock(&flows->lock);
}

size_t tnr_flows_backlog(const struct tnr_flows *flows)
{
	return flows->backlog;
}

uint64_t tnr_flows_needed(struct tnr_flows *flows)
{
	uint64_t needed = NOTHING;

	pthread_mutex_lock(&flows->lock);
	if (flows->queued)
		needed = STAILQ_FIRST(&flows->queue)->position;
	for_each_flow(flow, flows) needed = tnr_min(needed, flow->needed);
	pthread_mutex_unlock(&flows->lock);
	return needed;
}

/* A flow's parcels come in the order of their positions. */
static struct flow *find(const struct tnr_flows *flows, uint64_t position)
{
	for_each_flow(flow, flows)
	{
		const unsigned int next = flow->freed + (flow == flows->lender);

		if (next != flow->filled &&
		    flow->slots[next % TNR_FLOW_SLOTS].head.position ==
			    position)
			return flow;
	}
	return NULL;
}

bool tnr_flows_have(const struct tnr_flows *flows, uint64_t position)
{
	return find(flows, position);
}

struct tnr_reader tnr_flows_take(struct tnr_flows *flows, uint64_t position)
{
	struct flow *flow = flows->lender;
	const struct tnr_buffer *frames;

	flows->lender = NULL;
	if (flow) {
		const unsigned int freed = flow->freed++;

		if (flow->filled - freed >= TNR_FLOW_SLOTS)
			rouse(flow);
	}
	flow = flows->lender = find(flows, position);
	if (!flow)
		return (struct tnr_reader){ 0 };
	frames = &flow->slots[flow->freed % TNR_FLOW_SLOTS].frames;
	return (struct tnr_reader){ frames->data, frames->size };
}

void tnr_flows_keep(struct tnr_flows *flows, struct tnr_buffer *spare)
{
	struct flow *flow = flows->lender;

	tnr_buffer_refill(spare,
			  &flow->slots[flow->freed % TNR_FLOW_SLOTS].frames);
}
