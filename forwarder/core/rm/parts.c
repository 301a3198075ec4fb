// SPDX-License-Identifier: MIT
#include "forwarder/core/rm/parts.h"

#include <stdlib.h>

/* The pieces of such a control, after the ioctl's argument. */
#define PARAMS 1
#define BYTES 2

void tnr_parts_narrow(struct tnr_parts *parts, struct tnr_plan *plan)
{
	struct nv_debug_access *part =
		tnr_plan_control(plan, NV83DE_CTRL_CMD_DEBUG_READ_MEMORY, sizeof(*part)) ?:
			tnr_plan_control(plan,
					 NV83DE_CTRL_CMD_DEBUG_WRITE_MEMORY,
					 sizeof(*part));

	if (!parts->done) {
		if (!part || !part->buffer ||
		    part->length <= TNR_MAX_PIECE_SIZE)
			return;
		parts->whole = *part;
	}
	part->length =
		tnr_min(parts->whole.length - parts->done, TNR_MAX_PIECE_SIZE);
	part->offset = parts->whole.offset + parts->done;
	part->buffer = parts->whole.buffer + parts->done;
}

bool tnr_parts_advance(struct tnr_parts *parts, struct tnr_plan *plan,
		       int result, unsigned int *changed)
{
	const struct tnr_piece *bytes = &plan->pieces[BYTES];

	if (!parts->whole.length)
		return false;
	*changed &= ~(1U << PARAMS | 1U << BYTES);
	if (result || tnr_plan_status(plan)) {
		tnr_buffer_reset(&parts->read);
		return false;
	}
	if (!bytes->input_only)
		tnr_buffer_put(&parts->read, bytes->data, bytes->size);
	parts->done += bytes->size;
	if (parts->done == parts->whole.length)
		return false;
	free(bytes->data);
	plan->count = BYTES;
	return true;
}

bool tnr_parts_result(const struct tnr_parts *parts, struct tnr_write *write)
{
	*write = (struct tnr_write){ parts->whole.buffer, parts->read.data,
				     parts->read.size };
	return write->size;
}
