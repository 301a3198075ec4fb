// SPDX-License-Identifier: MIT
/* Memory under several handles, and channels as graphics makes them. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/client.h"

#define SIZE (16 * PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

enum way {
	BY_DUPLICATE,
	BY_FILE,
};

static uint8_t *map(const struct context *context, uint32_t handle)
{
	return rm_map(context, handle, false, NULL, SIZE, READ_WRITE, NULL);
}

static uint32_t make_alias(struct context *context, uint32_t handle,
			   enum way way)
{
	struct nv_rm_dup_object call = { context->client, context->device,
					 ++context->last_handle,
					 .source_client = context->client,
					 .source_object = handle };
	int fd;

	if (way == BY_DUPLICATE) {
		CHECK(!rm_escape(context->ctl, NV_ESC_RM_DUP_OBJECT, &call,
				 sizeof(call)));
		CHECK_EQUAL(call.status, NV_OK);
		return call.object;
	}
	fd = open_node("nvidiactl");
	CHECK_EQUAL(try_export(context, fd, 3, handle), NV_OK);
	CHECK_EQUAL(try_export(context, fd, 4,
			       alloc_host_memory(context, SIZE)),
		    NV_OK);
	CHECK_EQUAL(try_import(context, fd, 3), NV_OK);
	close(fd);
	return context->last_handle;
}

/* With two copies, a store would show in the other only after a while. */
static void expect_one_copy(uint8_t *one, uint8_t *other)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		pattern_fill(seed % 2 ? one : other, SIZE, seed);
		CHECK(pattern_holds(seed % 2 ? other : one, SIZE, seed));
	}
}

static void one_copy(int way)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	const uint32_t original = alloc_host_memory(context, SIZE);
	const uint32_t alias = make_alias(context, original, way);
	struct buffer on_gpu = buffer_adopt(context, original, SIZE);
	uint8_t *first = map(context, original);

	expect_one_copy(first, map(context, alias));
	push_fill(channel, on_gpu.bytes, SIZE, 77);
	channel_finish(channel);
	CHECK(pattern_holds(first, SIZE, 77));

	CHECK_EQUAL(rm_free(context, context->device, original), NV_OK);
	expect_one_copy(first, map(context, make_alias(context, alias, !way)));
}

/* As cuMemSetAccess() and cuMemUnmap() do it. */
static void content_outlives_mapping(int variant tnr_unused)
{
	struct context *context = context_open();
	const uint32_t original = alloc_host_memory(context, SIZE);

	for (uint64_t seed = 1; seed <= 3; seed++) {
		uint32_t alias = make_alias(context, original, BY_DUPLICATE);
		uint8_t *bytes = map(context, alias);

		CHECK(seed == 1 || pattern_holds(bytes, SIZE, seed - 1));
		pattern_fill(bytes, SIZE, seed);
		CHECK(!munmap(bytes, SIZE));
		CHECK_EQUAL(rm_free(context, context->device, alias), NV_OK);
	}
}

/* Its address comes from RM, and UVM knows nothing of it. */
static struct buffer alloc_for_graphics(struct context *context, size_t size)
{
	const struct tnr_row *row =
		tnr_abi_row(context->abi, TNR_ABI_ESCAPE, ESCAPE_MAP_DMA);
	struct buffer buffer = { BUFFER_CACHED, .size = size,
				 .handle = alloc_host_memory(context, size) };
	const struct map_dma start = { context->client,
				       context->device,
				       context->va_space,
				       buffer.handle,
				       0,
				       size };
	uint64_t call[8] = { 0 };

	buffer.bytes = rm_map(context, buffer.handle, false, NULL, size,
			      READ_WRITE, NULL);
	memcpy(call, &start, sizeof(start));
	tnr_put64(call, row->status_at - 8, address_of(buffer.bytes));
	CHECK(!rm_escape(context->ctl, ESCAPE_MAP_DMA, call, row->size));
	CHECK_EQUAL(tnr_get32(call, row->status_at), NV_OK);
	return buffer;
}

/* The core can read neither its ring nor its commands. */
static void graphics_channel(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer from = alloc_for_graphics(context, SIZE);
	struct buffer to = alloc_for_graphics(context, SIZE);
	struct channel *channel;

	context->rings = alloc_for_graphics(context, context->rings.size);
	context->pushbuffer =
		alloc_for_graphics(context, context->pushbuffer.size);
	context->counters = alloc_for_graphics(context, context->counters.size);
	channel = channel_open(context);
	for (uint64_t seed = 1; seed <= 5; seed++) {
		pattern_fill(from.bytes, SIZE, seed);
		for (int i = 0; i < RING_ENTRIES / 4; i++)
			channel_submit(channel);
		push_copy(channel, to.bytes, from.bytes, SIZE);
		channel_finish(channel);
		CHECK(pattern_holds(to.bytes, SIZE, seed));
	}
}

static void graphics_asks_sizes(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	const int fd = open_registered_node(context);

	for (uint32_t class_id = NV01_MEMORY_LOCAL_PRIVILEGED;
	     class_id <= NV01_MEMORY_LOCAL_USER; class_id++) {
		struct nv_rm_alloc_memory call = {
			context->client,	context->device,
			++context->last_handle, class_id,
			.limit = UINT32_MAX,	.fd = -1
		};

		CHECK(!rm_escape(fd, NV_ESC_RM_ALLOC_MEMORY, &call,
				 sizeof(call)));
		CHECK_EQUAL(call.status, NV_OK);
		CHECK_EQUAL(call.class_id, class_id);
		CHECK_EQUAL(call.limit + 1, context_free_memory(context));
		CHECK_EQUAL(rm_free(context, context->device, call.object),
			    NV_OK);
	}
}

const struct test_case test_cases[] = {
	{ "duplicate-has-one-copy", one_copy, BY_DUPLICATE },
	{ "import-has-one-copy", one_copy, BY_FILE },
	{ "content-outlives-mapping", content_outlives_mapping, 0 },
	{ "graphics-channel", graphics_channel, 0 },
	{ "graphics-asks-sizes", graphics_asks_sizes, 0 },
	{ 0 },
};
