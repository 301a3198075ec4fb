/* SPDX-License-Identifier: MIT */
/* Every constant that chooses speed, with its reason. None changes a result. */
#ifndef TNR_TUNING_H
#define TNR_TUNING_H

#include "lib/base/util.h"

/* ---- Spinning and napping ---- */

/* After activity, a thread spins for about the gaps of a training step. */
#define TNR_SPIN_TIME (3 * TNR_MS)
/* What each piece of work adds to a worker's: two outlast a short round trip. */
#define TNR_EARNED_SPIN_TIME (200 * TNR_US)
/* With few CPUs, spinning takes time from the threads that we wait for. */
#define TNR_CROWDED_CPUS 4
#define TNR_CROWDED_SPIN_TIME (200 * TNR_US)
/* A nap lasts this share of the idle time, and so adds as little to a wait. */
#define TNR_NAP_SHARE 64
/* A shorter nap costs as much as spinning; a longer one would be noticed. */
#define TNR_SHORTEST_NAP (20 * TNR_US)
#define TNR_LONGEST_NAP (20 * TNR_MS)
/* While its GPU is idle, a worker's naps are so many times as long. */
#define TNR_IDLE_NAP_FACTOR 8
/* Less than any time slice, and more than most threads run after a wake-up. */
#define TNR_LONG_YIELD (500 * TNR_US)
/* One long yield may be chance, while each new try costs a time slice. */
#define TNR_FIRST_SHARED_TERM TNR_MS
#define TNR_LAST_SHARED_TERM (256 * TNR_MS)
#define TNR_SHARED_TERM_GROWTH 16
#define TNR_SHARED_AGAIN_SOON (10 * TNR_MS)
/* Each wake-up on a shared CPU is at the other thread's cost. */
#define TNR_SHARED_NAP_SHARE 4
/* A microsecond or two, in which the core's other hardware thread can work. */
#define TNR_PAUSES_PER_YIELD 40
/* At start-up, calls follow each other sooner than a sleeping thread wakes. */
#define TNR_JOB_SPIN_TIME (300 * TNR_US)
/* A caller under "run" spins for a short link's answer, if it has a CPU. */
#define TNR_CALLER_SPIN_TIME (200 * TNR_US)
#define TNR_CALLER_SPIN_CPUS 8
/* Under "run": how long a fork may keep the session from hiding pages. */
#define TNR_FORK_PATIENCE (100 * TNR_MS)
/* And how long a registration waits for forks, before it pins in place. */
#define TNR_LOAN_PATIENCE (10 * TNR_SECOND)
/* With more loans, /proc/self/maps is too long to read for each new one. */
#define TNR_FEW_LOANS 64
/* A search for io_urings that nothing has prompted takes 1 part in so many. */
#define TNR_CENSUS_SHARE 200
/* A search for direct files that takes longer than this takes 1 part in so many. */
#define TNR_LONG_SEARCH TNR_MS
#define TNR_LONG_SEARCH_SHARE 10
/* A thread that computes shows user time at its next tick, if it gets a CPU. */
#define TNR_READER_PATIENCE (100 * TNR_MS)
/* io_uring_register() and process_vm_writev() end so soon after their last fault. */
#define TNR_PINNING_TIME TNR_SECOND
/* Twice the time after which Linux gives up on a request to a disk. */
#define TNR_DISK_TIMEOUT (60 * TNR_SECOND)

/* ---- The link ---- */

/* Enough to fill a fast, long link. With more queued, senders pause. */
#define TNR_CONGESTED_SIZE (8UL << 20)
/* From this size on, moving bytes is worth another thread. */
#define TNR_BULK_SIZE (128UL << 10)
/* Small enough to stay in the cache from the cipher to the socket. */
#define TNR_STREAM_STEP (256UL << 10)
/* The helpers outwait the gap between two windows. */
#define TNR_LINGER_TIME TNR_MS
/* A connection that has carried this much gets flows. No start-up does. */
#define TNR_FLOWS_FROM (6UL << 20)
/* Less is there sooner by the connection itself. */
#define TNR_DIVERTED_SIZE (64UL << 10)
/* A parcel ends with the frame that reaches this, so a window uses every flow. */
#define TNR_PARCEL_SIZE (192UL << 10)
/* The other end can open one slice while the next is sealed. */
#define TNR_FLOW_SLICE (128UL << 10)
/* So many parcels of a flow may wait for those of a slower one. */
#define TNR_FLOW_SLOTS 4
/* A few wake-ups long. */
#define TNR_FLOW_LINGER_TIME (200 * TNR_US)
/* How far the frames may be ahead of the flows. */
#define TNR_QUEUED_SIZE (8UL << 20)
/* Up to so many bytes are copied behind the last; more keep their own buffer. */
#define TNR_COPIED_SIZE (16UL << 10)
/* Used buffers go round, since fresh memory costs a fault for each page. */
#define TNR_SPARE_CAPACITY (32UL << 20)
/* The sender keeps all until it is acknowledged, which costs the receiver a send. */
#define TNR_UNACKED_SIZE (1UL << 20)
/* What 25 Gbit/s carry in 20 ms. With more unacknowledged, senders pause. */
#define TNR_KEPT_SIZE (64UL << 20)

/* ---- Calls that are made ahead ---- */

/* Answers that nobody has asked for so long after the last are taken back. */
#define TNR_AHEAD_TIME (100 * TNR_MS)
/* What they may allocate at once: enough for libcuda's pushbuffer. */
#define TNR_AHEAD_BYTES (64UL << 20)
/* A start-up with eight GPUs has about so many calls. */
#define TNR_SCRIPT_CALLS 1536
/* So many round trips could have been saved, which makes a new script worth it. */
#define TNR_SCRIPT_MISSES 8
/* A program that differs from its script this often is better off without. */
#define TNR_SCRIPT_MISTAKES 32
/* Pages that will be touched are fetched for the longest run of calls. */
#define TNR_FORESEEN_TERM (50 * TNR_MS)
/* So many of the faults between two calls are noted. */
#define TNR_FORESEEN_FAULTS 48

/* ---- Large copies of ordinary memory ---- */

/* Up to this size, libcuda's own buffers hold all of a copy. */
#define TNR_STAGED_FROM (2UL << 20)
/* Each stage costs a launch and an event, which take as long as 50 KiB. */
#define TNR_STAGE_SIZE (2UL << 20)
/* Together, what 100 Gbit/s carry in 2 ms, and a few that are being worked on. */
#define TNR_STAGES 16
/* One frame: it stays in the cache from the copy to the cipher. */
#define TNR_SLICE_SIZE (512UL << 10)
/* So many threads of a context may copy at once. Others use libcuda's buffers. */
#define TNR_RINGS 4

/* ---- Comparing pages ---- */

/* Fewer pages are done before a helper could join in. */
#define TNR_HELPED_FROM 32
/* So many adjacent pages go to the same thread, for its prefetcher. */
#define TNR_BLOCK_PAGES 4
/* A launch and its wait touch about so many pages, which every turn polls. */
#define TNR_LIVELY_PAGES 4
/* The other quick pages take turns, so that a turn stays short. */
#define TNR_POLLED_IN_TURN 2
/* The least time between two scans of the pages that are not quick. */
#define TNR_SLOW_POLL_PERIOD (100 * TNR_US)
/* After so many scans that found changes, stopping the writer is cheaper. */
#define TNR_SNAPSHOT_ROUNDS 4
/* So few moved pages are rescanned together, which finds a short pause. */
#define TNR_RESCANNED_TOGETHER 8
/* How many page scans may be spent on waiting for a pause, in one round. */
#define TNR_RESCAN_BUDGET 256
/* From so many changed pages on, comparing overlaps with sending. */
#define TNR_UNREAD_FROM 128
/* Idle twins beyond this many give their memory back. */
#define TNR_WARM_TWINS 16384

/* ---- Leases ---- */

/* A page that was used once costs its comparisons for no longer than this. */
#define TNR_FIRST_TERM (8 * TNR_MS)
/* Or, among many, for so many batches that find it unchanged. */
#define TNR_FIRST_CREDIT 16
/*
 * A fault so soon after a lease's end makes the next longer, up to so many
 * times. Many pages cost more to watch: they back off less easily, and less far.
 */
#define TNR_QUICK_SOON_MS 250
#define TNR_QUICK_LEVELS 5
#define TNR_BULK_SOON_MS 20
#define TNR_BULK_LEVELS 2
/* Expiry walks all leases, so it waits for several to be due. */
#define TNR_EXPIRY_PERIOD (500 * TNR_US)
/* These bound what one scan costs, on the client and on the GPU host. */
#define TNR_MAX_QUICK_WRITTEN 256
#define TNR_MAX_QUICK_LENT 512
#define TNR_MAX_BULK_LENT 8192
/* On a long link, a lease also outlasts the fetches that its user waits for. */
#define TNR_TERM_ROUND_TRIPS 4
/* When to try again to close a page that I/O holds; some I/O never lets go. */
#define TNR_FIRST_BUSY_TERM (2 * TNR_MS)
#define TNR_LAST_BUSY_TERM TNR_SECOND
/* About a thread's wake-up: how long its page is kept for it, at first. */
#define TNR_FIRST_GRACE (25 * TNR_US)
/* The client keeps a record of each patch, so gpud acknowledges this often. */
#define TNR_ACK_PAGES 256

/* ---- Runs of faults ---- */

/* So many recent faults are remembered: a few for each thread that copies. */
#define TNR_WALKS 32
/* Faults further apart than this start no walk, and a walk waits this long. */
#define TNR_WALK_START_TIME (20 * TNR_MS)
#define TNR_WALK_TIME TNR_SECOND
/* A walk with longer steps, in pages, fetches only the pages that it hits. */
#define TNR_DENSE_STEP 4
/* In pages. A window and its twins still fit in a core's cache. */
#define TNR_LONGEST_WINDOW 256
/* So that gpud prepares one window while others are on the wire. */
#define TNR_WINDOWS_AHEAD 3
/* One more for each such part of the round trip, which makes 6 GB/s. */
#define TNR_WINDOW_TIME (170 * TNR_US)
/* With those that lie behind, what gpud lends at once. */
#define TNR_MOST_WINDOWS 24
/* A write before so many pages that were last filled starts with the longest. */
#define TNR_FILLED_PAGES 128
/* A thread wakes once it has so many pages. The others come faster than it goes. */
#define TNR_WAKING_PAGES 32
/* Copy loops work on a few pages at once, so leave these behind a run. */
#define TNR_TRAILING_PAGES 8
/* A run ends its own leases; this only bounds what it leaves behind. */
#define TNR_LONG_RUN_TERM (100 * TNR_MS)
/* On such a link, and so soon after GPU work, windows would hold up launches. */
#define TNR_SHORT_ROUND_TRIP (200 * TNR_US)
#define TNR_GPU_BUSY_TIME (5 * TNR_MS)
/* How long a writer takes over a page. To look sooner would be wasted. */
#define TNR_PAGE_WRITE_TIME (2 * TNR_US)
/* How long a launch may wait for a writer to reach the end of its window. */
#define TNR_WINDOW_PATIENCE TNR_MS

/* ---- Pausing the GPU, which takes most of a millisecond ---- */

/*
 * A batch waits for the GPU to fall idle, or for others to share a pause with:
 * until about when the next would have come, and no longer than launches bear.
 * Bulk data waits longer, since the GPU would stand still while it lands.
 */
#define TNR_HOLD_QUIET_TIME (100 * TNR_US)
#define TNR_HOLD_PAGE_TIME (8 * TNR_US)
#define TNR_LONGEST_HOLD (4 * TNR_MS)
#define TNR_LONGEST_BULK_HOLD (40 * TNR_MS)
/* While pauses repeat, how seldom the driver is asked if they met any work. */
#define TNR_PAUSES_PER_QUERY 16
/* Work that ends this soon is not worth a pause, so the CPU's turn waits for it. */
#define TNR_TURN_WAIT (500 * TNR_US)
/* That turn, if the GPU is waiting: a few pauses; or the fill of a training batch. */
#define TNR_TURN_TIME (2 * TNR_MS)
#define TNR_FILL_TURN_TIME (40 * TNR_MS)
/* The GPU then gets as long, but is not owed what an outage took. */
#define TNR_SHORTEST_GPU_TURN (100 * TNR_US)
#define TNR_LONGEST_GPU_TURN (200 * TNR_MS)
/* It ends sooner if nothing is written for this long, which doubles if in vain. */
#define TNR_FIRST_TURN_PATIENCE (100 * TNR_US)
#define TNR_LAST_TURN_PATIENCE (64 * TNR_MS)
/* A turn with memory of several processes: long enough to fill a few MiB. */
#define TNR_JOINT_TURN_TIME (10 * TNR_MS)
/* It ends sooner if no fault comes for this long, or longer if faults repeat. */
#define TNR_JOINT_PATIENCE (250 * TNR_US)
/*
 * A batch for pages that are pinned in place lands far more slowly than it is
 * made. No more are sent ahead, or a kernel that keeps writing builds a backlog.
 */
#define TNR_UNCONFIRMED_BATCHES 8
/* A shorter rest of the GPU is not worth telling the client of. */
#define TNR_IDLE_TIME TNR_MS

/* ---- Channels ---- */

/* How long the clock stands at rest after a read; longer if reads go on. */
#define TNR_FIRST_CLOCK_TERM (32 * TNR_US)
#define TNR_LAST_CLOCK_TERM TNR_MS
/* Most of a pushbuffer is never used, so its faults map this much each. */
#define TNR_PUSHBUFFER_STEP_PAGES 64
/* Less is no launch, and would only spoil the copy of the last. */
#define TNR_MIN_REWRITE_SIZE 256
/* Reading GPGet is slow, and a ring that stays full drains slowly. */
#define TNR_FIRST_PEEK_PAUSE (100 * TNR_US)
#define TNR_LONGEST_PEEK_PAUSE (50 * TNR_MS)

#endif
