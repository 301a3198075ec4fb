// SPDX-License-Identifier: MIT
/*
 * What gpud keeps from a client. tests/host/separation.sh gives it two GPUs,
 * and leaves these keys in the current folder:
 *
 * free.key	has no limits, and is the one in $TNR_KEY_FILE
 * other.key	the same
 * small.key	has LIMIT bytes each of GPU memory and of pinned memory
 * narrow.key	may use only the second GPU
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/abi/machine.h"
#include "tests/client/client.h"

#define LIMIT (64 * MIB)

#define FIRST_GPU_ID 0x4000
#define SECOND_GPU_ID 0x4100

enum {
	SAME_KEY,
	OTHER_KEY
};

/* For a process that has yet to open a device. */
static void use_key(const char *file)
{
	CHECK(!setenv("TNR_KEY_FILE", file, true));
}

static uint32_t try_memory(struct context *context, uint32_t class_id,
			   uint64_t size, uint32_t *handle)
{
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };

	tnr_put64(params, MEMORY_SIZE_AT, size);
	return rm_try_alloc(context, context->ctl, context->device, class_id,
			    params, sizeof(params), handle);
}

static uint32_t new_memory(struct context *context, uint32_t class_id,
			   uint64_t size)
{
	uint32_t handle;

	CHECK_EQUAL(try_memory(context, class_id, size, &handle), NV_OK);
	return handle;
}

static uint32_t duplicate(struct context *context, uint32_t client,
			  uint32_t object, uint32_t *handle)
{
	struct nv_rm_dup_object call = { .client = context->client,
					 .parent = context->device,
					 .object = ++context->last_handle,
					 .source_client = client,
					 .source_object = object };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_DUP_OBJECT, &call,
			 sizeof(call)));
	*handle = call.object;
	return call.status;
}

static void share(const struct context *context, uint32_t object, uint16_t type)
{
	struct share_object call = { .client = context->client,
				     .object = object,
				     .target = context->client,
				     .access = 1,
				     .type = type };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_SHARE, &call, sizeof(call)));
	CHECK_EQUAL(call.status, NV_OK);
	CHECK_EQUAL(call.type, type);
}

/* ---- A victim offers its memory in every way, and a visitor tries one. ---- */

struct offer {
	uint32_t client, memory;
	pid_t pid;
	int export;
};

static void be_victim(int socket, void *argument tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t memory = new_memory(context, NV01_MEMORY_LOCAL_USER, MIB);
	struct export_objects params = { .fd = open_node("nvidiactl"),
					 .device = context->device,
					 .capacity = 1,
					 .objects = { memory },
					 .count = 1 };

	share(context, memory, SHARE_ALL);
	CHECK_EQUAL(rm_control(context, context->client, CONTROL_EXPORT_TO_FD,
			       &params, sizeof(params)),
		    NV_OK);
	peer_send(socket, context->client);
	peer_send(socket, memory);
	peer_send_fd(socket, params.fd);
	pause();
}

static struct context *visit(int key, struct offer *offer)
{
	struct peer victim = peer_start(be_victim, NULL);
	struct context *context;

	if (key == OTHER_KEY)
		use_key("other.key");
	context = context_open_bare(0);
	offer->pid = victim.pid;
	offer->client = peer_receive(victim.socket);
	offer->memory = peer_receive(victim.socket);
	offer->export = peer_receive_fd(victim.socket);
	return context;
}

static void duplicate_shared(int key)
{
	struct offer offer;
	struct context *context = visit(key, &offer);
	uint32_t handle;

	CHECK_EQUAL(duplicate(context, offer.client, offer.memory, &handle),
		    key == SAME_KEY ? NV_OK : NV_ERR_INVALID_CLIENT);
}

static void import_exported(int key)
{
	struct offer offer;
	struct context *context = visit(key, &offer);
	struct import_objects params = { .fd = offer.export,
					 .parent = context->device,
					 .objects = { ++context->last_handle },
					 .count = 1 };
	struct nv_rm_control call = { .client = context->client,
				      .object = context->client,
				      .command = CONTROL_IMPORT_FROM_FD,
				      .params = address_of(&params),
				      .params_size = sizeof(params) };
	bool imported = !rm_escape(context->ctl, NV_ESC_RM_CONTROL, &call,
				   sizeof(call)) &&
			!call.status;

	CHECK_EQUAL(imported, key == SAME_KEY);
}

static void list_processes(int key)
{
	struct offer offer;
	struct context *context = visit(key, &offer);
	struct pid_list list = { .id = NV01_MEMORY_LOCAL_USER };
	struct pid_info_list info = { .count = 1, .entries[0].pid = offer.pid };

	CHECK_EQUAL(rm_control(context, context->subdevice,
			       NV2080_CTRL_CMD_GPU_GET_PIDS, &list,
			       sizeof(list)),
		    NV_OK);
	CHECK_EQUAL(list.count, key == SAME_KEY);
	CHECK_EQUAL(list.pids[0], key == SAME_KEY ? offer.pid : 0);
	CHECK_EQUAL(rm_control(context, context->subdevice,
			       NV2080_CTRL_CMD_GPU_GET_PID_INFO, &info,
			       sizeof(info)),
		    NV_OK);
	CHECK_EQUAL(info.entries[0].private_bytes, key == SAME_KEY ? MIB : 0);
}

/* The simulator lacks the control, so its answer shows that the call got there. */
static void disable_channels(int key)
{
	struct offer offer;
	struct context *context = visit(key, &offer);
	uint32_t params[134] = {
		[1] = 2, [6] = context->client, [7] = offer.client, [8] = 0xbad
	};

	/* Only the driver can know that there are no such channels. */
	CHECK_EQUAL(rm_control(context, context->subdevice,
			       NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, params,
			       sizeof(params)),
		    key == SAME_KEY ? STATUS_NOT_FOUND : NV_ERR_INVALID_CLIENT);
	params[1] = UINT32_MAX;
	CHECK_EQUAL(rm_control(context, context->subdevice,
			       NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, params,
			       sizeof(params)),
		    NV_ERR_INVALID_CLIENT);
}

static void free_foreign(int key)
{
	struct offer offer;
	struct context *context = visit(key, &offer), foreign = *context;
	uint64_t before = context_usage(context).ioctls;

	foreign.client = offer.client;
	CHECK_EQUAL(rm_free(&foreign, offer.client, offer.memory),
		    NV_ERR_INVALID_CLIENT);
	CHECK_EQUAL(context_usage(context).ioctls - before, 1);
}

static uint32_t sharing_of(const struct context *context, uint32_t object)
{
	uint32_t type;

	CHECK_EQUAL(rm_control(context, object, SIM_CONTROL_SHARING, &type,
			       sizeof(type)),
		    NV_OK);
	return type;
}

static void shares_narrow(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t memory = new_memory(context, NV01_MEMORY_LOCAL_USER, MIB);

	for (uint16_t type = SHARE_ALL; type < 8; type++) {
		bool narrow = type == SHARE_CLIENT || type == RS_SHARE_TYPE_PID;
		struct nv_share_policy policy = { context->client, 1, type, 0,
						  0 };

		share(context, memory, type);
		CHECK_EQUAL(sharing_of(context, memory),
			    narrow ? type : SHARE_SAME_USER);
		CHECK_EQUAL(
			rm_control(
				context, context->client,
				NV0000_CTRL_CMD_CLIENT_SET_INHERITED_SHARE_POLICY,
				&policy, sizeof(policy)),
			NV_OK);
		CHECK_EQUAL(sharing_of(context, context->client),
			    narrow ? type : SHARE_SAME_USER);
	}
}

/* ---- Settings ---- */

static void settings_refused(int variant tnr_unused)
{
	static const uint32_t commands[] = {
		0x00000278, /* GPU_MODIFY_DRAIN_STATE */
		0x00000b01, /* GPUACCT_SET_ACCOUNTING_STATE */
		0x00800287, /* GPU_MODIFY_SW_STATE_PERSISTENCE */
		0x20800130, /* GPU_SET_COMPUTE_MODE_RULES */
		0x20800134, /* GPU_SET_ECC_CONFIGURATION */
		0x20800136, /* GPU_RESET_ECC_ERROR_STATUS */
		0x20800174, /* GPU_SET_PARTITIONS */
		0x20800183, /* GPU_SET_PARTITIONING_MODE */
		0x2080206f, /* PERF_RATED_TDP_SET_CONTROL */
		0x2080e61b, /* one of the firmware's privileged range */
	};
	struct context *context = context_open_bare(0);
	uint64_t before = context_usage(context).ioctls, params = 1;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		CHECK_EQUAL(rm_control(context, context->subdevice, commands[i],
				       &params, sizeof(params)),
			    NV_ERR_NOT_SUPPORTED);
	/* Only the question itself has reached the driver. */
	CHECK_EQUAL(context_usage(context).ioctls - before, 1);
}

/* ---- Denied GPUs ---- */

static struct context *open_narrow(void)
{
	struct context *context = tnr_zalloc(sizeof(*context));
	struct nv_rm_alloc root = { .class_id = NV01_ROOT_CLIENT };

	use_key("narrow.key");
	context->abi = tnr_abi_find("535");
	context->ctl = open_node("nvidiactl");
	CHECK(!rm_escape(context->ctl, NV_ESC_RM_ALLOC, &root, sizeof(root)));
	context->client = root.object;
	return context;
}

static void denied_not_listed(int variant tnr_unused)
{
	static const uint32_t lists[][2] = {
		{ NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS, 128 },
		{ NV0000_CTRL_CMD_GPU_GET_PROBED_IDS, 256 },
	};
	struct context *context = open_narrow();

	CHECK_EQUAL(count_gpus(), 1);
	CHECK(open("/dev/nvidia0", O_RDWR) < 0);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		uint32_t ids[2 * TNR_MAX_GPUS];

		CHECK_EQUAL(rm_control(context, context->client, lists[i][0],
				       ids, lists[i][1]),
			    NV_OK);
		CHECK_EQUAL(ids[0], SECOND_GPU_ID);
		CHECK_EQUAL(ids[1], NV0000_CTRL_GPU_INVALID_ID);
	}
}

static void check_attaching(struct context *context, uint32_t id,
			    uint32_t instance, uint32_t expected)
{
	uint32_t ids[TNR_MAX_GPUS + 1] = { id, NV0000_CTRL_GPU_INVALID_ID };
	uint32_t info[8] = { id }, handle;

	CHECK_EQUAL(rm_control(context, context->client,
			       NV0000_CTRL_CMD_GPU_ATTACH_IDS, ids,
			       sizeof(ids)),
		    expected);
	CHECK_EQUAL(rm_control(context, context->client,
			       NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2, info,
			       sizeof(info)),
		    expected);
	CHECK_EQUAL(rm_escape(open_node("nvidiactl"), NV_ESC_ATTACH_GPUS_TO_FD,
			      &id, sizeof(id)),
		    expected ? -EINVAL : 0);
	CHECK_EQUAL(rm_try_alloc(context, context->ctl, context->client,
				 NV01_DEVICE_0, &instance, sizeof(instance),
				 &handle),
		    expected);
}

static void denied_not_attached(int variant tnr_unused)
{
	struct context *context = open_narrow();

	check_attaching(context, FIRST_GPU_ID, 0,
			NV_ERR_INSUFFICIENT_PERMISSIONS);
	check_attaching(context, SECOND_GPU_ID, 1, NV_OK);
}

static void denied_not_registered(int variant tnr_unused)
{
	struct context *context = open_narrow();
	int uvm = open_node("nvidia-uvm");
	uint64_t flags = 0;
	uint8_t uuid[16];

	CHECK_EQUAL(uvm_call(context, uvm, UVM_INITIALIZE, &flags, 8), NV_OK);
	/* A simulated GPU's UUID ends with its minor. */
	memset(uuid, 0x51, sizeof(uuid));
	uuid[15] = 0;
	CHECK_EQUAL(uvm_call(context, uvm, UVM_REGISTER_GPU, uuid, 16),
		    NV_ERR_INSUFFICIENT_PERMISSIONS);
	uuid[15] = 3;
	CHECK_EQUAL(uvm_call(context, uvm, UVM_REGISTER_GPU, uuid, 16), NV_OK);
}

/* ---- Limits. The variant is the class of the memory. ---- */

static struct context *open_small(void)
{
	use_key("small.key");
	return context_open_bare(0);
}

static bool fits(struct context *context, uint32_t class_id, uint64_t size)
{
	uint32_t handle, status = try_memory(context, class_id, size, &handle);

	if (status == NV_ERR_NO_MEMORY)
		return false;
	CHECK_EQUAL(status, NV_OK);
	CHECK_EQUAL(rm_free(context, context->device, handle), NV_OK);
	return true;
}

/* The worker of the case before this one may still be ending. */
static void await_room(struct context *context, uint32_t class_id)
{
	while (!fits(context, class_id, LIMIT))
		case_sleep(10);
}

static void limit_is_exact(int class_id)
{
	struct context *context = open_small();
	uint32_t handle;

	await_room(context, class_id);
	CHECK(!fits(context, class_id, LIMIT + 1));
	CHECK(!fits(context, class_id, UINT64_MAX));
	handle = new_memory(context, class_id, LIMIT - PAGE);
	CHECK(fits(context, class_id, PAGE));
	CHECK(!fits(context, class_id, 2 * PAGE));

	/* A call that the driver fails costs nothing. */
	CHECK_EQUAL(rm_free(context, context->device, handle), NV_OK);
	context->last_handle = context->subdevice - 1;
	CHECK_EQUAL(try_memory(context, class_id, LIMIT, &handle),
		    STATUS_DUPLICATE_HANDLE);
	CHECK(fits(context, class_id, LIMIT));
}

static void limit_counts_registered(int variant tnr_unused)
{
	struct context *context = open_small();
	void *bytes = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct buffer buffer;

	await_room(context, NV01_MEMORY_SYSTEM);
	new_memory(context, NV01_MEMORY_SYSTEM, LIMIT - MIB);
	CHECK(!buffer_register(context, &buffer, bytes, 2 * MIB));
	buffer_alloc(context, BUFFER_PINNED, MIB);
	CHECK(!fits(context, NV01_MEMORY_SYSTEM, PAGE));
}

static void limit_follows_duplicates(int class_id)
{
	struct context *context = open_small();
	uint32_t original, copy;

	await_room(context, class_id);
	original = new_memory(context, class_id, LIMIT);
	CHECK_EQUAL(duplicate(context, context->client, original, &copy),
		    NV_OK);
	CHECK_EQUAL(rm_free(context, context->device, original), NV_OK);
	CHECK(!fits(context, class_id, PAGE));
	CHECK_EQUAL(rm_free(context, context->device, copy), NV_OK);
	CHECK(fits(context, class_id, LIMIT));
}

static void limit_follows_cascades(int class_id)
{
	struct context *watcher = open_small(), *context = open_small();

	await_room(watcher, class_id);
	new_memory(context, class_id, LIMIT);
	CHECK(!fits(watcher, class_id, PAGE));
	CHECK_EQUAL(rm_free(context, context->client, context->device), NV_OK);
	CHECK(fits(watcher, class_id, LIMIT));

	context = open_small();
	new_memory(context, class_id, LIMIT);
	close(context->gpu);
	close(context->ctl);
	await_room(watcher, class_id);
}

static void hold_all(int socket, void *class_id)
{
	struct context *context = open_small();

	await_room(context, *(int *)class_id);
	new_memory(context, *(int *)class_id, LIMIT);
	peer_send(socket, 0);
	pause();
}

static void take_twice_the_limit(int socket tnr_unused, void *class_id)
{
	new_memory(context_open_bare(0), *(int *)class_id, 2 * LIMIT);
}

static void limit_spans_processes(int class_id)
{
	struct peer holder = peer_start(hold_all, &class_id), stranger;
	struct context *context;

	peer_receive(holder.socket);
	stranger = peer_start(take_twice_the_limit, &class_id);
	peer_join(&stranger);

	context = open_small();
	CHECK(!fits(context, class_id, PAGE));
	peer_kill(&holder);
	await_room(context, class_id);
}

/* ---- Mappings ---- */

static uint64_t map_page(const struct context *context, uint32_t memory)
{
	struct nv_rm_map_memory call = { .client = context->client,
					 .device = context->device,
					 .memory = memory,
					 .offset = 0x123,
					 .length = 16,
					 .fd = open_node("nvidiactl") };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_MAP_MEMORY, &call,
			 sizeof(call)));
	CHECK_EQUAL(call.status, NV_OK);
	return call.map_id;
}

static uint32_t unmap_page(const struct context *context, uint32_t memory,
			   uint64_t map_id)
{
	struct nv_rm_unmap_memory call = { .client = context->client,
					   .device = context->device,
					   .memory = memory,
					   .map_id = map_id };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_UNMAP_MEMORY, &call,
			 sizeof(call)));
	CHECK_EQUAL(call.map_id, map_id);
	return call.status;
}

static void map_ids_hide_addresses(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t memory = new_memory(context, NV01_MEMORY_SYSTEM, PAGE);
	uint64_t map_id = map_page(context, memory);

	CHECK_THAT(map_id, <, SIM_FIRST_MAP_ID);
	CHECK_EQUAL(map_id % PAGE, 0x123);
	CHECK_EQUAL(unmap_page(context, memory, map_id), NV_OK);
	CHECK_EQUAL(unmap_page(context, memory, map_id), STATUS_NOT_FOUND);
}

/* The forwarder ends a region before its memory goes, but not its subdevice. */
static void window_keeps_subdevice(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	struct buffer buffer = buffer_alloc(context, BUFFER_MAPPED_VIDEO, PAGE);

	CHECK_EQUAL(rm_free(context, context->device, context->subdevice),
		    NV_ERR_STATE_IN_USE);
	buffer_free(context, &buffer);
	CHECK_EQUAL(rm_free(context, context->device, context->subdevice),
		    NV_OK);
}

static void free_parents_device(int socket tnr_unused, void *argument)
{
	const struct context *context = argument;

	CHECK_EQUAL(rm_free(context, context->client, context->device),
		    NV_ERR_INVALID_CLIENT);
}

static void window_safe_from_child(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	struct peer child;

	buffer_alloc(context, BUFFER_MAPPED_VIDEO, PAGE);
	child = peer_start(free_parents_device, context);
	peer_join(&child);
}

static void too_many_clients(int variant tnr_unused)
{
	int ctl = open_node("nvidiactl"), count = -1;
	struct nv_rm_alloc call;

	do {
		call = (struct nv_rm_alloc){ .class_id = NV01_ROOT_CLIENT };
		CHECK(!rm_escape(ctl, NV_ESC_RM_ALLOC, &call, sizeof(call)));
	} while (++count < 2000 && !call.status);
	CHECK_EQUAL(call.status, NV_ERR_INSUFFICIENT_RESOURCES);
	CHECK_EQUAL(count, 1024);
}

/* The script counts the lines that this leaves in the log. */
static void many_refusals(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);

	for (int i = 0; i < 1100; i++)
		CHECK_EQUAL(rm_control(context, context->subdevice, 0x20807777,
				       NULL, 0),
			    NV_ERR_NOT_SUPPORTED);
}

const struct test_case test_cases[] = {
	{ "duplicate-same-key", duplicate_shared, SAME_KEY },
	{ "duplicate-other-key", duplicate_shared, OTHER_KEY },
	{ "import-same-key", import_exported, SAME_KEY },
	{ "import-other-key", import_exported, OTHER_KEY },
	{ "processes-same-key", list_processes, SAME_KEY },
	{ "processes-other-key", list_processes, OTHER_KEY },
	{ "disable-channels-same-key", disable_channels, SAME_KEY },
	{ "disable-channels-other-key", disable_channels, OTHER_KEY },
	{ "free-other-key", free_foreign, OTHER_KEY },
	{ "shares-narrow", shares_narrow, 0 },
	{ "settings-refused", settings_refused, 0 },
	{ "denied-gpu-not-listed", denied_not_listed, 0 },
	{ "denied-gpu-not-attached", denied_not_attached, 0 },
	{ "denied-gpu-not-registered", denied_not_registered, 0 },
	{ "limit-gpu", limit_is_exact, NV01_MEMORY_LOCAL_USER },
	{ "limit-pinned", limit_is_exact, NV01_MEMORY_SYSTEM },
	{ "limit-registered", limit_counts_registered, 0 },
	{ "limit-duplicates", limit_follows_duplicates,
	  NV01_MEMORY_LOCAL_USER },
	{ "limit-cascades", limit_follows_cascades, NV01_MEMORY_LOCAL_USER },
	{ "limit-processes-gpu", limit_spans_processes,
	  NV01_MEMORY_LOCAL_USER },
	{ "limit-processes-pinned", limit_spans_processes, NV01_MEMORY_SYSTEM },
	{ "map-ids-hide-addresses", map_ids_hide_addresses, 0 },
	{ "window-keeps-subdevice", window_keeps_subdevice, 0 },
	{ "window-safe-from-child", window_safe_from_child, 0 },
	{ "too-many-clients", too_many_clients, 0 },
	{ "many-refusals", many_refusals, 0 },
	{ 0 },
};
