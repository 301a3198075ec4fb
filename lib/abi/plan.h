/* SPDX-License-Identifier: MIT */
/*
 * The shape of one ioctl: its argument, and the buffers that it leads to.
 *
 * A piece's content decides which pieces follow. So both ends start a plan,
 * and then fill and expand each piece in turn: the client from the
 * application's memory, and gpud from the wire.
 */
#ifndef TNR_PLAN_H
#define TNR_PLAN_H

#include "lib/abi/abi.h"
#include "lib/base/buffer.h"

#define TNR_MAX_PIECES (2 * TNR_MAX_FIELDS + 3)
/* The driver's own limit on one buffer, but for a debugger's. */
#define TNR_MAX_PIECE_SIZE (1U << 20)
/* Of a pointer, a plan notes only whether it is NULL. */
#define TNR_SOME_POINTER 1

struct tnr_piece {
	/* Allocated by the plan; its user fills it. */
	uint8_t *data;
	uint32_t size;
	/* Where the pointer to it lies, unless it is piece 0. */
	unsigned int parent;
	uint32_t pointer_at;
	bool input_only, holds_clients;
	/* Never NULL. */
	const struct tnr_field *fields;
};

struct tnr_plan {
	const struct tnr_abi *abi;
	uint32_t request;
	bool uvm;
	/* The escape or UVM command, and an escape's class or control. */
	const struct tnr_row *row, *inner;
	uint32_t status_at;
	unsigned int count;
	struct tnr_piece pieces[TNR_MAX_PIECES];
};

#define tnr_for_each_field(field, piece)                      \
	for (const struct tnr_field *field = (piece)->fields; \
	     field->kind != TNR_FIELD_END; field++)

/* Returns 0, or the negative errno with which the request must be refused. */
int tnr_plan_start(struct tnr_plan *plan, const struct tnr_abi *abi,
		   uint32_t node, uint32_t request);
/* Returns NV_OK, or the NV_STATUS with which the request must be refused. */
uint32_t tnr_plan_expand(struct tnr_plan *plan, unsigned int index);
/*
 * Starts and expands a control of our own, whose further buffers hold zeros.
 * Returns false if the tables refuse it. It must be freed in either case.
 */
bool tnr_plan_make_control(struct tnr_plan *plan, const struct tnr_abi *abi,
			   uint32_t client, uint32_t object, uint32_t command,
			   const void *params, uint32_t size);
void tnr_plan_free(struct tnr_plan *plan);
/* Appends the first @count pieces, each as a blob. */
void tnr_plan_put(struct tnr_buffer *out, const struct tnr_plan *plan,
		  unsigned int count);
/*
 * Takes the driver's answer to those, and sets a bit in @changed for each piece
 * that it alters. Returns whether the sizes were right.
 */
bool tnr_plan_get(struct tnr_reader *in, struct tnr_plan *plan,
		  unsigned int count, unsigned int *changed);

/* The argument if this is that escape, or that UVM command; otherwise NULL. */
void *tnr_plan_escape(const struct tnr_plan *plan, uint32_t escape);
void *tnr_plan_uvm(const struct tnr_plan *plan, uint32_t command);
/* The parameters of RM_ALLOC or RM_CONTROL, if at least @size; or NULL. */
void *tnr_plan_params(const struct tnr_plan *plan, size_t size);
/* The same, if this is that control. */
void *tnr_plan_control(const struct tnr_plan *plan, uint32_t command,
		       size_t size);

uint32_t tnr_plan_status(const struct tnr_plan *plan);
/* Returns false for a request that has no status field. */
bool tnr_plan_set_status(struct tnr_plan *plan, uint32_t status);

/* What a request that succeeds makes mappable through a file. */
struct tnr_plan_mapping {
	uint32_t client, memory;
	/* The offset of the descriptor in piece 0. */
	uint32_t fd_at;
	uint64_t first_page, pages;
	bool writable;
};

bool tnr_plan_maps(const struct tnr_plan *plan,
		   struct tnr_plan_mapping *mapping);
/* Whether it allocates a channel, and with which parameters. */
struct nv_channel_params;
bool tnr_plan_channel(const struct tnr_plan *plan,
		      struct nv_channel_params *channel);
/* The argument, if it has the driver pin the caller's memory. */
struct nv_rm_alloc_memory *tnr_plan_registers(const struct tnr_plan *plan);

/* Names the request, by number too: "control 0x20800110 (GPU_GET_NAME...)". */
void tnr_plan_describe(const struct tnr_plan *plan, char *text, size_t size);

#endif
