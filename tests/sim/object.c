/* SPDX-License-Identifier: MIT */
/* The resource manager's trees of objects, in one flat table. */
#include <unistd.h>

#include "tests/sim/sim.h"

#define FIRST_CHOSEN_HANDLE 0xcaf00000

struct sim_object *sim_object_add(const struct sim_object *model)
{
	struct sim_object *object = sim_host->objects;

	while (object->serial)
		if (++object == sim_host->objects + SIM_MAX_OBJECTS)
			sim_die("too many objects: something leaks them");
	sim_host->object_end =
		tnr_max(sim_host->object_end, object - sim_host->objects + 1);

	*object = *model;
	__atomic_store_n(&object->serial, ++sim_host->last_serial,
			 __ATOMIC_RELEASE);
	return object;
}

struct sim_object *sim_object_find(uint32_t client, uint32_t handle)
{
	sim_for_each_object(object)
		if (handle && object->client == client &&
		    object->handle == handle)
			return object;
	return NULL;
}

struct sim_object *sim_object_of_file(uint64_t file, uint32_t class_id)
{
	sim_for_each_object(object)
		if (object->file == file && object->class_id == class_id)
			return object;
	return NULL;
}

struct sim_object *sim_client_find(const struct sim_file *file, uint32_t client)
{
	struct sim_object *root = sim_object_find(client, client);

	if (root && root->file != file->serial &&
	    root->file != file->ctl_serial)
		return NULL;
	return root;
}

uint32_t sim_object_prepare(struct sim_object *model,
			    const struct sim_object *client, uint32_t parent,
			    uint32_t handle, uint32_t class_id)
{
	const struct sim_object *above;

	if (!client)
		return NV_ERR_INVALID_CLIENT;
	above = sim_object_find(client->handle, parent);
	if (!above)
		return STATUS_NOT_FOUND;
	if (sim_object_find(client->handle, handle))
		return STATUS_DUPLICATE_HANDLE;
	for (uint32_t free = FIRST_CHOSEN_HANDLE; !handle; free++)
		if (!sim_object_find(client->handle, free))
			handle = free;

	*model = (struct sim_object){
		.file = client->file,
		.client = client->handle,
		.handle = handle,
		.parent = parent,
		.class_id = class_id,
		.gpu = above->gpu,
		.pid = client->pid,
		.uid = client->uid,
	};
	return NV_OK;
}

static void release_memory(const struct sim_object *freed)
{
	const struct sim_memory *memory = &freed->memory;

	if (memory->kind == SIM_MEMORY_NONE ||
	    memory->kind == SIM_MEMORY_PINNED)
		return;
	sim_for_each_object(heir) {
		if (heir->memory.kind == memory->kind &&
		    heir->memory.start == memory->start) {
			heir->charged |= freed->charged;
			return;
		}
	}
	sim_memory_discard(memory);
}

void sim_object_free(struct sim_object *object)
{
	object->serial = 0;
	release_memory(object);
	if (!object->handle)
		return;
	sim_for_each_object(child)
		if (child->client == object->client &&
		    child->parent == object->handle)
			sim_object_free(child);
}

uint64_t sim_video_memory_used(unsigned int gpu, pid_t pid)
{
	uint64_t used = 0;

	sim_for_each_object(object)
		if (object->charged && object->memory.gpu == gpu &&
		    (!pid || object->pid == pid))
			used += object->memory.size;
	return used;
}
