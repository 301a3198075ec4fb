// SPDX-License-Identifier: MIT
/*
 * A member posts that it holds its turn, and then looks at the others. Every access
 * is sequentially consistent, so of two that collide at least one sees the other.
 */
#include "gpud/worker/board.h"
#include "gpud/broker.h"
#include "lib/base/process.h"
#include "lib/pages/page.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

struct seat {
	/* Its member holds this for life, so the kernel marks a death here. */
	pthread_mutex_t taken;
	/* 0 while that party wants nothing. */
	_Atomic uint64_t since[TNR_PARTIES];
	atomic_bool holds[TNR_PARTIES];
};

struct table {
	/* A bit for each seat that has ever been taken. */
	_Atomic uint64_t used[TNR_MAX_WORKERS / 64];
	atomic_bool torn;
	struct seat seats[TNR_MAX_WORKERS];
};

struct tnr_board {
	struct table *table;
	struct seat *ours;
};

int tnr_board_create(void)
{
	return tnr_create_shared_file("board", sizeof(struct table));
}

static void lay(struct table *table)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	for (size_t i = 0; i < ARRAY_SIZE(table->seats); i++)
		pthread_mutex_init(&table->seats[i].taken, &attributes);
}

static bool take_seat(struct table *table, struct seat *seat)
{
	const int error = pthread_mutex_trylock(&seat->taken);

	if (error != EOWNERDEAD)
		return !error;
	/* First, so that whoever finds the way clear also finds this. */
	if (seat->holds[TNR_PARTY_CPU])
		table->torn = true;
	for (int party = 0; party < TNR_PARTIES; party++) {
		seat->since[party] = 0;
		seat->holds[party] = false;
	}
	return !pthread_mutex_consistent(&seat->taken);
}

struct tnr_board *tnr_board_join(int file, bool first)
{
	struct table *table = MAP_FAILED;
	struct tnr_board *board;

	if (lseek(file, 0, SEEK_END) == sizeof(*table))
		table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE,
			     MAP_SHARED, file, 0);
	if (table == MAP_FAILED)
		return NULL;
	if (first)
		lay(table);
	for (size_t i = 0; i < ARRAY_SIZE(table->seats); i++) {
		if (!take_seat(table, &table->seats[i]))
			continue;
		table->used[i / 64] |= 1ULL << i % 64;
		board = tnr_zalloc(sizeof(*board));
		*board = (struct tnr_board){ table, &table->seats[i] };
		return board;
	}
	munmap(table, sizeof(*table));
	return NULL;
}

void tnr_board_post(struct tnr_board *board, enum tnr_party party,
		    uint64_t since, bool holds)
{
	board->ours->since[party] = since;
	board->ours->holds[party] = holds;
}

static bool is_ahead(const struct seat *seat, enum tnr_party party,
		     uint64_t time)
{
	const uint64_t since = seat->since[party];

	return seat->holds[party] || (since && since < time);
}

static bool seat_blocks(struct table *table, struct seat *seat,
			enum tnr_party party, uint64_t time)
{
	if (!is_ahead(seat, TNR_PARTY_CPU, time) &&
	    (party == TNR_PARTY_GPU || !is_ahead(seat, TNR_PARTY_GPU, time)))
		return false;
	if (!take_seat(table, seat))
		return true;
	pthread_mutex_unlock(&seat->taken);
	return false;
}

bool tnr_board_blocks(struct tnr_board *board, enum tnr_party party,
		      uint64_t time)
{
	struct table *table = board->table;

	for (size_t word = 0; word < ARRAY_SIZE(table->used); word++) {
		const uint64_t used = table->used[word];

		tnr_for_each_bit(bit, used) {
			struct seat *seat = &table->seats[64 * word + bit];

			if (seat != board->ours &&
			    seat_blocks(table, seat, party, time))
				return true;
		}
	}
	return false;
}

bool tnr_board_is_torn(const struct tnr_board *board)
{
	return board->table->torn;
}
