/* SPDX-License-Identifier: MIT */
/*
 * MIG. With it on, each GPU has the GPU instances 1 to N, and each of those has
 * the compute instance 0. A device must take one before it has memory or channels.
 */
#include <stdio.h>

#include "gpud/driver/driver.h"
#include "lib/abi/mig.h"
#include "tests/sim/sim.h"

/* nv-caps.c: each GPU has minors for 15 GPU instances with 8 inside each. */
#define FIRST_MINOR 3
#define MINORS_PER_INSTANCE 9
#define MINORS_PER_GPU (15 * MINORS_PER_INSTANCE)

#define INFO_MIG_MODE 0x2a
#define PROCESSORS 16

/* ctrl2080gpu.h of 535: NV2080_CTRL_GPU_GET_PARTITION_INFO */
struct partition {
	uint32_t id, flags, engines, contexts, processors, pad0[41];
	uint64_t memory, span[2];
	uint8_t valid, pad1[15];
};

struct partition_list {
	struct partition entries[8];
	uint32_t count;
	uint8_t wants_all;
};

static uint32_t minor_of(unsigned int gpu, uint32_t instance, bool compute)
{
	return FIRST_MINOR + sim_host->minors[gpu] * MINORS_PER_GPU +
	       instance * MINORS_PER_INSTANCE + compute;
}

int sim_mig_describe(struct tnr_machine *machine, unsigned int gpu)
{
	int error = 0;

	for (uint32_t i = 1; i <= sim_host->mig_instances && !error; i++) {
		const struct tnr_mig_instance outer = {
			sim_host->minors[gpu], i, TNR_NO_COMPUTE_INSTANCE
		};
		const struct tnr_mig_instance inner = { outer.gpu, i, 0 };

		error = tnr_mig_add(machine, &outer, minor_of(gpu, i, false));
		if (!error)
			error = tnr_mig_add(machine, &inner,
					    minor_of(gpu, i, true));
	}
	return error;
}

uint32_t sim_mig_take(struct sim_object *object,
		      const struct nv_mig_params *params)
{
	const bool compute = object->class_id == AMPERE_SMC_EXEC_PARTITION_REF;
	const struct sim_file *right;

	if (!sim_host->mig_instances)
		return NV_ERR_NOT_SUPPORTED;
	if (!params || (compute && params->number))
		return NV_ERR_INVALID_ARGUMENT;
	object->key =
		compute ? sim_object_find(object->client, object->parent)->key :
			  params->number;
	if (!object->key || object->key > sim_host->mig_instances)
		return NV_ERR_INVALID_ARGUMENT;

	right = sim_file_of(params->fd);
	if (right &&
	    right->node == TNR_FIRST_MIG_NODE +
				   minor_of(object->gpu, object->key, compute))
		return NV_OK;
	__atomic_add_fetch(&sim_usage.wrong_rights, 1, __ATOMIC_RELAXED);
	return NV_ERR_INSUFFICIENT_PERMISSIONS;
}

/* The GPU instance in which the client has an object of that class, or 0. */
static uint32_t taken(const struct sim_object *user, uint32_t class_id)
{
	sim_for_each_object(object)
		if (object->class_id == class_id &&
		    object->client == user->client && object->gpu == user->gpu)
			return object->key;
	return 0;
}

bool sim_mig_allows(const struct sim_object *object)
{
	if (!sim_host->mig_instances)
		return true;
	if (object->class_id == NV01_MEMORY_LOCAL_USER)
		return taken(object, AMPERE_SMC_PARTITION_REF);
	return object->class_id != CLASS_CHANNEL ||
	       taken(object, AMPERE_SMC_EXEC_PARTITION_REF);
}

static uint32_t gpu_facts(struct sim_control *control)
{
	uint32_t *words = control->params;

	if (control->size < 4 || words[0] > (control->size - 4) / 8)
		return NV_ERR_INVALID_ARGUMENT;
	for (uint32_t i = 0; i < words[0]; i++)
		if (words[1 + 2 * i] == INFO_MIG_MODE)
			words[2 + 2 * i] = !!sim_host->mig_instances;
	return NV_OK;
}

static uint32_t instance_ids(struct sim_control *control)
{
	uint32_t *words = control->params;

	if (!sim_host->mig_instances)
		return NV_ERR_NOT_SUPPORTED;
	for (uint32_t i = 0; i < sim_host->mig_instances; i++)
		words[i] = i + 1;
	words[9] = sim_host->mig_instances;
	return NV_OK;
}

/* Without the right to monitor, a client learns only of its own instance. */
static uint32_t own_instance(struct sim_control *control)
{
	struct partition_list *list = control->params;
	uint32_t id = taken(control->object, AMPERE_SMC_PARTITION_REF);

	if (!sim_host->mig_instances)
		return NV_ERR_NOT_SUPPORTED;
	if (list->wants_all)
		return NV_ERR_INSUFFICIENT_PERMISSIONS;
	list->count = !!id;
	list->entries[0] = (struct partition){
		.id = id,
		.engines = 1,
		.processors = PROCESSORS,
		.memory = SIM_VIDEO_MEMORY / sim_host->mig_instances,
		.valid = !!id,
	};
	return NV_OK;
}

/* NVML looks an instance up among the sizes that there are. Here there is one. */
static uint32_t gpu_instance_sizes(struct sim_control *control)
{
	const uint32_t n = sim_host->mig_instances;
	const uint32_t size[] = { 1, 0, 0, n, 0, n, n, 0, n, PROCESSORS };

	memcpy(control->params, size, sizeof(size));
	tnr_put64(control->params, 64, SIM_VIDEO_MEMORY);
	return NV_OK;
}

static uint32_t compute_instance_sizes(struct sim_control *control)
{
	const uint32_t size[] = { 1, 0, 0, 1, 1, PROCESSORS };

	memcpy(control->params, size, sizeof(size));
	return NV_OK;
}

static void put_uuid(const struct sim_object *object, char text[41])
{
	snprintf(text, 41, "MIG-51515151-5151-5151-5151-51515151%02x%02x",
		 (uint8_t)sim_host->minors[object->gpu], (uint8_t)object->key);
}

/* A count, eight ids, and then what is said of each. */
static uint32_t compute_instances(struct sim_control *control)
{
	uint32_t *words = control->params;

	if (control->size < 48)
		return NV_ERR_INVALID_PARAM_STRUCT;
	memset(words, 0, control->size);
	words[0] = words[9] = 1;
	return NV_OK;
}

static uint32_t compute_ids(struct sim_control *control)
{
	compute_instances(control);
	put_uuid(control->object, (char *)control->params + 36);
	return NV_OK;
}

static uint32_t compute_uuid(struct sim_control *control)
{
	put_uuid(control->object, (char *)control->params + 16);
	return NV_OK;
}

const struct sim_handler sim_mig_reports[] = {
	{ 0x20800102, SIM_ANY_SIZE, gpu_facts }, /* GPU_GET_INFO_V2 */
	{ 0x20800175, sizeof(struct partition_list), own_instance },
	{ 0x20800185, 1288, gpu_instance_sizes },
	{ 0x2080018b, 40, instance_ids }, /* GET_ACTIVE_PARTITION_IDS */
	{ 0x208001a2, 124, compute_instance_sizes },
	{ 0xc6370103, SIM_ANY_SIZE, compute_instances },
	{ 0xc6370104, 364, compute_ids },
	{ CONTROL_MIG_UUID, 57, compute_uuid },
	{ 0 },
};
