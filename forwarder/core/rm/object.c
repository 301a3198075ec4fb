// SPDX-License-Identifier: MIT
/* New objects, whether allocated, duplicated or imported. */
#include "forwarder/core/rm/private.h"

struct tnr_rm_object *tnr_rm_add(struct tnr_rm *rm,
				 const struct tnr_object_place *place)
{
	struct tnr_rm_object *object = tnr_zalloc(sizeof(*object));
	struct tnr_object_tree *tree = &rm->objects;

	/* The driver has freed the old one along with something it depends on. */
	tnr_object_forget(tree,
			  tnr_object_find(tree, place->client, place->handle));
	tnr_object_add(tree, &object->node, place,
		       tnr_object_find(tree, place->client, place->parent) ?:
			       tnr_object_find(tree, place->client, 0));
	return object;
}
