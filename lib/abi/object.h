/* SPDX-License-Identifier: MIT */
/*
 * The tree of RM objects, as each host learns it from the ioctls that succeed.
 * Freeing an object frees all below it, unannounced.
 */
#ifndef TNR_OBJECT_H
#define TNR_OBJECT_H

#include "lib/abi/plan.h"
#include "lib/base/map.h"

#include <sys/queue.h>

/* Each host embeds it in what it knows besides. */
struct tnr_object {
	uint32_t client, handle, class_id;
	struct tnr_object *parent;
	LIST_HEAD(, tnr_object) children;
	LIST_ENTRY(tnr_object) sibling;
};

struct tnr_object_tree {
	struct tnr_map map;
	/* Gets each object that has left the tree, children first, to free it. */
	void (*forgotten)(struct tnr_object_tree *tree,
			  struct tnr_object *object);
};

/* Where a request puts a new object. A duplicate has no class here. */
struct tnr_object_place {
	uint32_t client, parent, handle, class_id;
	bool root, duplicate;
};

bool tnr_object_place_of(const struct tnr_plan *plan,
			 struct tnr_object_place *place);

/* A @handle of 0 is the root client, as in the driver. */
struct tnr_object *tnr_object_find(const struct tnr_object_tree *tree,
				   uint32_t client, uint32_t handle);
/* @place must be free. */
void tnr_object_add(struct tnr_object_tree *tree, struct tnr_object *object,
		    const struct tnr_object_place *place,
		    struct tnr_object *parent);

/* All that follow take NULL for an object. */
void tnr_object_forget(struct tnr_object_tree *tree, struct tnr_object *top);
/* Whether freeing @top would free @object. */
bool tnr_object_lies_under(const struct tnr_object *object,
			   const struct tnr_object *top);
const struct tnr_object *tnr_object_device(const struct tnr_object *object);
/* A child whose class under @mask is @class_id. */
const struct tnr_object *tnr_object_child(const struct tnr_object *parent,
					  uint32_t class_id, uint32_t mask);

#endif
