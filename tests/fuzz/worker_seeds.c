// SPDX-License-Identifier: MIT
/* A valid call for each row that is not flat, and a life with memory. */
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"
#include "lib/abi/profile.h"
#include "lib/abi/machine.h"
#include "tests/fuzz/driver.h"
#include "tests/fuzz/worker.h"

#include <linux/ioctl.h>

#define VERSION "580.178.04"
#define CLIENT DRIVER_FIRST_CLIENT
#define ESCAPE(id, size) _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, id, size)

enum {
	CTL = 1,
	GPU,
	UVM
};
enum {
	FLAGS = 1,
	RINGS,
	USERMODE,
	PLAIN,
	PINNED,
	MANAGED
};

enum {
	DEVICE = 1,
	SUBDEVICE,
	CHANNEL
};

#define HOPPER_CHANNEL 0xc86f

static const uint32_t nodes[] = { [CTL] = TNR_NODE_CTL, [UVM] = TNR_NODE_UVM };

static void fill_fields(struct tnr_piece *piece)
{
	tnr_for_each_field(field, piece) {
		if (tnr_get32(piece->data, field->at))
			continue;
		tnr_put32(piece->data, field->at,
			  field->kind == TNR_FIELD_CLIENT ? CLIENT : GPU);
		if (field->kind == TNR_FIELD_POINTER && field->count_size)
			piece->data[field->count_at] = 2;
	}
}

/* @head is the start of the argument. Each field gets a value that passes. */
static void put_pieces(struct tnr_wire_ioctl wire, const void *head,
		       size_t size)
{
	struct tnr_plan plan;

	tnr_plan_start(&plan, tnr_abi_find(VERSION), nodes[wire.file],
		       wire.request);
	for (unsigned int i = 0; i < plan.count; i++) {
		struct tnr_piece *piece = &plan.pieces[i];

		if (!i && head)
			memcpy(piece->data, head, size);
		if (!head || size != sizeof(uint32_t[4]))
			fill_fields(piece);
		tnr_plan_expand(&plan, i);
		seed_append(&piece->size, sizeof(piece->size));
		seed_append(piece->data, piece->size);
	}
	tnr_plan_free(&plan);
}

static void call(struct tnr_wire_ioctl wire, const void *head, size_t size)
{
	seed_step(TNR_FRAME_IOCTL, &wire, sizeof(wire));
	put_pieces(wire, head, size);
	SEED(STEP_WAIT, 10);
}

#define CALL(file_, escape, argument, ...)                              \
	call((struct tnr_wire_ioctl){ 1, file_,                         \
				      ESCAPE(escape, sizeof(argument)), \
				      __VA_ARGS__ },                    \
	     &(argument), sizeof(argument))

static void begin(void)
{
	const uint32_t root[4] = { 0, 0, 0, NV01_ROOT_CLIENT };

	seed_begin(VERSION);
	for (uint32_t file = CTL; file <= UVM; file++)
		seed_step(TNR_FRAME_OPEN,
			  &(struct tnr_wire_open){ .file = file,
						   .node = nodes[file] },
			  sizeof(struct tnr_wire_open));
	SEED(STEP_WAIT, 10);
	SEED(STEP_WAIT, 10);
	call((struct tnr_wire_ioctl){ .file = CTL,
				      .request = ESCAPE(NV_ESC_RM_ALLOC,
							NV_SHORT_ALLOC_SIZE) },
	     root, sizeof(root));
}

static void write_row(enum tnr_abi_table table, const struct tnr_row *row)
{
	struct nv_rm_control control = { .command = row->id,
					 .params = 1,
					 .params_size = row->size };
	struct nv_rm_alloc alloc = { .class_id = row->id, .params = 1 };
	struct tnr_wire_ioctl wire = { .file = UVM, .request = row->id };

	begin();
	if (table == TNR_ABI_ESCAPE) {
		wire.file = row->flags & TNR_ROW_ON_CTL ? CTL : GPU;
		wire.request = ESCAPE(row->id, row->size);
	}
	if (table == TNR_ABI_CONTROL)
		CALL(CTL, NV_ESC_RM_CONTROL, control, 0, 0, 0);
	else if (table == TNR_ABI_CLASS)
		CALL(CTL, NV_ESC_RM_ALLOC, alloc, 0, 0, 0);
	else
		call(wire, NULL, 0);
	SEED(STEP_EVENT, wire.file);
	SEED(TNR_FRAME_CLOSE, wire.file, 0);
	seed_end();
}

static void write_rows(const struct tnr_abi *abi, enum tnr_abi_table table)
{
	const struct tnr_rows *rows = abi->tables[table];

	for (size_t i = 0; rows && i < rows->count; i++) {
		const struct tnr_row *row = &rows->rows[i];

		if (row == tnr_abi_row(tnr_abi_find(VERSION), table, row->id) &&
		    (!i || !(row->flags & TNR_ROW_ANY_SIZE)) &&
		    row->size < UINT16_MAX - 1024)
			write_row(table, row);
	}
}

static void map(uint32_t region, uint32_t flags, uint32_t file)
{
	struct nv_rm_map_memory map = { .length = 4 * TNR_PAGE_SIZE,
					.fd = file };

	CALL(CTL, NV_ESC_RM_MAP_MEMORY, map, region, flags, 0);
}

static void alloc(uint32_t parent, uint32_t handle, uint32_t class_id)
{
	struct nv_rm_alloc call_ = { CLIENT, parent, handle, class_id,
				     .params = 1 };

	CALL(CTL, NV_ESC_RM_ALLOC, call_, 0, 0, 0);
}

static void write_life(uint32_t region)
{
	struct nv_rm_alloc_memory pin = {
		.class_id = NV01_MEMORY_SYSTEM_OS_DESCRIPTOR,
		.limit = TNR_PAGE_SIZE - 1
	};
	struct nv_rm_free freed = { CLIENT, 0, CLIENT, 0 };

	begin();
	alloc(CLIENT, DEVICE, NV01_DEVICE_0);
	alloc(DEVICE, SUBDEVICE, NV20_SUBDEVICE_0);
	alloc(DEVICE, CHANNEL, HOPPER_CHANNEL);
	map(FLAGS, TNR_REGION_FLAGS, CTL);
	map(RINGS, 0, GPU);
	map(USERMODE, TNR_REGION_USERMODE | TNR_REGION_ERRORS, GPU);
	SEED(TNR_FRAME_REGION, PLAIN, 0, 80, 0, 0, 0);
	SEED(TNR_FRAME_REGION, PINNED, 0, 4, 0, 0, 0);
	SEED(TNR_FRAME_KEEP, PINNED, 3, 1, 0);
	SEED(TNR_FRAME_REGION, MANAGED, 0, 4, UVM, 0, 1);
	CALL(GPU, NV_ESC_RM_ALLOC_MEMORY, pin, PLAIN, 0, 1);

	SEED(TNR_FRAME_FETCH, region, 0, 2, TNR_FETCH_PUSH | TNR_FETCH_QUICK,
	     1000, 2);
	SEED(TNR_FRAME_FETCH, region, 2, 1, TNR_FETCH_HASHES, 500, 0, 1, 2, 3,
	     4);
	SEED(TNR_FRAME_PATCH, region, 0, 2, 0);
	seed_patch(3ULL << 62, UINT64_MAX);
	seed_patch(0x17, 0xf0);
	SEED(TNR_FRAME_COMMIT, 0, 0);
	SEED(TNR_FRAME_WRITE, RINGS, 8, 16, 0, 1, 2);
	SEED(TNR_FRAME_REWRITE, RINGS, 136, 16, 0, 5, 1, 2, 2, 3);
	SEED(TNR_FRAME_SUBMIT, RINGS, 1, NV_USERD_GP_PUT, 0, FLAGS, 1,
	     NV_USERMODE_ERRORS, 0, CLIENT, CHANNEL, USERMODE,
	     TNR_SUBMIT_UNTRACKED, FLAGS, 6, 16, 0);
	/* The channel is at work, so these are held. */
	for (uint32_t type = 0; type < 3; type++) {
		SEED(type == 1 ? TNR_FRAME_FLAGLESS_PATCH : TNR_FRAME_PATCH,
		     region, 1, 1, 0);
		seed_patch(type ? 6 : 1, 0xff);
		SEED(TNR_FRAME_COMMIT, 0, 0);
	}
	SEED(TNR_FRAME_FETCH, PLAIN, 9, 2, TNR_FETCH_KEEP | TNR_FETCH_PUSH, 1,
	     0);
	SEED(TNR_FRAME_TURN, 0);
	SEED(TNR_FRAME_TURN_END, 0);
	SEED(TNR_FRAME_JOINT_END, 0);
	SEED(TNR_FRAME_JOINT_ASK, 0);
	SEED(TNR_FRAME_UNKEEP, PLAIN, 9, 2, 0);
	SEED(TNR_FRAME_PEEK, RINGS, 0, NV_USERD_GP_GET, 0);
	for (uint32_t mapping = 0; mapping < 7; mapping++)
		SEED(STEP_GPU_STORE, mapping, NV_USERMODE_ERRORS, 1);
	SEED(TNR_FRAME_FORGET, region, 0, 1, 0);
	SEED(STEP_WAIT, 100000);
	SEED(TNR_FRAME_BORROW, 2, 9, 0, 0, 0, 0, 0, 0, 1, 0);
	SEED(TNR_FRAME_REGION_END, region, 0);
	CALL(CTL, NV_ESC_RM_FREE, freed, 0, 0, 0);
	seed_end();
}

/* A lead, and then calls of each effect; all but the first @kept are retracted. */
static void write_ahead(unsigned int kept)
{
	const struct nv_rm_control control = {
		.command = NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST,
		.params = 1,
		.params_size = 24
	};
	const struct nv_uvm_range range = { 1 << 21, 1 << 21, 0 };
	const uint32_t commands[] = { UVM_CREATE_EXTERNAL_RANGE,
				      UVM_MAP_EXTERNAL_ALLOCATION, UVM_FREE };
	struct tnr_wire_ioctl wire = { .file = CTL, .request = NV_RM_CONTROL };
	const struct tnr_wire_id first = { .id = 1 + kept };

	begin();
	for (; wire.tag < 2; wire.tag++) {
		seed_step(wire.tag ? TNR_FRAME_AHEAD : TNR_FRAME_LEAD, &wire,
			  sizeof(wire));
		put_pieces(wire, &control, sizeof(control));
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++, wire.tag++) {
		wire.file = UVM;
		wire.request = commands[i];
		seed_step(TNR_FRAME_AHEAD, &wire, sizeof(wire));
		put_pieces(wire, &range, 2 * sizeof(uint64_t));
	}
	SEED(STEP_WAIT, 10);
	seed_step(TNR_FRAME_RETRACT, &first, sizeof(first));
	seed_step(TNR_FRAME_NOTES, &range, sizeof(range));
	seed_end();
}

static void write_protect(void)
{
	const struct tnr_wire_ioctl wire = {
		.file = UVM, .request = UVM_MAP_EXTERNAL_ALLOCATION
	};

	begin();
	seed_step(TNR_FRAME_PROTECT, &wire, sizeof(wire));
	put_pieces(wire, NULL, 0);
	seed_end();
}

void fuzz_write_seeds(void)
{
	for (const struct tnr_abi *abi = tnr_abi_find(VERSION); abi;
	     abi = abi->base)
		for (int table = 0; table < TNR_ABI_TABLES; table++)
			write_rows(abi, table);
	for (uint32_t region = FLAGS; region <= MANAGED; region++)
		write_life(region);
	for (unsigned int kept = 0; kept < 4; kept++)
		write_ahead(kept);
	write_protect();
}
