/* SPDX-License-Identifier: MIT */
/*
 * What a call does to the driver, as far as that decides whether it may be made
 * before the application has asked for it.
 */
#ifndef TNR_EFFECT_H
#define TNR_EFFECT_H

#include "lib/abi/plan.h"

#define UVM_CREATE_EXTERNAL_RANGE 73
#define NV50_THIRD_PARTY_P2P 0x503c
#define NV503C_CTRL_CMD_REGISTER_VIDMEM 0x503c0104
#define NV503C_CTRL_CMD_UNREGISTER_VIDMEM 0x503c0105

/* ctrl503c.h: NV503C_CTRL_REGISTER_VIDMEM_PARAMS */
struct nv_register_vidmem {
	uint32_t memory, pad;
	uint64_t address, size, offset;
};

enum tnr_effect {
	TNR_EFFECT_UNKNOWN,
	/* It asks about the hardware, or the caller's objects: never their use. */
	TNR_EFFECT_NONE,
	/* It makes something new, and tnr_plan_undo() ends just that. */
	TNR_EFFECT_CREATES,
	/* The same, but only in a range that has just been created. */
	TNR_EFFECT_FILLS_RANGE,
};

enum tnr_effect tnr_plan_effect(const struct tnr_plan *plan);
/* Whether the driver writes memory that the CPU may map, such as a notifier. */
bool tnr_plan_writes_memory(const struct tnr_plan *plan);
/* For one that has succeeded. Appends a piece, and returns the request. */
uint32_t tnr_plan_undo(const struct tnr_plan *plan, struct tnr_buffer *out);

/*
 * As tnr_plan_put() of all pieces, with each pointer made TNR_SOME_POINTER or
 * NULL. So two calls that are the same to the driver give the same bytes.
 */
void tnr_plan_flatten(struct tnr_buffer *out, const struct tnr_plan *plan);
/* The reverse. Returns whether the tables allow it. Free @plan in either case. */
bool tnr_plan_parse(struct tnr_plan *plan, const struct tnr_abi *abi,
		    uint32_t node, uint32_t request, struct tnr_reader flat);
/* Where piece @index begins in those bytes. */
size_t tnr_plan_flat_at(const struct tnr_plan *plan, unsigned int index);

#endif
