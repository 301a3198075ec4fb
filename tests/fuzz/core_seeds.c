// SPDX-License-Identifier: MIT
/* A context with a channel and each kind of memory, which is then put to use. */
#include "lib/abi/abi.h"
#include "lib/abi/machine.h"
#include "tests/fuzz/core.h"
#include "tests/sim/interface.h"

#include <linux/ioctl.h>

#define VERSION "535.261.03"
#define PARAMS_ADDRESS (ARGUMENT_ADDRESS + 64)
#define PAGES 8
#define SIZE (PAGES * TNR_PAGE_SIZE)
#define GPU_ADDRESS(memory) (0x100000 * ((memory) + 1))

/* The memories, in the order of their making. Each one's handle is HANDLE(). */
enum {
	USERMODE,
	RINGS,
	PUSHBUFFER,
	FLAGS,
	REMAPPED,
	PINNED,
	MANAGED,
	POOL
};

#define HANDLE(memory) (0x10 + (memory))
enum {
	CLIENT = 1,
	DEVICE,
	CHANNEL,
	ENGINE
};

static void escape(uint32_t file, uint32_t id, const void *argument,
		   size_t size, const void *params, size_t params_size)
{
	uint8_t padded[PARAMS_ADDRESS - ARGUMENT_ADDRESS] = { 0 };

	SEED(STEP_IOCTL, file,
	     _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, id, size));
	seed_append(memcpy(padded, argument, size),
		    params ? sizeof(padded) : size);
	seed_append(params, params_size);
	SEED(STEP_ANSWER, 0, 1, 0, 0);
}

static void alloc_under(uint32_t parent, uint32_t handle, uint32_t class_id,
			const void *params, size_t size)
{
	struct nv_rm_alloc call = { .client = CLIENT,
				    .parent = parent,
				    .object = handle,
				    .class_id = class_id,
				    .params = params ? PARAMS_ADDRESS : 0 };

	escape(FILE_CTL, NV_ESC_RM_ALLOC, &call, sizeof(call), params, size);
}

static void alloc(uint32_t handle, uint32_t class_id, const void *params,
		  size_t size)
{
	alloc_under(tnr_min(handle - 1, DEVICE), handle, class_id, params,
		    size);
}

static void give_gpu_address(uint32_t memory)
{
	const struct tnr_row *row = tnr_abi_row(tnr_abi_find(VERSION),
						TNR_ABI_UVM,
						UVM_MAP_EXTERNAL_ALLOCATION);
	uint32_t tail = row->size - sizeof(struct nv_uvm_map_external_tail);

	/* The long argument stays out of the seed: the answer fills its end. */
	SEED(STEP_IOCTL, FILE_UVM, row->id, GPU_ADDRESS(memory), 0, SIZE, 0);
	SEED(STEP_ANSWER, 0, 0, tail + 4, CLIENT, 0, tail + 8, HANDLE(memory));
}

static void map(uint32_t memory, uint32_t class_id, uint32_t coherency)
{
	uint32_t params[NV_MEMORY_ATTR_AT / 4 + 1] = {
		[NV_MEMORY_ATTR_AT / 4] = coherency << NV_ATTR_COHERENCY_SHIFT
	};
	struct nv_rm_map_memory call = { .client = CLIENT,
					 .memory = HANDLE(memory),
					 .length = SIZE,
					 .fd = class_id == NV01_MEMORY_SYSTEM ?
						       FILE_CTL :
						       FILE_GPU };

	alloc(HANDLE(memory), class_id, params, sizeof(params));
	escape(FILE_CTL, NV_ESC_RM_MAP_MEMORY, &call, sizeof(call), NULL, 0);
	give_gpu_address(memory);
}

static void register_memory(uint32_t memory, uint64_t page)
{
	struct nv_rm_alloc_memory call = {
		.client = CLIENT,
		.parent = DEVICE,
		.object = HANDLE(memory),
		.class_id = NV01_MEMORY_SYSTEM_OS_DESCRIPTOR,
		.memory = page * TNR_PAGE_SIZE,
		.limit = SIZE - 1,
		.fd = -1
	};

	escape(FILE_GPU, NV_ESC_RM_ALLOC_MEMORY, &call, sizeof(call), NULL, 0);
	/* The call is sent only after the upload. */
	SEED(STEP_WAIT, 1);
	SEED(STEP_ANSWER, 0);
}

static void open_channel(void)
{
	struct nv_channel_params params = { .error_memory = HANDLE(FLAGS),
					    .ring_address = GPU_ADDRESS(RINGS),
					    .ring_entries = TNR_PAGE_SIZE / 8,
					    .userd_memory = { HANDLE(RINGS) },
					    .userd_offset = { TNR_PAGE_SIZE } };
	struct nv_rm_control control = {
		.client = CLIENT,
		.object = CHANNEL,
		.command = NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
		.params = PARAMS_ADDRESS,
		.params_size = 4
	};

	alloc(CHANNEL, CLASS_CHANNEL, &params, sizeof(params));
	alloc_under(CHANNEL, ENGINE, CLASS_COPY, NULL, 0);
	/* Both queries were made ahead. The first is passed over. */
	SEED(STEP_ANSWER, 0);
	escape(FILE_CTL, NV_ESC_RM_CONTROL, &control, sizeof(control), NULL, 0);
}

static void open_context(bool borrows)
{
	for (uint32_t file = FILE_CTL; file <= FILE_GPU; file++) {
		SEED(STEP_OPEN, file);
		SEED(STEP_ANSWER, 0);
		/* For the preopened file that follows. */
		if (file != FILE_UVM)
			SEED(STEP_ANSWER, 0);
	}
	alloc(CLIENT, NV01_ROOT_CLIENT, NULL, 0);
	alloc(DEVICE, NV01_DEVICE_0, NULL, 0);
	map(USERMODE, CLASS_USERMODE, 0);
	map(RINGS, NV01_MEMORY_LOCAL_USER, 0);
	map(PUSHBUFFER, NV01_MEMORY_SYSTEM, NV_COHERENCY_WRITE_COMBINE);
	map(FLAGS, NV01_MEMORY_SYSTEM, NV_COHERENCY_CACHED);
	register_memory(REMAPPED, borrows ? 5 : 1);
	register_memory(PINNED, 2);
	SEED(STEP_MAP_UVM, PAGES, GPU_ADDRESS(MANAGED));
	SEED(STEP_IOCTL, FILE_UVM, UVM_ALLOC_SEMAPHORE_POOL, GPU_ADDRESS(POOL),
	     0, SIZE, 0);
	SEED(STEP_ANSWER, 0);
	SEED(STEP_MAP_UVM, PAGES, GPU_ADDRESS(POOL));
	open_channel();
}

static void launch(uint32_t index, uint32_t put)
{
	SEED(STEP_STORE, PUSHBUFFER, 16 * index, 1, 2, 3, 4);
	SEED(STEP_STORE, RINGS, 8 * index, GPU_ADDRESS(PUSHBUFFER) + 16 * index,
	     4 << (ENTRY_LENGTH_SHIFT - 32));
	SEED(STEP_STORE, RINGS, TNR_PAGE_SIZE + NV_USERD_GP_PUT, put);
}

static void fetch(uint32_t memory, uint32_t page, bool write, bool changed)
{
	static const uint8_t content[TNR_PAGE_SIZE] = { 1 };

	SEED(STEP_FAULT, memory, page, write);
	SEED(STEP_WAIT, 1);
	if (write && memory == MANAGED)
		SEED(TNR_FRAME_TURN_GRANT, 1, 0);
	SEED(TNR_FRAME_CONTENT, memory, page, page ? 4 : 1, 0, changed, 0);
	seed_append(content, changed ? sizeof(content) : 0);
	SEED(TNR_FRAME_COMMIT, 0, 0);
}

static void use(uint32_t memory)
{
	fetch(memory, 0, true, false);
	fetch(memory, 1, false, memory == REMAPPED);
	SEED(STEP_STORE, memory, 60, 1, 2);
	launch(0, 1);
	launch(1, 200);
	SEED(STEP_WAIT, 1000);
	SEED(TNR_FRAME_WORD, RINGS, 1, TNR_PAGE_SIZE + NV_USERD_GP_GET, 0);
	SEED(TNR_FRAME_PATCH, memory, 0, 2, 0);
	seed_patch(3, UINT64_MAX);
	seed_patch(1, 0xf0);
	SEED(TNR_FRAME_PATCH, memory, 0, 1, 1);
	seed_patch(2, 0xff);
	SEED(TNR_FRAME_COMMIT, 1, 0);
	SEED(TNR_FRAME_EVENT, 2, 0);
	SEED(TNR_FRAME_CLOCK, USERMODE, 0, 1, 2);
	SEED(TNR_FRAME_IDLE, 1, 0);
	SEED(STEP_WAIT, 1000000);
	if (memory == PINNED)
		return;
	SEED(TNR_FRAME_STALE, memory, 0, 2, 0);
	fetch(memory, 0, false, false);
	/* The port says that I/O holds this page. */
	SEED(TNR_FRAME_STALE, memory, 3, 1, 0);
	SEED(TNR_FRAME_COMMIT, 1, 0);
	SEED(TNR_FRAME_CONTENT, memory, 3, 1, 0, 0, 0);
	SEED(TNR_FRAME_LOST, memory, 2, 1, 0);
}

static void tear_down(uint32_t memory)
{
	struct nv_rm_unmap_memory unmap = { .client = CLIENT,
					    .memory = HANDLE(memory) };
	struct nv_rm_free freed = { CLIENT, DEVICE, HANDLE(memory), 0 };

	SEED(STEP_IOCTL, FILE_UVM, UVM_FREE, GPU_ADDRESS(memory), 0, SIZE, 0);
	SEED(STEP_ANSWER, 0);
	escape(FILE_CTL, NV_ESC_RM_UNMAP_MEMORY, &unmap, sizeof(unmap), NULL,
	       0);
	escape(FILE_CTL, NV_ESC_RM_FREE, &freed, sizeof(freed), NULL, 0);
	SEED(STEP_UNMAP, memory);
	SEED(STEP_CLOSE, FILE_CTL);
}

/* Regions that are not UVM's have no address, which is not the address 0. */
static void write_pool_at_zero(void)
{
	seed_begin(VERSION);
	open_context(false);
	SEED(STEP_IOCTL, FILE_UVM, UVM_ALLOC_SEMAPHORE_POOL, 0, 0, SIZE, 0);
	SEED(STEP_ANSWER, 0);
	SEED(STEP_IOCTL, FILE_UVM, UVM_FREE, 0, 0, SIZE, 0);
	SEED(STEP_ANSWER, 0);
	SEED(STEP_CLOSE, FILE_CTL);
	seed_end();
}

static void write_life(uint32_t memory, bool borrows)
{
	seed_begin(VERSION);
	open_context(borrows);
	use(memory);
	tear_down(memory);
	seed_end();
}

void fuzz_write_seeds(void)
{
	for (uint32_t memory = USERMODE; memory <= POOL; memory++)
		write_life(memory, false);
	write_life(REMAPPED, true);
	write_pool_at_zero();
}
