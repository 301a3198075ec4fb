/* SPDX-License-Identifier: MIT */
/* Several processes: fork, shared objects and files, and the process list. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/client.h"

#define SHARED_SIZE (64 * KIB)
/* Out of the way of heaps, stacks and libraries. */
#define COMMON_ADDRESS ((void *)0x300000000000)

enum child_end {
	CHILD_EXITS,
	CHILD_EXECS,
	CHILD_IS_KILLED,
	CHILD_USES_GPU,
	WORKER_IS_KILLED
};

static void check_round_trip(struct channel *channel, struct buffer *buffer,
			     uint64_t seed)
{
	pattern_fill(buffer->bytes, buffer->size, seed);
	CHECK(channel_sees_pattern(channel, buffer->bytes, buffer->size, seed));
	push_fill(channel, buffer->bytes, buffer->size, ~seed);
	channel_finish(channel);
	CHECK(pattern_holds(buffer->bytes, buffer->size, ~seed));
}

static void be_child(int socket, void *argument)
{
	enum child_end end = *(int *)argument;

	if (end == CHILD_USES_GPU) {
		struct channel *channel = channel_open_first();
		struct buffer buffer =
			buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

		check_round_trip(channel, &buffer, 9);
	}
	peer_receive(socket);
	if (end == CHILD_EXECS) {
		execlp("true", "true", NULL);
		FAIL("cannot run true: %m");
	}
}

/* The heap must stay the parent's although fork() shares it for a while. */
static void parent_goes_on(int end)
{
	struct channel *channel = channel_open_first();
	struct buffer buffers[] = {
		buffer_alloc(channel->context, BUFFER_PINNED, 2 * PAGE),
		buffer_alloc(channel->context, BUFFER_HEAP, 2 * PAGE),
		buffer_alloc(channel->context, BUFFER_MANAGED, 2 * PAGE),
	};
	struct peer child;

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		check_round_trip(channel, &buffers[i], 1);
	child = peer_start(be_child, &end);
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		check_round_trip(channel, &buffers[i], 2);

	if (end == CHILD_IS_KILLED) {
		peer_kill(&child);
	} else {
		peer_send(child.socket, 0);
		peer_join(&child);
	}
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		check_round_trip(channel, &buffers[i], 3);
}

static void use_inherited_file(int socket tnr_unused, void *context)
{
	CHECK(context_free_memory(context));
}

static void child_inherits_file(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	struct peer child = peer_start(use_inherited_file, context);

	peer_join(&child);
	CHECK(context_free_memory(context));
}

/* The receiver's half: read what the owner wrote, then overwrite it. */
static void take_turn(struct channel *channel, uint32_t handle, int socket)
{
	struct buffer shared =
		buffer_adopt(channel->context, handle, SHARED_SIZE);

	CHECK(channel_sees_pattern(channel, shared.bytes, shared.size, 1));
	push_fill(channel, shared.bytes, shared.size, 2);
	channel_finish(channel);
	peer_send(socket, 0);
}

static struct buffer make_shared(struct channel *channel)
{
	struct buffer shared =
		buffer_alloc(channel->context, BUFFER_VIDEO, SHARED_SIZE);

	push_fill(channel, shared.bytes, shared.size, 1);
	channel_finish(channel);
	return shared;
}

static void import_from_socket(int socket, void *argument tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct import_objects params = { .parent = context->device,
					 .objects = { ++context->last_handle },
					 .count = 1 };

	params.fd = peer_receive_fd(socket);
	/* Until the sender has closed its descriptor, if it is going to. */
	peer_receive(socket);
	CHECK_EQUAL(rm_control(context, context->client, CONTROL_IMPORT_FROM_FD,
			       &params, sizeof(params)),
		    NV_OK);
	close(params.fd);
	take_turn(channel, params.objects[0], socket);
}

static void pass_exported_file(int sender_closes)
{
	struct peer peer = peer_start(import_from_socket, NULL);
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer shared = make_shared(channel);
	struct export_objects params = { .fd = open_node("nvidiactl"),
					 .device = context->device,
					 .capacity = 1,
					 .objects = { shared.handle },
					 .count = 1 };

	CHECK_EQUAL(rm_control(context, context->client, CONTROL_EXPORT_TO_FD,
			       &params, sizeof(params)),
		    NV_OK);
	peer_send_fd(peer.socket, params.fd);
	if (sender_closes) {
		close(params.fd);
		/* A call after it makes sure that the close has had effect. */
		context_free_memory(context);
	}
	peer_send(peer.socket, 0);

	peer_receive(peer.socket);
	peer_join(&peer);
	CHECK(channel_sees_pattern(channel, shared.bytes, shared.size, 2));
}

static uint32_t duplicate(const struct context *context,
			  struct nv_rm_dup_object *call)
{
	CHECK(!rm_escape(context->ctl, NV_ESC_RM_DUP_OBJECT, call,
			 sizeof(*call)));
	return call->status;
}

static void duplicate_from_socket(int socket, void *argument tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct nv_rm_dup_object call = { .client = context->client,
					 .parent = context->device,
					 .object = ++context->last_handle };

	call.source_client = peer_receive(socket);
	call.source_object = peer_receive(socket);
	peer_send(socket, duplicate(context, &call));
	peer_receive(socket);
	CHECK_EQUAL(duplicate(context, &call), NV_OK);
	take_turn(channel, call.object, socket);
}

static void share_by_handle(int variant tnr_unused)
{
	struct peer peer = peer_start(duplicate_from_socket, NULL);
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer shared = make_shared(channel);
	struct share_object call = { .client = context->client,
				     .object = shared.handle,
				     .target = context->client,
				     .access = 1,
				     .type = SHARE_ALL };

	peer_send(peer.socket, context->client);
	peer_send(peer.socket, shared.handle);
	CHECK_THAT(peer_receive(peer.socket), !=, NV_OK);

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_SHARE, &call, sizeof(call)));
	CHECK_EQUAL(call.status, NV_OK);
	peer_send(peer.socket, 0);

	peer_receive(peer.socket);
	peer_join(&peer);
	CHECK(channel_sees_pattern(channel, shared.bytes, shared.size, 2));
}

static void use_common_address(int socket, void *argument tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer managed = buffer_alloc_at(
		channel->context, BUFFER_MANAGED, 4 * PAGE, COMMON_ADDRESS);

	push_fill(channel, managed.bytes, managed.size, getpid());
	channel_finish(channel);
	peer_send(socket, 0);
	peer_receive(socket);
	CHECK(pattern_holds(managed.bytes, managed.size, getpid()));
	check_round_trip(channel, &managed, getpid() + 1);
}

static void same_managed_address(int variant tnr_unused)
{
	struct peer peers[] = { peer_start(use_common_address, NULL),
				peer_start(use_common_address, NULL) };

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_receive(peers[i].socket);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_send(peers[i].socket, 0);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_join(&peers[i]);
}

/* The call fails, and a wait ends with an error but no false completion. */
static void lose_worker(struct channel *channel)
{
	const struct context *context = channel->context;
	struct nv_rm_control call = { .client = context->client,
				      .object = context->subdevice,
				      .command = SIM_CONTROL_DIE };

	CHECK(rm_escape(context->ctl, NV_ESC_RM_CONTROL, &call, sizeof(call)));
	CHECK(channel_try_finish(channel));
}

/* A download cannot be spared its SIGBUS, since it would read old bytes. */
static void upload_outlives_worker(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer up =
		buffer_alloc(context, BUFFER_WRITE_COMBINED, 2 * MIB);

	buffer_alloc(context, BUFFER_PINNED, 2 * MIB);
	rm_alloc(context, context->device, CLASS_DEBUGGER, NULL, 0);
	push_acquire(channel, context->semaphores.bytes, 1);
	channel_submit(channel);
	lose_worker(channel);
	/* Unrecognised, it is the application's memory, and is lost as that is. */
	if (case_has_hints())
		pattern_fill(up.bytes, 16 * PAGE, 1);
}

/* Whatever shares these pages goes on, so they cannot raise SIGBUS for old bytes. */
static void edges_outlive_worker(int has_content)
{
	struct channel *channel = channel_open_first();
	uint8_t *bytes = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct buffer buffer;

	memset(bytes, has_content, 2 * PAGE);
	CHECK(buffer_register(channel->context, &buffer, bytes, 2 * PAGE));
	push_fill(channel, bytes, 2 * PAGE, 1);
	channel_finish(channel);
	push_acquire(channel, channel->context->semaphores.bytes, 1);
	channel_submit(channel);
	lose_worker(channel);
	CHECK(pattern_holds(bytes, 2 * PAGE, 1));
	pattern_fill(bytes, 2 * PAGE, 2);
}

static void hold_memory(int socket, void *argument tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer gate =
		buffer_alloc(channel->context, BUFFER_CACHED, PAGE);

	/* With the rings, that makes 1 GiB. */
	buffer_alloc(channel->context, BUFFER_VIDEO, 1022 * MIB);
	push_acquire(channel, gate.bytes, 1);
	channel_submit(channel);
	peer_send(socket, 0);
	if (peer_receive(socket) == WORKER_IS_KILLED)
		lose_worker(channel);
}

static void end_frees_memory(int end)
{
	struct peer peer = peer_start(hold_memory, NULL);
	struct context *context = context_open_bare(0);
	uint64_t while_held;

	peer_receive(peer.socket);
	while_held = context_free_memory(context);
	if (end == CHILD_IS_KILLED) {
		peer_kill(&peer);
	} else {
		peer_send(peer.socket, end);
		peer_join(&peer);
	}
	while (context_free_memory(context) < while_held + 1024 * MIB)
		case_sleep(10);
}

static bool smi_prints(const char *arguments, const char *wanted)
{
	char command[200], output[8192] = "";
	FILE *smi;

	snprintf(command, sizeof(command), "nvidia-smi %s", arguments);
	smi = popen(command, "r");
	CHECK(smi && fread(output, 1, sizeof(output) - 1, smi));
	CHECK_EQUAL(pclose(smi), 0);
	if (strstr(output, wanted))
		return true;
	case_note("no '%s' in: %s", wanted, output);
	return false;
}

static void listed_by_smi(int variant tnr_unused)
{
	struct peer peer = peer_start(hold_memory, NULL);
	char line[4200];

	peer_receive(peer.socket);
	snprintf(line, sizeof(line), "\n%d, %s, 1024 MiB\n", peer.pid,
		 program_invocation_name);
	CHECK(smi_prints(
		"--query-compute-apps=pid,name,used_memory --format=csv",
		line));
	snprintf(line, sizeof(line), " %d      C ", peer.pid);
	CHECK(smi_prints("", line));
	peer_kill(&peer);
}

const struct test_case test_cases[] = {
	{ "upload-outlives-worker", upload_outlives_worker, 0 },
	{ "edges-outlive-worker", edges_outlive_worker, true },
	{ "empty-edges-outlive-worker", edges_outlive_worker, false },
	{ "fork-child-exits", parent_goes_on, CHILD_EXITS },
	{ "fork-child-execs", parent_goes_on, CHILD_EXECS },
	{ "fork-child-killed", parent_goes_on, CHILD_IS_KILLED },
	{ "fork-child-uses-gpu", parent_goes_on, CHILD_USES_GPU },
	{ "fork-child-inherits-file", child_inherits_file, 0 },
	{ "pass-file-kept-open", pass_exported_file, false },
	{ "pass-file-then-closed", pass_exported_file, true },
	{ "share-by-handle", share_by_handle, 0 },
	{ "same-managed-address", same_managed_address, 0 },
	{ "exit-frees-memory", end_frees_memory, CHILD_EXITS },
	{ "kill-frees-memory", end_frees_memory, CHILD_IS_KILLED },
	{ "lost-worker-frees-memory", end_frees_memory, WORKER_IS_KILLED },
	{ "listed-by-nvidia-smi", listed_by_smi, 0 },
	{ 0 },
};
