/* SPDX-License-Identifier: MIT */
/*
 * What the session learns by watching ioctls go by: which RM objects exist,
 * which regions they stand for, and where each channel keeps its ring.
 */
#ifndef TNR_RM_H
#define TNR_RM_H

#include "forwarder/core/memory/memory.h"
#include "lib/abi/object.h"

struct tnr_rm;
struct tnr_rm_mapping;

/* One ioctl, as this part sees it before and after it runs. */
struct tnr_exchange {
	struct tnr_plan plan;
	struct tnr_wire_ioctl wire;
	/* The last file that its fields name, through which it may map. */
	struct tnr_file_name mapping_file;
	uint32_t thread;

	/* The rest is this part's. What it maps; and as which region, by id. */
	struct tnr_plan_mapping mapping;
	uint32_t region;
	/* What it registers, until an object takes that over. */
	struct tnr_rm_mapping *registered;
	/* Set if it has ended a registration of borrowed memory. */
	const struct tnr_rm *returning;
	/* If it asks for a clock of the CPU: when, by ours and by that one. */
	uint64_t asked_at, cpu_time;
};

/* It also makes the regions, and supplies their ops. */
struct tnr_rm *tnr_rm_create(struct tnr_connection *connection,
			     struct tnr_regions **regions);
void tnr_rm_destroy(struct tnr_rm *rm);
const struct tnr_object_tree *tnr_rm_objects(const struct tnr_rm *rm);

/* These two return NV_OK, or log why the ioctl cannot be sent and a status. */
uint32_t tnr_rm_register(struct tnr_rm *rm, struct tnr_exchange *exchange,
			 const struct tnr_registration *registration);
uint32_t tnr_rm_before(struct tnr_rm *rm, struct tnr_exchange *exchange);
void tnr_rm_after(struct tnr_rm *rm, struct tnr_exchange *exchange,
		  bool succeeded);
/* Whether the ioctl must wait, to be sent or to return, for memory to move. */
bool tnr_rm_is_moving(const struct tnr_exchange *exchange);
/* For every exchange, however far it came. */
void tnr_rm_end(struct tnr_exchange *exchange);

/* Forgets the root clients that were made on @file. */
void tnr_rm_forget_file(struct tnr_rm *rm, uint32_t file);
/* As tnr_session_mapped() and tnr_session_unmapped(). @file may be 0. */
void tnr_rm_uvm_mapped(struct tnr_rm *rm, uint32_t file,
		       struct tnr_memory *memory, uint64_t address);
void tnr_rm_unmapped(struct tnr_memory *memory);

/* Whether the application has queued work that has not been sent. */
bool tnr_rm_has_work(const struct tnr_rm *rm);
/* Keeps GPGet fresh in rings that fill up. Returns whether there are any. */
bool tnr_rm_track_gets(struct tnr_rm *rm);

#endif
