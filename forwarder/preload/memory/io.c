// SPDX-License-Identifier: MIT
/*
 * The kernel tells no process whether a page of shared memory is pinned. So this
 * goes by the ways in which a pin comes about, and where in doubt says yes.
 *
 *   read() of a direct file	gets a bounce buffer, and pins nothing of ours
 *   the same, bypassing libc	shows in its thread: see readers.c
 *   io_submit(), aio_read()	are flights, with their exact addresses
 *   io_submit(), bypassing libc	may be anywhere, while its context exists and
 *				a direct file is open
 *   an io_uring's buffers	are listed, with their exact addresses
 *   an io_uring's requests	may be anywhere, while a ring is not idle and
 *				a direct file is open
 *   process_vm_writev() to us	may be anywhere, for a while after its fault
 *   RDMA, and other lasting	may be anywhere, while VmPin is not 0
 */
#include "forwarder/preload/memory/io.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "forwarder/preload/memory/census.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/readers.h"
#include "lib/base/map.h"
#include "lib/base/tuning.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

static struct io {
	/* fdinfo does not show that a ring's first buffer is being pinned. */
	bool hides_registering;

	struct tnr_census *census;
	unsigned int serial;
	/* Pins whose addresses are unknown: lasting ones, and those of reads. */
	bool lasting, reading;
	/* Until then, a read may be left of a direct file that has been closed. */
	uint64_t direct_until;
	/* The thread last found in io_uring_register(), and until when it counts. */
	uint32_t registrar;
	uint64_t registering_until;
	/* Other processes' threads that have faulted here: until when each counts. */
	struct tnr_map strangers;
} io;

static bool kernel_is_before(long major, long minor)
{
	struct utsname system;
	char *dot;
	long found;

	uname(&system);
	found = strtol(system.release, &dot, 10);
	return found < major ||
	       (found == major && strtol(dot + 1, NULL, 10) < minor);
}

void tnr_io_init(void)
{
	io = (struct io){ .hides_registering = kernel_is_before(6, 15) };
	tnr_ring_init();
	tnr_readers_init();
	tnr_census_init();
}

static bool sleeps_in(uint32_t tid, long call)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/syscall", tid);
	return tnr_lines_number(path, "") == call;
}

static bool is_registering(uint32_t tid)
{
	if (!sleeps_in(tid, SYS_io_uring_register))
		return false;
	io.registrar = tid;
	io.registering_until = tnr_now() + TNR_PINNING_TIME;
	return true;
}

static void note_stranger(uint32_t tid)
{
	uint64_t *until = tnr_map_get(&io.strangers, tid);

	if (!until) {
		until = tnr_zalloc(sizeof(*until));
		tnr_map_put(&io.strangers, tid, until);
	}
	*until = tnr_now() + TNR_PINNING_TIME;
}

void tnr_io_note_fault(uint32_t tid)
{
	if (tnr_syscall(SYS_tgkill, getpid(), tid, 0))
		note_stranger(tid);
	else if (io.hides_registering && tnr_census_get()->ring_count)
		is_registering(tid);
}

static bool has_strangers(void)
{
	for (size_t i = io.strangers.count; i--;) {
		const uint32_t tid = io.strangers.entries[i].key;
		const uint64_t *until = io.strangers.entries[i].value;

		if (tnr_now() < *until)
			continue;
		if (sleeps_in(tid, SYS_process_vm_writev))
			note_stranger(tid);
		else
			free(tnr_map_remove(&io.strangers, tid));
	}
	return io.strangers.count;
}

static bool read_rings(void)
{
	bool all_open = true;

	for (size_t i = 0; i < io.census->ring_count; i++) {
		struct tnr_ring *ring = &io.census->rings[i];

		if (!tnr_ring_read(ring, io.census->task)) {
			ring->locked = true;
			all_open = false;
		}
	}
	return all_open;
}

/* VmPin counts whole huge pages, so beside a ring's buffers it says nothing. */
static bool has_lasting_pins(bool had)
{
	const struct tnr_census *census = io.census;
	bool listed = false;

	for (size_t i = 0; i < census->ring_count; i++) {
		if (census->rings[i].locked)
			return true;
		listed |= census->rings[i].buffers.size;
	}
	if (io.registrar && !is_registering(io.registrar) &&
	    tnr_now() > io.registering_until)
		io.registrar = 0;
	if (io.registrar || census->failed)
		return true;
	if (!census->verbs && (listed || (!had && io.serial == census->serial)))
		return false;
	return tnr_lines_number("/proc/thread-self/status", "VmPin:") > 0;
}

static bool may_be_reading(bool may_have_direct_file)
{
	bool running = (may_have_direct_file || io.direct_until) &&
		       tnr_census_aio_contexts() > tnr_flight_contexts;
	bool direct = false;

	for (size_t i = 0; i < io.census->ring_count; i++) {
		struct tnr_ring *ring = &io.census->rings[i];

		if (tnr_ring_is_idle(ring))
			continue;
		running = true;
		direct |= ring->has_files;
	}
	if (!running)
		io.direct_until = 0;
	else if (direct ||
		 (may_have_direct_file && tnr_census_has_direct_file(false)))
		io.direct_until = tnr_now() + TNR_DISK_TIMEOUT;
	return io.direct_until && tnr_now() < io.direct_until;
}

void tnr_io_look(void)
{
	bool direct;

	io.census = tnr_census_get();
	if (!read_rings()) {
		tnr_census_take();
		read_rings();
	}
	io.lasting = has_lasting_pins(io.lasting);
	direct = tnr_census_has_direct_file(true);
	io.reading = may_be_reading(direct);
	io.reading |= has_strangers();
	tnr_readers_look(direct);
	io.serial = io.census->serial;
}

uint64_t tnr_io_settle(void)
{
	const uint64_t began = tnr_now();

	for (;;) {
		tnr_io_look();
		if (!tnr_readers_lag(began) ||
		    tnr_now() > began + TNR_READER_PATIENCE)
			return began;
		usleep(100);
	}
}

bool tnr_io_holds(uint64_t start, uint64_t end, uint64_t writable_until)
{
	if (io.lasting)
		return true;
	if (writable_until &&
	    (io.reading || tnr_readers_lag(writable_until) ||
	     tnr_readers_name(start, end) ||
	     tnr_flight_overlaps(start, end, TNR_FLIGHT_PINNING)))
		return true;
	for (size_t i = 0; io.census && i < io.census->ring_count; i++)
		if (tnr_ring_has_buffer(&io.census->rings[i], start, end))
			return true;
	return false;
}
