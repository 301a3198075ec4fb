/* SPDX-License-Identifier: MIT */
/*
 * The controls that describe the driver, the GPUs and their users: enough for
 * nvidia-smi. Names in comments are NVIDIA's, without their prefix.
 */
#include <stdio.h>
#include <unistd.h>

#include "tests/sim/sim.h"

#define BUILD_TEXT_SIZE 80

/* How NVIDIA asks for numbered facts. */
struct info {
	uint32_t index, value;
};

static uint32_t build_version(struct sim_control *control)
{
	struct build_version *params = control->params;
	const uint64_t buffers[] = { params->driver, params->version,
				     params->title };
	const char *texts[] = { sim_host->version, "simulated", "Simulator" };

	if (!params->driver || !params->version || !params->title) {
		params->size = BUILD_TEXT_SIZE;
		return NV_OK;
	}
	if (params->size < BUILD_TEXT_SIZE)
		return NV_ERR_INVALID_PARAM_STRUCT;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		strcpy(sim_pointer(buffers[i], params->size), texts[i]);
	return NV_OK;
}

static uint32_t gpu_ids(struct sim_control *control)
{
	if (control->size < TNR_MAX_GPUS * sizeof(uint32_t))
		return NV_ERR_INVALID_PARAM_STRUCT;
	memset(control->params, 0xff, control->size);
	for (unsigned int gpu = 0; gpu < sim_host->gpu_count; gpu++)
		tnr_put32(control->params, 4 * gpu, sim_gpu_id(gpu));
	return NV_OK;
}

/* The first version has an unused pointer in its middle. */
static uint32_t id_info(struct sim_control *control)
{
	uint32_t *words = control->params;
	uint32_t *tail = words + control->size / 4 - 4;
	int gpu = sim_gpu_by_id(words[0]);

	if (gpu < 0)
		return NV_ERR_INVALID_ARGUMENT;
	words[1] = words[3] = 0;
	words[2] = tail[2] = gpu;
	tail[0] = 0;
	tail[1] = words[0];
	tail[3] = -1;
	return NV_OK;
}

static uint32_t own_id(struct sim_control *control)
{
	tnr_put32(control->params, 0, sim_gpu_id(control->object->gpu));
	return NV_OK;
}

static uint32_t pci_location(struct sim_control *control)
{
	uint32_t *words = control->params;
	int gpu = sim_gpu_by_id(words[0]);

	if (gpu < 0)
		return NV_ERR_INVALID_ARGUMENT;
	words[1] = 0;
	words[2] = sim_gpu_bus(gpu);
	return NV_OK;
}

static uint32_t pci_identity(struct sim_control *control)
{
	const uint32_t words[] = { sim_host->chip << 16 | 0x10de, 0x000010de,
				   0xa1, sim_host->chip };

	memcpy(control->params, words, sizeof(words));
	return NV_OK;
}

static uint32_t architecture(struct sim_control *control)
{
	const uint32_t words[] = { sim_host->chip == CHIP_HOPPER ? 0x180 :
								   0x1a0,
				   0, 0xa1, 0 };

	memcpy(control->params, words, tnr_min(control->size, sizeof(words)));
	return NV_OK;
}

static uint32_t name(struct sim_control *control)
{
	if (control->size < 4 + sizeof(SIM_GPU_NAME))
		return NV_ERR_INVALID_PARAM_STRUCT;
	strcpy((char *)control->params + 4, SIM_GPU_NAME);
	return NV_OK;
}

static uint32_t uuid(struct sim_control *control)
{
	struct {
		uint32_t index, flags, length;
		char data[256];
	} *params = control->params;
	bool binary = params->flags & 2;

	params->length = binary ? 16 : 41;
	if (binary)
		sim_gpu_uuid(control->object->gpu, (uint8_t *)params->data);
	else
		sim_gpu_uuid_text(control->object->gpu, params->data);
	return NV_OK;
}

static uint32_t uuid_by_id(struct sim_control *control)
{
	struct {
		uint32_t id, flags;
		uint8_t data[256];
		uint32_t length;
	} *params = control->params;
	int gpu = sim_gpu_by_id(params->id);

	if (gpu < 0)
		return STATUS_NOT_FOUND;
	if (!(params->flags & 2))
		return NV_ERR_NOT_SUPPORTED;
	sim_gpu_uuid(gpu, params->data);
	params->length = 16;
	return NV_OK;
}

static uint32_t zeros(struct sim_control *control)
{
	memset(control->params, 0, control->size);
	return NV_OK;
}

/* The CPU's times are those of another machine, which fit no clock here. */
static uint32_t time_pairs(struct sim_control *control)
{
	struct nv_time_pairs *times = control->params;
	unsigned int count = times->count;

	if (count > ARRAY_SIZE(times->pairs))
		return NV_ERR_INVALID_ARGUMENT;
	if (times->clock == NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_PLATFORM_API)
		count = 1;
	for (unsigned int i = 0; i < count; i++)
		times->pairs[i] = (struct nv_time_pair){ i + 1, sim_clock() };
	return NV_OK;
}

static void list_classes(uint32_t *list)
{
	for (unsigned int i = 0; i < sim_class_count; i++)
		list[i] = sim_class_on(sim_host->chip, sim_classes[i]);
}

static uint32_t class_list(struct sim_control *control)
{
	struct list_params *params = control->params;
	size_t size = sim_class_count * sizeof(*sim_classes);

	if (params->list && params->count < sim_class_count)
		return NV_ERR_INVALID_PARAM_STRUCT;
	if (params->list)
		list_classes(sim_pointer(params->list, size));
	params->count = sim_class_count;
	return NV_OK;
}

static uint32_t inline_class_list(struct sim_control *control)
{
	uint32_t *words = control->params;

	if (control->size / 4 <= sim_class_count)
		return NV_ERR_INVALID_PARAM_STRUCT;
	words[0] = sim_class_count;
	list_classes(words + 1);
	return NV_OK;
}

static uint64_t memory_fact(unsigned int gpu, uint32_t index)
{
	switch (index) {
	case 0x05: /* BAR1_SIZE */
	case 0x1d: /* BAR1_AVAIL_SIZE */
		return SIM_BAR1_SIZE;
	case 0x07: /* RAM_SIZE */
	case 0x09: /* HEAP_SIZE */
	case 0x20: /* USABLE_RAM_SIZE */
	case MEMORY_INFO_TOTAL:
		return SIM_VIDEO_MEMORY;
	case MEMORY_INFO_FREE:
		sim_files_reap();
		return SIM_VIDEO_MEMORY - sim_video_memory_used(gpu, 0);
	default:
		return 0;
	}
}

static uint32_t fill_memory_facts(unsigned int gpu, struct info *list,
				  uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		list[i].value = memory_fact(gpu, list[i].index) >> 10;
	return NV_OK;
}

static struct info *follow_list(const struct list_params *params)
{
	if (!params->list || !params->count)
		return NULL;
	return sim_pointer(params->list, params->count * sizeof(struct info));
}

static uint32_t memory_facts(struct sim_control *control)
{
	const struct list_params *params = control->params;
	struct info *list = follow_list(params);

	if (!list)
		return NV_ERR_INVALID_ARGUMENT;
	return fill_memory_facts(control->object->gpu, list, params->count);
}

static uint32_t inline_memory_facts(struct sim_control *control)
{
	uint32_t *words = control->params;

	if (control->size < 4 || words[0] > control->size / sizeof(struct info))
		return NV_ERR_INVALID_ARGUMENT;
	return fill_memory_facts(control->object->gpu, (void *)(words + 1),
				 words[0]);
}

/* Leaves every value as the caller set it. */
static uint32_t no_facts(struct sim_control *control)
{
	return follow_list(control->params) ? NV_OK : NV_ERR_INVALID_ARGUMENT;
}

static bool is_listed(const struct pid_list *list, uint32_t pid)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (list->pids[i] == pid)
			return true;
	return false;
}

static uint32_t users_of_class(struct sim_control *control)
{
	struct pid_list *list = control->params;

	sim_files_reap();
	list->count = 0;
	sim_for_each_object(object)
		if (object->class_id == list->id &&
		    object->gpu == control->object->gpu &&
		    list->count < ARRAY_SIZE(list->pids) &&
		    !is_listed(list, object->pid))
			list->pids[list->count++] = object->pid;
	return NV_OK;
}

static uint32_t memory_of_users(struct sim_control *control)
{
	struct pid_info_list *list = control->params;

	if (list->count > ARRAY_SIZE(list->entries))
		return NV_ERR_INVALID_ARGUMENT;
	for (uint32_t i = 0; i < list->count; i++) {
		struct pid_info *entry = &list->entries[i];

		entry->status = NV_OK;
		memset(entry->other_bytes, 0, sizeof(entry->other_bytes));
		entry->private_bytes = 0;
		if (entry->pid)
			entry->private_bytes = sim_video_memory_used(
				control->object->gpu, entry->pid);
	}
	return NV_OK;
}

/* Accounts are kept for workers, and for one process of the GPU host's own. */
static uint32_t accounted_pids(struct sim_control *control)
{
	struct nv_account_list *list = control->params;

	list->pids[0] = SIM_STRANGER_PID;
	list->pids[1] = getpid();
	list->count = 2;
	return NV_OK;
}

static uint32_t account_of_pid(struct sim_control *control)
{
	const struct nv_account *account = control->params;

	return account->guest_pid || account->pid == SIM_STRANGER_PID ||
			       account->pid == (uint32_t)getpid() ?
		       NV_OK :
		       STATUS_NOT_FOUND;
}

const struct sim_handler sim_reports[] = {
	{ CONTROL_BUILD_VERSION, sizeof(struct build_version), build_version },
	{ 0x00000201, 128, gpu_ids }, /* GET_ATTACHED_IDS */
	{ 0x00000202, 40, id_info },
	{ 0x00000205, 32, id_info },
	{ 0x00000214, SIM_ANY_SIZE, gpu_ids }, /* GET_PROBED_IDS */
	{ 0x00000215, 132, NULL }, /* ATTACH_IDS */
	{ 0x00000216, 128, NULL }, /* DETACH_IDS */
	{ 0x0000021b, 12, pci_location },
	{ 0x00000275, 268, uuid_by_id },
	{ 0x00000279, 12, NULL }, /* QUERY_DRAIN_STATE */
	{ NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO, 48,
	  account_of_pid },
	{ NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS,
	  sizeof(struct nv_account_list), accounted_pids },
	{ 0x00800288, 4, zeros }, /* QUERY_SW_STATE_PERSISTENCE */
	{ 0x00800289, SIM_ANY_SIZE, zeros }, /* GET_VIRTUALIZATION_MODE */
	{ 0x0080028e, 1, zeros }, /* GET_VGX_CAPS */
	{ CONTROL_CLASS_LIST, sizeof(struct list_params), class_list },
	{ 0x00800292, SIM_ANY_SIZE, inline_class_list },
	{ 0x00800294, 4, zeros }, /* GET_BRAND_CAPS */
	{ 0x20800110, SIM_ANY_SIZE, name },
	{ 0x20800131, 4, zeros }, /* QUERY_COMPUTE_MODE_RULES */
	{ NV2080_CTRL_CMD_GPU_GET_ID, 4, own_id },
	{ 0x2080014a, 268, uuid },
	{ NV2080_CTRL_CMD_GPU_GET_PIDS, sizeof(struct pid_list),
	  users_of_class },
	{ NV2080_CTRL_CMD_GPU_GET_PID_INFO, sizeof(struct pid_info_list),
	  memory_of_users },
	{ NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO,
	  sizeof(struct nv_time_pairs), time_pairs },
	{ 0x20800802, sizeof(struct list_params), no_facts }, /* BIOS */
	{ CONTROL_MEMORY_INFO, sizeof(struct list_params), memory_facts },
	{ 0x20801303, SIM_ANY_SIZE, inline_memory_facts },
	{ 0x20801701, SIM_ANY_SIZE, architecture },
	{ 0x20801801, 16, pci_identity },
	{ 0x20801802, sizeof(struct list_params), no_facts }, /* BUS_GET_INFO */
	{ 0 },
};
