// SPDX-License-Identifier: MIT
#include "forwarder/preload/memory/flight.h"

/* The kernel's default limit on asynchronous requests, for the whole machine. */
#define CAPACITY 65536

enum state {
	FREE,
	FILLING,
	FLYING,
	/* It, or another with its key, has ended. */
	COUNTED,
};

struct tnr_flight {
	_Atomic enum state state;
	_Atomic enum tnr_flight_kind kind;
	_Atomic uint64_t key, start, end;
};

atomic_uint tnr_flight_contexts;

static struct tnr_flight flights[CAPACITY];
/* No later slot has ever been used. */
static atomic_uint used;
static atomic_uint counts[TNR_FLIGHT_PINNING + 1];
/* The kinds of those that found no slot. They may be anywhere, for good. */
static atomic_uint untracked;

#define for_each_flight(flight) \
	for (flight = flights; flight < flights + used; flight++)

static bool advance(struct tnr_flight *flight, enum state from, enum state to)
{
	return flight->state == from &&
	       atomic_compare_exchange_strong(&flight->state, &from, to);
}

struct tnr_flight *tnr_flight_begin(enum tnr_flight_kind kind, uint64_t key,
				    uint64_t start, uint64_t end)
{
	for (unsigned int i = 0; i < CAPACITY; i++) {
		struct tnr_flight *flight = &flights[i];
		unsigned int seen = used;

		if (!advance(flight, FREE, FILLING))
			continue;
		while (seen <= i &&
		       !atomic_compare_exchange_weak(&used, &seen, i + 1))
			;
		/* The store to the state publishes these. */
		atomic_store_explicit(&flight->kind, kind,
				      memory_order_relaxed);
		atomic_store_explicit(&flight->key, key, memory_order_relaxed);
		atomic_store_explicit(&flight->start, start,
				      memory_order_relaxed);
		atomic_store_explicit(&flight->end, end, memory_order_relaxed);
		counts[kind]++;
		flight->state = FLYING;
		return flight;
	}
	untracked |= kind;
	return NULL;
}

static void end_from(struct tnr_flight *flight, enum state state)
{
	enum tnr_flight_kind kind = flight->kind;

	if (advance(flight, state, FREE))
		counts[kind]--;
}

void tnr_flight_end(struct tnr_flight *flight)
{
	if (flight)
		end_from(flight, FLYING);
}

void tnr_flight_end_by_key(uint64_t key)
{
	struct tnr_flight *flight;

	for_each_flight(flight)
		if (flight->state == FLYING && flight->key == key &&
		    advance(flight, FLYING, COUNTED))
			break;
	for_each_flight(flight)
		if (flight->state == FLYING && flight->key == key)
			return;
	for_each_flight(flight)
		if (flight->state == COUNTED && flight->key == key)
			end_from(flight, COUNTED);
}

bool tnr_flight_any(enum tnr_flight_kind kind)
{
	return counts[kind];
}

bool tnr_flight_overlaps(uint64_t start, uint64_t end, unsigned int kinds)
{
	const struct tnr_flight *flight;

	if (untracked & kinds)
		return true;
	if (kinds == TNR_FLIGHT_PINNING && !counts[kinds])
		return false;
	for_each_flight(flight)
		if (flight->state >= FLYING && flight->kind & kinds &&
		    flight->start < end && flight->end > start)
			return true;
	return false;
}

void tnr_flight_forget_all(void)
{
	struct tnr_flight *flight;

	for_each_flight(flight)
		flight->state = FREE;
	counts[TNR_FLIGHT_PLAIN] = counts[TNR_FLIGHT_PINNING] = 0;
	used = untracked = 0;
}
