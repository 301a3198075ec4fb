// SPDX-License-Identifier: MIT
/*
 * It finds the buffers of a call by itself, without lib/abi/plan.c, and reads
 * and writes each as far as the driver would. The tables are taken on trust:
 * scripts/check-abi holds them against NVIDIA's source.
 */
#include "tests/fuzz/driver.h"
#include "gpud/driver/driver.h"
#include "lib/abi/nvidia.h"
#include "tests/fuzz/holdings.h"
#include "tests/fuzz/require.h"

#include <errno.h>
#include <linux/ioctl.h>

/* Above any real descriptor, and any id in a seed. */
#define FIRST_FD 0x123400
#define MAX_FILES 64

static struct driver {
	const struct tnr_abi *abi;
	struct {
		bool open;
		uint32_t node;
	} files[MAX_FILES];
	unsigned int file_count, client_count;
} driver;

void driver_reset(const struct tnr_abi *abi)
{
	driver = (struct driver){ .abi = abi };
}

static bool is_open(int fd)
{
	return fd >= FIRST_FD && fd < FIRST_FD + MAX_FILES &&
	       driver.files[fd - FIRST_FD].open;
}

int tnr_driver_open(uint32_t node)
{
	if (driver.file_count == MAX_FILES)
		return -EMFILE;
	driver.files[driver.file_count].open = true;
	driver.files[driver.file_count].node = node;
	return FIRST_FD + driver.file_count++;
}

void tnr_driver_close(int fd)
{
	REQUIRE(is_open(fd));
	driver.files[fd - FIRST_FD].open = false;
}

/* Returns the bytes at @address, which must be the worker's to give. */
static uint8_t *touch(uint64_t address, uint64_t size)
{
	volatile uint8_t *bytes = (uint8_t *)(uintptr_t)address;

	REQUIRE(!address || holdings_have_block(address, size));
	if (address && size) {
		bytes[0] = bytes[0];
		bytes[size - 1] = bytes[size - 1];
	}
	return (uint8_t *)bytes;
}

static void touch_buffer(const struct tnr_field *field, const uint8_t *params)
{
	uint64_t count = 1;

	if (field->count_size == 2)
		count = params[field->count_at] | params[field->count_at + 1]
							  << 8;
	else if (field->count_size)
		count = tnr_get32(params, field->count_at);
	if (field->count_squared)
		count = tnr_min(count * count, UINT32_MAX);
	touch(tnr_get64(params, field->at), count * field->element);
}

static void use_fields(const struct tnr_row *row, const uint8_t *params,
		       size_t size)
{
	for (const struct tnr_field *field = row->fields;
	     params && field && field->kind != TNR_FIELD_END; field++) {
		uint32_t value = tnr_get32(params, field->at);

		/* The short form of RM_ALLOC has no rights. */
		if (row->id == NV_ESC_RM_ALLOC && size == NV_SHORT_ALLOC_SIZE &&
		    field->kind == TNR_FIELD_POINTER)
			continue;
		if (field->kind == TNR_FIELD_POINTER)
			touch_buffer(field, params);
		if (field->kind == TNR_FIELD_UNUSED_POINTER)
			REQUIRE(!tnr_get64(params, field->at));
		if (field->kind == TNR_FIELD_FD)
			REQUIRE(value == UINT32_MAX || is_open(value));
		if (field->kind == TNR_FIELD_CLIENT)
			REQUIRE(!value || value - DRIVER_FIRST_CLIENT <
						  driver.client_count);
	}
}

static uint8_t *use(enum tnr_abi_table table, uint32_t id, uint64_t address,
		    const uint32_t *stated_size)
{
	const struct tnr_row *row = tnr_abi_row(driver.abi, table, id);
	uint8_t *params;
	size_t size;

	REQUIRE(row);
	size = stated_size ? *stated_size : row->size;
	params = touch(address, size);
	use_fields(row, params, size);
	return params;
}

static void use_alloc(struct nv_rm_alloc *alloc, size_t size)
{
	const uint8_t *params =
		use(TNR_ABI_CLASS, alloc->class_id, alloc->params, NULL);

	REQUIRE(size < sizeof(*alloc) ||
		!(alloc->flags & NV_ALLOC_FLAG_SERIALIZED));
	if (alloc->class_id == NV01_EVENT && params)
		REQUIRE(tnr_get32(params, NV_EVENT_CLASS_AT) ==
			NV01_EVENT_OS_EVENT);
	if (nv_is_root_class(alloc->class_id))
		alloc->object = DRIVER_FIRST_CLIENT + driver.client_count++;
}

static void use_memory(const struct nv_rm_alloc_memory *alloc)
{
	if (alloc->class_id != NV01_MEMORY_SYSTEM_OS_DESCRIPTOR)
		REQUIRE(!alloc->memory);
	else
		REQUIRE(alloc->limit != UINT64_MAX &&
			holdings_have_mapping(alloc->memory, alloc->limit + 1));
}

static void use_heap(const void *heap)
{
	uint32_t function = tnr_get32(heap, NV_HEAP_FUNCTION_AT);

	REQUIRE(function == NV_HEAP_INFO ||
		(function == NV_HEAP_ALLOC_SIZE &&
		 !tnr_get64(heap, NV_HEAP_ADDRESS_AT)));
}

static void use_control(const struct nv_rm_control *control)
{
	REQUIRE(!(control->flags & NV_CONTROL_FLAG_SERIALIZED));
	use(TNR_ABI_CONTROL, control->command, control->params,
	    &control->params_size);
}

/* The worker's own calls lie on its stack, and no client chooses their content. */
static bool is_own_call(uint32_t request, const struct nv_rm_control *control)
{
	return request == NV_RM_CONTROL &&
	       !holdings_have_block((uintptr_t)control, sizeof(*control)) &&
	       (control->command ==
			NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN ||
		control->command == NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS ||
		control->command == NVB06F_CTRL_CMD_GET_CHANNEL_HW_STATE);
}

int tnr_driver_ioctl(int fd, uint32_t request, void *argument)
{
	uint32_t size = _IOC_SIZE(request), escape = _IOC_NR(request);

	REQUIRE(is_open(fd));
	if (driver.files[fd - FIRST_FD].node == TNR_NODE_UVM) {
		use(TNR_ABI_UVM, request, (uintptr_t)argument, NULL);
		REQUIRE(request != UVM_INITIALIZE ||
			tnr_get64(argument, 0) & UVM_INIT_FLAGS_DISABLE_HMM);
		return 0;
	}

	if (is_own_call(request, argument))
		return 0;
	use(TNR_ABI_ESCAPE, escape, (uintptr_t)argument, &size);
	REQUIRE(escape != NV_ESC_SYS_PARAMS);
	if (escape == NV_ESC_RM_CONTROL)
		use_control(argument);
	else if (escape == NV_ESC_RM_ALLOC)
		use_alloc(argument, size);
	else if (escape == NV_ESC_RM_ALLOC_MEMORY)
		use_memory(argument);
	else if (escape == NV_ESC_RM_VID_HEAP_CONTROL)
		use_heap(argument);
	return 0;
}

/* Managed memory lands elsewhere than was asked, which the worker allows. */
int tnr_driver_map(int fd, void **address, size_t size,
		   bool writable tnr_unused)
{
	REQUIRE(is_open(fd));
	*address = holdings_map(size);
	return *address ? 0 : -ENOMEM;
}

void tnr_driver_unmap(void *address, size_t size)
{
	holdings_unmap(address, size);
}

uint64_t tnr_driver_clock(const void *usermode)
{
	return tnr_get64(usermode, NV_USERMODE_TIME_LOW);
}

void tnr_driver_ring(void *usermode, uint32_t submit_token)
{
	REQUIRE(holdings_have_mapping((uintptr_t)usermode, TNR_PAGE_SIZE));
	tnr_put32(usermode, NV_USERMODE_DOORBELL, submit_token);
}

int tnr_driver_poll(int fd)
{
	REQUIRE(is_open(fd));
	return 0;
}

void tnr_driver_resident(const void *address, size_t pages, bool *resident)
{
	REQUIRE(holdings_have_mapping((uintptr_t)address,
				      pages * TNR_PAGE_SIZE));
	for (size_t i = 0; i < pages; i++)
		resident[i] = !tnr_get32(address, i * TNR_PAGE_SIZE);
}
