/* SPDX-License-Identifier: MIT */
/*
 * What a worker knows of its own RM objects and of their CPU mappings. The
 * client's forwarder keeps the same tree, but nothing here rests on its word.
 * Only the main thread uses it.
 */
#ifndef TNR_OBJECTS_H
#define TNR_OBJECTS_H

#include "gpud/broker.h"
#include "lib/abi/object.h"

#define TNR_MAX_OBJECTS 262144
#define TNR_MAX_MAPPINGS 65536

struct tnr_device_file;
struct tnr_request;
struct tnr_cpu_mapping;
struct tnr_worker;

/* Starts zeroed. */
struct tnr_objects {
	struct tnr_object_tree tree;
	/* What the objects that are being forgotten had cost. */
	struct tnr_cost refund;
	unsigned int root_count;
	/* The RM_FREE requests that are under way. */
	LIST_HEAD(, tnr_request) frees;

	/* Once the key has lost a GPU: its policy, and the instances last allowed. */
	struct tnr_policy narrowed;
	uint32_t instances;

	LIST_HEAD(, tnr_cpu_mapping) mappings;
	unsigned int mapping_count;
	uint64_t last_alias;
};

/*
 * The admit functions return whether the driver is to see the request. If not,
 * they have answered it. Each has a partner for when the driver has answered.
 */

/* objects.c */
bool tnr_objects_admit(struct tnr_request *request);
void tnr_objects_finish(struct tnr_request *request);
/* Returns false, and forgets nothing, if @file must stay open. */
bool tnr_objects_forget_file(struct tnr_device_file *file);
/*
 * Ends the process if it has a channel or memory on a GPU that @policy denies, and
 * refuses it those from now on. It still sees that GPU, as libcuda has so far.
 */
void tnr_objects_narrow(struct tnr_worker *worker,
			const struct tnr_policy *policy);
/* The descriptor that an existing root client was made on. */
int tnr_objects_fd(const struct tnr_objects *objects, uint32_t client);
/* Whether a call that will free @object is under way. */
bool tnr_objects_are_freeing(const struct tnr_objects *objects,
			     const struct tnr_object *object);

/* mappings.c */
bool tnr_mappings_admit(struct tnr_request *request);
void tnr_mappings_finish(struct tnr_request *request);
/* Whether freeing @top would take a BAR window that this worker has mapped. */
bool tnr_mappings_pins(const struct tnr_worker *worker, uint32_t client,
		       uint32_t top);
/* Drops the mappings whose objects are gone. */
void tnr_mappings_prune(struct tnr_objects *objects);

#endif
