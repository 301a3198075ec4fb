// SPDX-License-Identifier: MIT
/* Host memory that several processes have, as NCCL's ranks share it. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/race.h"

#define SIZE (16 * PAGE)
#define ADDS 300

/* One process's hold on the memory. Side 0 has made it. */
struct holder {
	int socket, side, variant;
	struct channel *channel;
	uint32_t handle;
	uint8_t *cpu, *gpu;
};

typedef void play_function(struct holder *holder);

struct part {
	play_function *play;
	int side, variant;
};

static void map_for_both(struct holder *holder)
{
	struct context *context = holder->channel->context;

	holder->cpu = rm_map(context, holder->handle, false, NULL, SIZE,
			     PROT_READ | PROT_WRITE, NULL);
	holder->gpu = buffer_adopt(context, holder->handle, SIZE).bytes;
}

static void meet(const struct holder *holder)
{
	peer_send(holder->socket, 0);
	peer_receive(holder->socket);
}

static void import_and_play(int socket, void *argument)
{
	const struct part *part = argument;
	struct holder holder = { socket, part->side, part->variant,
				 .channel = channel_open_first() };
	struct context *context = holder.channel->context;

	CHECK_EQUAL(try_import(context, peer_receive_fd(socket), 0), NV_OK);
	holder.handle = context->last_handle;
	map_for_both(&holder);
	CHECK(pattern_holds(holder.cpu, SIZE, 99));
	meet(&holder);
	part->play(&holder);
}

static struct peer start_guest(play_function *play, int side, int variant)
{
	return peer_start(import_and_play,
			  &(struct part){ play, side, variant });
}

/* It is mapped before its export, and written after, as NCCL does. */
static struct holder create(int *fd)
{
	struct holder holder = { .channel = channel_open_first() };
	struct context *context = holder.channel->context;

	holder.handle = alloc_host_memory(context, SIZE);
	map_for_both(&holder);
	pattern_fill(holder.cpu, SIZE, 98);
	*fd = open_node("nvidiactl");
	CHECK_EQUAL(try_export(context, *fd, 0, holder.handle), NV_OK);
	pattern_fill(holder.cpu, SIZE, 99);
	return holder;
}

static struct holder share_with(const struct peer *guest, int variant)
{
	int fd;
	struct holder holder = create(&fd);

	holder.socket = guest->socket;
	holder.variant = variant;
	peer_send_fd(guest->socket, fd);
	meet(&holder);
	return holder;
}

static void play_both(play_function *play, int variant)
{
	struct peer guest = start_guest(play, 1, variant);
	struct holder holder = share_with(&guest, variant);

	play(&holder);
	peer_join(&guest);
}

enum {
	GPU_WRITES = 1,
	GPU_READS = 2,
};

/* They hand it over by a socket, of which gpud knows nothing. */
static void hand_over(struct holder *holder)
{
	for (uint64_t round = 1; round <= port_rounds(40); round++) {
		const bool writes = (int)(round / 3 % 2) == holder->side;

		if (writes && holder->variant & GPU_WRITES) {
			push_fill(holder->channel, holder->gpu, SIZE, round);
			channel_finish(holder->channel);
		} else if (writes) {
			pattern_fill(holder->cpu, SIZE, round);
		}
		meet(holder);
		if (!writes && holder->variant & GPU_READS)
			CHECK(channel_sees_pattern(holder->channel, holder->gpu,
						   SIZE, round));
		else if (!writes)
			CHECK(pattern_holds(holder->cpu, SIZE, round));
		meet(holder);
	}
}

static void handed_over(int variant)
{
	play_both(hand_over, variant);
}

static void add(struct holder *holder)
{
	for (int i = 0; i < ADDS; i++) {
		__atomic_fetch_add((uint64_t *)holder->cpu, 1,
				   __ATOMIC_SEQ_CST);
		case_nap();
	}
}

static void add_when_told(struct holder *holder)
{
	peer_receive(holder->socket);
	add(holder);
}

/* The two guests have only the maker's board in common. */
static void three_cpus_add(int variant tnr_unused)
{
	struct peer guests[] = { start_guest(add_when_told, 1, 0),
				 start_guest(add_when_told, 2, 0) };
	int fd;
	struct holder holder = create(&fd);
	const uint64_t start = load64(holder.cpu);

	for (size_t i = 0; i < ARRAY_SIZE(guests); i++) {
		holder.socket = guests[i].socket;
		peer_send_fd(holder.socket, fd);
		meet(&holder);
	}
	for (size_t i = 0; i < ARRAY_SIZE(guests); i++)
		peer_send(guests[i].socket, 0);
	add(&holder);
	for (size_t i = 0; i < ARRAY_SIZE(guests); i++)
		peer_join(&guests[i]);
	CHECK_EQUAL(load64(holder.cpu) - start, 3 * ADDS);
}

/* Clears the memory. The variant puts the flag after the data. */
static struct race race_on(const struct holder *holder, uint8_t *bytes)
{
	uint8_t *own = holder->channel->context->semaphores.bytes;

	if (!holder->side)
		memset(holder->cpu, 0, SIZE);
	meet(holder);
	return (struct race){ .channel = holder->channel,
			      .count = (SIZE - 2 * PAGE) / 256,
			      .width = 8,
			      .stride = 256,
			      .data = bytes + PAGE,
			      .flag = bytes + (holder->variant ? SIZE - 8 : 0),
			      .signal = own,
			      .findings = (void *)(own + PAGE) };
}

static bool is_told(const struct holder *holder)
{
	return poll(&(struct pollfd){ holder->socket, POLLIN, 0 }, 1, 0);
}

static void write_for_kernel(struct holder *holder)
{
	const struct race race =
		race_on(holder, holder->side ? holder->gpu : holder->cpu);

	if (holder->side)
		race_observe(&race, port_rounds(30));
	for (uint64_t round = 1; !holder->side && !is_told(holder); round++) {
		race_write(&race, round);
		case_nap();
	}
	meet(holder);
}

static void cpu_to_running_kernel(int variant)
{
	play_both(write_for_kernel, variant);
}

static void read_from_kernel(struct holder *holder)
{
	const struct race race =
		race_on(holder, holder->side ? holder->gpu : holder->cpu);

	if (holder->side) {
		race_start_gpu_writer(&race, 10 * TNR_US);
		meet(holder);
		race_stop_gpu_writer(&race);
		return;
	}
	/* The reader wants to see its own channel at work. */
	push_acquire(holder->channel, race.signal, 1);
	channel_submit(holder->channel);
	race_read(&race, port_rounds(20));
	store64(race.signal, 1);
	meet(holder);
}

static void running_kernel_to_cpu(int variant)
{
	play_both(read_from_kernel, variant);
}

#define LAPS 200

/* Each GPU waits for the other's word, and fills the rest of the memory. */
static void pass_between_gpus(struct holder *holder)
{
	struct channel *channel = holder->channel;
	struct sim_usage before, after;

	race_on(holder, NULL);
	meet(holder);
	case_sleep(100);
	before = context_usage(channel->context);
	for (uint64_t lap = holder->side; lap < LAPS; lap += 2) {
		push_acquire(channel, holder->gpu, lap);
		push_fill(channel, holder->gpu + PAGE, SIZE - PAGE, lap);
		push_release(channel, holder->gpu, lap + 1, 0);
		channel_submit(channel);
	}
	channel_finish(channel);
	after = context_usage(channel->context);
	CHECK_THAT(after.bytes_sent - before.bytes_sent, <, LAPS * SIZE / 100);
	meet(holder);
	CHECK(pattern_holds(holder->cpu + PAGE, SIZE - PAGE, LAPS - 1));
}

static void gpus_keep_their_traffic(int variant)
{
	play_both(pass_between_gpus, variant);
}

enum ending {
	BY_EXIT,
	BY_QUICK_EXIT,
};

static void write_and_end(struct holder *holder)
{
	pattern_fill(holder->cpu, SIZE, 5);
	if (holder->variant == BY_QUICK_EXIT)
		_exit(EXIT_SUCCESS);
}

static void last_stores_arrive(int ending)
{
	struct peer guest = start_guest(write_and_end, 1, ending);
	struct holder holder = share_with(&guest, ending);

	peer_join(&guest);
	CHECK(pattern_holds(holder.cpu, SIZE, 5));
}

static void write_and_die(struct holder *holder)
{
	pattern_fill(holder->cpu, SIZE, 5);
	raise(SIGKILL);
}

static void outlive_writer(int socket tnr_unused, void *argument tnr_unused)
{
	struct peer guest = start_guest(write_and_die, 1, 0);
	struct holder holder = share_with(&guest, 0);

	CHECK_EQUAL(waitpid(guest.pid, NULL, 0), guest.pid);
	CHECK(pattern_holds(holder.cpu, SIZE, 5));
}

/* The module's forwarder outlives the process, and so has its stores. */
static void killed_writer_leaves_no_old_value(int variant tnr_unused)
{
	struct peer reader = peer_start(outlive_writer, NULL);
	int status;

	CHECK_EQUAL(waitpid(reader.pid, &status, 0), reader.pid);
	if (WIFSIGNALED(status) && strcmp(getenv("TNR_PORT") ?: "", "module"))
		CHECK_EQUAL(WTERMSIG(status), SIGBUS);
	else
		CHECK_EQUAL(status, 0);
}

static void work_for_ever(struct holder *holder)
{
	push_acquire(holder->channel, holder->gpu, UINT64_MAX);
	channel_submit(holder->channel);
	case_sleep(100);
	meet(holder);
	pause();
}

static void killed_bystander_harms_nobody(int variant tnr_unused)
{
	struct peer guest = start_guest(work_for_ever, 1, 0);
	struct holder holder = share_with(&guest, 0);

	meet(&holder);
	peer_kill(&guest);
	pattern_fill(holder.cpu, SIZE, 6);
	CHECK(channel_sees_pattern(holder.channel, holder.gpu, SIZE, 6));
}

/* Sends the status of the import, and then that of mapping it. */
static void import_and_map(int socket, void *argument tnr_unused)
{
	struct context *context = context_open();
	const int fd = peer_receive_fd(socket);

	/* This borrows the file, whatever it holds. */
	try_import(context, fd, 7);
	peer_send(socket, 0);
	peer_receive(socket);
	peer_send(socket, try_import(context, fd, 0));
	peer_send(socket, try_map(context, context->last_handle));
}

static void lend(const struct peer *peer, int fd)
{
	peer_send_fd(peer->socket, fd);
	peer_receive(peer->socket);
}

static void expect_statuses(struct peer *peer, uint32_t import, bool maps)
{
	peer_send(peer->socket, 0);
	CHECK_EQUAL(peer_receive(peer->socket), import);
	CHECK_EQUAL(peer_receive(peer->socket) == NV_OK, maps);
	peer_join(peer);
}

/* A file that was lent while it was empty has come with no board. */
static void late_export_is_not_mapped(int variant tnr_unused)
{
	struct peer peer = peer_start(import_and_map, NULL);
	struct context *context = context_open();
	const uint32_t late = alloc_host_memory(context, SIZE);
	const uint32_t mapped = alloc_host_memory(context, SIZE);
	const int fd = open_node("nvidiactl");

	lend(&peer, fd);
	CHECK_EQUAL(try_export(context, fd, 0, late), NV_OK);
	expect_statuses(&peer, NV_OK, false);
	CHECK_EQUAL(try_map(context, late), NV_ERR_NOT_SUPPORTED);
	CHECK_EQUAL(try_map(context, mapped), NV_OK);
	CHECK_EQUAL(try_export(context, fd, 1, mapped), NV_ERR_NOT_SUPPORTED);
}

static void mapped_video_memory_stays(int variant tnr_unused)
{
	struct peer peer = peer_start(import_and_map, NULL);
	struct context *context = context_open();
	const struct buffer video =
		buffer_alloc(context, BUFFER_MAPPED_VIDEO, SIZE);
	const int fd = open_node("nvidiactl");

	CHECK_EQUAL(try_export(context, fd, 0, video.handle), NV_OK);
	lend(&peer, fd);
	expect_statuses(&peer, NV_ERR_NOT_SUPPORTED, false);
}

static void export_again(struct holder *holder)
{
	const int fd = open_node("nvidiactl");

	CHECK_EQUAL(try_export(holder->channel->context, fd, 0, holder->handle),
		    NV_OK);
	peer_send_fd(holder->socket, fd);
	meet(holder);
}

static void guest_cannot_pass_it_on(int variant tnr_unused)
{
	struct peer third = peer_start(import_and_map, NULL);
	struct peer guest = start_guest(export_again, 1, 0);
	struct holder holder = share_with(&guest, 0);

	lend(&third, peer_receive_fd(guest.socket));
	expect_statuses(&third, NV_ERR_NOT_SUPPORTED, false);
	meet(&holder);
	peer_join(&guest);
}

const struct test_case test_cases[] = {
	{ "cpu-to-cpu", handed_over, 0 },
	{ "gpu-to-cpu", handed_over, GPU_WRITES },
	{ "cpu-to-gpu", handed_over, GPU_READS },
	{ "gpu-to-gpu", handed_over, GPU_WRITES | GPU_READS },
	{ "three-cpus-add", three_cpus_add, 0 },
	{ "flag-before-to-running-kernel", cpu_to_running_kernel, 0 },
	{ "flag-after-to-running-kernel", cpu_to_running_kernel, 1 },
	{ "flag-before-from-running-kernel", running_kernel_to_cpu, 0 },
	{ "flag-after-from-running-kernel", running_kernel_to_cpu, 1 },
	{ "gpus-keep-their-traffic", gpus_keep_their_traffic, 0 },
	{ "stores-before-exit-arrive", last_stores_arrive, BY_EXIT },
	{ "stores-before-quick-exit-arrive", last_stores_arrive,
	  BY_QUICK_EXIT },
	{ "killed-writer-leaves-no-old-value",
	  killed_writer_leaves_no_old_value, 0 },
	{ "killed-bystander-harms-nobody", killed_bystander_harms_nobody, 0 },
	{ "late-export-is-not-mapped", late_export_is_not_mapped, 0 },
	{ "mapped-video-memory-stays", mapped_video_memory_stays, 0 },
	{ "guest-cannot-pass-it-on", guest_cannot_pass_it_on, 0 },
	{ 0 },
};
