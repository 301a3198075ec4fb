/* SPDX-License-Identifier: MIT */
/* Each kind of memory that CUDA has. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/client/client.h"

/* The attributes and flags that libcuda passes. */
#define ATTR_VIDEO 0x11800000
#define ATTR_CACHED 0x2a800000
#define ATTR_WRITE_COMBINED 0x4a800000
#define ATTR2_GPU_CACHEABLE 0x5
#define ATTR2_GPU_UNCACHED 0x9
#define DESCRIPTOR_FLAGS 0x40001010

#define READ_WRITE (PROT_READ | PROT_WRITE)

const char *buffer_kind_name(enum buffer_kind kind)
{
	static const char *const names[] = {
		[BUFFER_VIDEO] = "video",
		[BUFFER_MAPPED_VIDEO] = "mapped video",
		[BUFFER_CACHED] = "cached",
		[BUFFER_COUNTERS] = "counters",
		[BUFFER_WRITE_COMBINED] = "write-combined",
		[BUFFER_POOL] = "pool",
		[BUFFER_PINNED] = "pinned",
		[BUFFER_HEAP] = "heap",
		[BUFFER_MANAGED] = "managed",
		[BUFFER_REGISTERED] = "registered",
	};

	return names[kind];
}

static void *map_or_fail(void *address, size_t size, int protection, int flags,
			 int fd, uint64_t offset)
{
	address = mmap(address, size, protection,
		       flags | (address ? MAP_FIXED : 0), fd, offset);
	if (address == MAP_FAILED)
		FAIL("cannot map %zu bytes: %m", size);
	return address;
}

static void *reserve(void *address, size_t size)
{
	return map_or_fail(address, size, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void call_on_range(const struct context *context, uint32_t command,
			  const struct buffer *buffer)
{
	uint64_t range[] = { address_of(buffer->bytes), buffer->size };

	CHECK_EQUAL(uvm_call(context, context->uvm, command, range,
			     sizeof(range)),
		    NV_OK);
}

static void give_gpu_address(const struct context *context,
			     const struct buffer *buffer)
{
	const struct nv_uvm_range range = { address_of(buffer->bytes),
					    buffer->size, 0 };
	const struct nv_uvm_map_external_tail tail = { context->ctl,
						       context->client,
						       buffer->handle, 0 };
	size_t size = uvm_size(context, UVM_MAP_EXTERNAL_ALLOCATION);
	uint8_t *params = tnr_zalloc(size);

	call_on_range(context, COMMAND_CREATE_RANGE, buffer);

	/* Between the range and the tail: a list of GPUs, and its length. */
	memcpy(params, &range, sizeof(range));
	memcpy(params + sizeof(range), context->uuid, sizeof(context->uuid));
	tnr_put64(params, size - sizeof(tail) - 8, 1);
	memcpy(params + size - sizeof(tail), &tail, sizeof(tail));
	CHECK_EQUAL(uvm_call(context, context->uvm, UVM_MAP_EXTERNAL_ALLOCATION,
			     params, size),
		    NV_OK);
	free(params);
}

static void alloc_from_driver(struct context *context, struct buffer *buffer)
{
	bool video = buffer->kind == BUFFER_VIDEO ||
		     buffer->kind == BUFFER_MAPPED_VIDEO;
	uint32_t attributes = ATTR_VIDEO;
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };

	if (!video)
		attributes = buffer->kind == BUFFER_WRITE_COMBINED ?
				     ATTR_WRITE_COMBINED :
				     ATTR_CACHED;
	if (!video)
		tnr_put32(params, NV_MEMORY_ATTR2_AT,
			  buffer->kind == BUFFER_COUNTERS ?
				  ATTR2_GPU_CACHEABLE :
				  ATTR2_GPU_UNCACHED);
	tnr_put32(params, 0, context->client);
	tnr_put32(params, NV_MEMORY_ATTR_AT, attributes);
	tnr_put64(params, MEMORY_SIZE_AT, buffer->size);
	buffer->handle =
		rm_alloc(context, context->device,
			 video ? NV01_MEMORY_LOCAL_USER : NV01_MEMORY_SYSTEM,
			 params, sizeof(params));

	buffer->bytes = reserve(buffer->bytes, buffer->size);
	if (buffer->kind == BUFFER_VIDEO)
		return;
	CHECK_EQUAL(rm_address_space(context, buffer->handle, MAP_USUAL),
		    video ? SPACE_VIDEO : SPACE_SYSTEM);
	rm_map(context, buffer->handle, video, buffer->bytes, buffer->size,
	       READ_WRITE, &buffer->map_id);
}

static void alloc_from_uvm(const struct context *context, struct buffer *buffer)
{
	buffer->bytes = reserve(buffer->bytes, buffer->size);
	if (buffer->kind == BUFFER_POOL)
		call_on_range(context, UVM_ALLOC_SEMAPHORE_POOL, buffer);
	map_or_fail(buffer->bytes, buffer->size, READ_WRITE, MAP_SHARED,
		    context->uvm, address_of(buffer->bytes));
	call_on_range(context, COMMAND_VALIDATE_RANGE, buffer);
}

static bool describe_to_driver(struct context *context, struct buffer *buffer)
{
	struct nv_rm_alloc_memory call = {
		.client = context->client,
		.parent = context->device,
		.object = ++context->last_handle,
		.class_id = NV01_MEMORY_SYSTEM_OS_DESCRIPTOR,
		.flags = DESCRIPTOR_FLAGS,
		.memory = address_of(buffer->bytes),
		.limit = buffer->size - 1,
		.fd = -1,
	};

	if (rm_escape(context->gpu, NV_ESC_RM_ALLOC_MEMORY, &call,
		      sizeof(call)) ||
	    call.status)
		return false;
	CHECK_EQUAL(call.memory, address_of(buffer->bytes));
	buffer->handle = call.object;
	give_gpu_address(context, buffer);
	return true;
}

struct buffer buffer_alloc_at(struct context *context, enum buffer_kind kind,
			      size_t size, void *address)
{
	struct buffer buffer = { .kind = kind,
				 .bytes = address,
				 .size = ROUND_UP(size, PAGE) };

	switch (kind) {
	case BUFFER_POOL:
	case BUFFER_MANAGED:
		alloc_from_uvm(context, &buffer);
		break;
	case BUFFER_PINNED:
		buffer.bytes = map_or_fail(address, buffer.size, READ_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		CHECK(describe_to_driver(context, &buffer));
		break;
	case BUFFER_HEAP:
		buffer.bytes = aligned_alloc(PAGE, buffer.size);
		CHECK(buffer.bytes && !address);
		memset(buffer.bytes, 0, buffer.size);
		CHECK(describe_to_driver(context, &buffer));
		break;
	default:
		alloc_from_driver(context, &buffer);
		give_gpu_address(context, &buffer);
	}
	return buffer;
}

struct buffer buffer_alloc(struct context *context, enum buffer_kind kind,
			   size_t size)
{
	return buffer_alloc_at(context, kind, size, NULL);
}

struct buffer buffer_alloc_notifier(struct context *context)
{
	struct buffer buffer = { .kind = BUFFER_CACHED, .size = PAGE };

	alloc_from_driver(context, &buffer);
	return buffer;
}

struct buffer buffer_adopt(struct context *context, uint32_t handle,
			   size_t size)
{
	struct buffer buffer = { .kind = BUFFER_VIDEO,
				 .bytes = reserve(NULL, size),
				 .size = size,
				 .handle = handle };

	give_gpu_address(context, &buffer);
	return buffer;
}

bool buffer_register(struct context *context, struct buffer *buffer,
		     void *bytes, size_t size)
{
	size_t in_page = address_of(bytes) % PAGE;

	*buffer = (struct buffer){ .kind = BUFFER_REGISTERED,
				   .bytes = (uint8_t *)bytes - in_page,
				   .size = ROUND_UP(in_page + size, PAGE) };
	return describe_to_driver(context, buffer);
}

static void forget_mapping(const struct context *context,
			   const struct buffer *buffer)
{
	struct nv_rm_unmap_memory call = { .client = context->client,
					   .device = context->device,
					   .memory = buffer->handle,
					   .map_id = buffer->map_id };

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_UNMAP_MEMORY, &call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call.status, NV_OK);
}

void buffer_free(struct context *context, struct buffer *buffer)
{
	if (buffer->kind != BUFFER_MANAGED)
		call_on_range(context, UVM_FREE, buffer);
	if (buffer->map_id)
		forget_mapping(context, buffer);
	if (buffer->handle)
		CHECK_EQUAL(rm_free(context, context->device, buffer->handle),
			    NV_OK);

	/* Like libcuda, this keeps the addresses by mapping over them. */
	if (buffer->kind == BUFFER_HEAP)
		free(buffer->bytes);
	else if (buffer->kind != BUFFER_REGISTERED)
		reserve(buffer->bytes, buffer->size);
}

uint64_t buffer_presence(const struct context *context,
			 const struct buffer *buffer)
{
	struct sim_presence params = { address_of(buffer->bytes), buffer->size,
				       0 };

	CHECK_EQUAL(rm_control(context, context->subdevice,
			       SIM_CONTROL_PRESENCE, &params, sizeof(params)),
		    NV_OK);
	return params.pages;
}

void pattern_fill(void *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at < size; at += 8)
		tnr_put64(bytes, at, sim_pattern(seed, at / 8));
}

bool pattern_holds(const void *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at < size; at += 8) {
		uint64_t found = tnr_get64(bytes, at);

		if (found != sim_pattern(seed, at / 8)) {
			case_note("offset %#zx of %#zx holds %#lx, not %#lx",
				  at, size, found, sim_pattern(seed, at / 8));
			return false;
		}
	}
	return true;
}
