/* SPDX-License-Identifier: MIT */
/* Between the files of this folder. */
#ifndef TNR_RM_PRIVATE_H
#define TNR_RM_PRIVATE_H

#include "forwarder/core/rm/rm.h"
#include "forwarder/libcuda/hints.h"
#include "lib/abi/nvidia.h"

struct tnr_rm {
	struct tnr_connection *connection;
	struct tnr_regions *regions;
	struct tnr_object_tree objects;
	/* By their region's id: all, those of a BAR, and the doorbells. */
	struct tnr_map mappings, devices, usermodes;
	/* How many of them are on their way back to the application. */
	unsigned int returning;
	/* Hears of each mapping that is about to end. */
	void (*mapping_ends)(struct tnr_rm_mapping *mapping);
	/* By address: the GPU's for objects, and UVM's pools. */
	struct tnr_map gpu_ranges, semaphore_pools;
	struct tnr_map channels;
	/* The memory that files hold, by file and slot. */
	struct tnr_map slots;
	struct tnr_map copy_buffer_searches;
	struct tnr_staging_search staging_search;
	/* How far our clock is ahead of the GPU's, modulo 2^64. */
	uint64_t clock_offset;
	bool told_of_profiling;
};

struct tnr_rm_object {
	struct tnr_object node;
	/* A root client dies with the file that it was made on. */
	uint32_t file;

	/* For its mappings: their kind, and more TNR_REGION_* for gpud. */
	enum tnr_region_kind kind;
	uint32_t region_flags;
	enum tnr_memory_use use;
	/* The GPU may only read it. */
	bool protected;
	/* UVM has given its memory an address, as it does for all that CUDA uses. */
	bool in_uvm;
	LIST_HEAD(, tnr_rm_mapping) mappings;
	/* An OS descriptor: the application's memory that it pins. */
	struct tnr_rm_mapping *registered;
	struct tnr_channel *channel;
	/* NULL while no other object or file stands for its memory. */
	struct tnr_aliases *aliases;
	LIST_ENTRY(tnr_rm_object) alias_entry;
};

/* The owner of a region. */
struct tnr_rm_mapping {
	struct tnr_rm *rm;
	struct tnr_region *region;
	struct tnr_memory *memory;
	uint32_t id;
	struct tnr_region_spec spec;

	/* Of an RM object: from which page, and the driver's name for it. */
	struct tnr_rm_object *object;
	LIST_ENTRY(tnr_rm_mapping) object_entry;
	uint64_t first_page, map_id;
	/* Of the UVM file: where. */
	uint64_t uvm_address;
	/* Of the application's own memory: how many RM objects describe it. */
	bool is_registered, unmapped;
	/* The GPU has had it. It is being uploaded, or returned. */
	bool lent, moving;
	unsigned int registrations;
};

static inline struct tnr_rm_object *tnr_rm_object(const struct tnr_object *node)
{
	return node ? container_of(node, struct tnr_rm_object, node) : NULL;
}

static inline struct tnr_rm_object *
tnr_rm_find(const struct tnr_rm *rm, uint32_t client, uint32_t handle)
{
	return handle ? tnr_rm_object(
				tnr_object_find(&rm->objects, client, handle)) :
			NULL;
}

/* object.c. It replaces any object in @place. */
struct tnr_rm_object *tnr_rm_add(struct tnr_rm *rm,
				 const struct tnr_object_place *place);

/* alias.c. The first returns NULL, or why the call could not be served. */
const char *tnr_alias_check(struct tnr_rm *rm, const struct tnr_plan *plan);
void tnr_alias_before(struct tnr_rm *rm, struct tnr_exchange *exchange);
void tnr_alias_after(struct tnr_rm *rm, const struct tnr_exchange *exchange);
/* If it or an alias is in UVM, so are all, and their regions are told. */
void tnr_alias_spread_uvm(struct tnr_rm_object *object);
/* Whether its mappings must be joint. */
bool tnr_alias_is_joint(const struct tnr_rm_object *object);
/* Goes round the objects for one memory. NULL if there has been only one. */
struct tnr_rm_object *tnr_alias_next(const struct tnr_rm_object *object);
/* Returns an object that goes on standing for the memory, or NULL. */
struct tnr_rm_object *tnr_alias_forget(struct tnr_rm *rm,
				       struct tnr_rm_object *object);

/* clock.c */
void tnr_clock_before(struct tnr_exchange *exchange);
void tnr_clock_after(struct tnr_rm *rm, const struct tnr_exchange *exchange);

/* mapping.c. The first takes @memory over, and may return NULL. */
struct tnr_rm_mapping *tnr_rm_mapping_new(struct tnr_rm *rm,
					  struct tnr_memory *memory,
					  struct tnr_region_spec spec);
void tnr_rm_mapping_destroy(struct tnr_rm_mapping *mapping);
uint32_t tnr_rm_mapping_before(struct tnr_rm *rm,
			       struct tnr_exchange *exchange);
void tnr_rm_mapping_after(struct tnr_rm *rm, struct tnr_exchange *exchange,
			  bool succeeded);
/* Ends the mappings that must not outlive @object or its descendants. */
void tnr_rm_mapping_end_devices(struct tnr_rm *rm,
				struct tnr_rm_object *object);
/* The mapping that has these bytes of @object, and where; or NULL. */
struct tnr_rm_mapping *tnr_rm_mapping_locate(struct tnr_rm_object *object,
					     uint64_t *offset, uint64_t size);

/* registration.c */
void tnr_registration_put(struct tnr_rm_mapping *mapping);
void tnr_registration_moved(void *context, void *owner);

/* uvm.c */
void tnr_uvm_before(struct tnr_rm *rm, const struct tnr_plan *plan);
void tnr_uvm_after(struct tnr_rm *rm, const struct tnr_exchange *exchange);
/*
 * Classifies a buffer that the GPU is taken only to read, and has it mapped so.
 * If that is wrong, the application gets a CUDA error.
 */
void tnr_uvm_protect(struct tnr_rm_mapping *mapping, enum tnr_region_kind kind);
/*
 * The mapping that has these bytes of GPU address space, and where; or NULL. That
 * is UVM's space. Graphics has others, under root clients of its own.
 */
struct tnr_rm_mapping *tnr_uvm_resolve(struct tnr_rm *rm, uint32_t client,
				       uint64_t address, uint64_t size,
				       uint64_t *offset);

/* channel.c. The first returns NULL, or why it could not be served. */
const char *tnr_channel_check(struct tnr_rm *rm, uint32_t client,
			      const struct nv_channel_params *params);
void tnr_channel_create(struct tnr_rm *rm, struct tnr_rm_object *object,
			const struct nv_channel_params *params);
void tnr_channel_destroy(struct tnr_rm *rm, struct tnr_channel *channel);
/* Starts to watch each channel whose memory is now known. */
void tnr_channel_bind_all(struct tnr_rm *rm);
void tnr_channel_forget_mapping(struct tnr_rm_mapping *mapping);
/* These are the regions' ops. */
bool tnr_channel_has_work(void *context);
bool tnr_channel_send_commands(void *context);
void tnr_channel_submit(void *context);
void tnr_channel_got_word(void *context, void *owner, uint64_t offset);

#endif
