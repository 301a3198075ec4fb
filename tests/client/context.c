/* SPDX-License-Identifier: MIT */
/* What cuInit() and the creation of a context do. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/abi/mig.h"
#include "tests/client/client.h"

#define FIRST_HANDLE 0x5c000000
#define USERMODE_SIZE (64 * KIB)

#define CONTROL_GET_UUID 0x2080014a
#define UUID_AS_BINARY 2

/* The notifier index of a dataless, non-stalling interrupt. */
#define EVENT_INDEX 0x3800000c

static unsigned int list_cards(int ctl, struct card_info cards[TNR_MAX_GPUS])
{
	unsigned int count = 0;

	memset(cards, 0, TNR_MAX_GPUS * sizeof(*cards));
	CHECK_EQUAL(rm_escape(ctl, NV_ESC_CARD_INFO, cards,
			      TNR_MAX_GPUS * sizeof(*cards)),
		    0);
	while (count < TNR_MAX_GPUS && cards[count].valid)
		count++;
	return count;
}

unsigned int count_gpus(void)
{
	struct card_info cards[TNR_MAX_GPUS];
	int ctl = open_node("nvidiactl");
	unsigned int count = list_cards(ctl, cards);

	close(ctl);
	return count;
}

/* Returns its id. */
static uint32_t find_gpu(struct context *context, unsigned int index)
{
	struct card_info cards[TNR_MAX_GPUS];

	CHECK_THAT(index, <, list_cards(context->ctl, cards));
	context->minor = cards[index].minor;
	context->chip = cards[index].device;
	return cards[index].gpu_id;
}

static void alloc_client(struct context *context)
{
	struct nv_rm_alloc call = { .class_id = NV01_ROOT_CLIENT };

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_ALLOC, &call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call.status, NV_OK);
	context->client = call.object;
}

static void find_abi(struct context *context)
{
	char version[sizeof(context->version)], title[sizeof(version)];
	struct build_version params = {
		.size = sizeof(version),
		.driver = address_of(context->version),
		.version = address_of(version),
		.title = address_of(title),
	};

	CHECK_EQUAL(rm_control(context, context->client, CONTROL_BUILD_VERSION,
			       &params, sizeof(params)),
		    NV_OK);
	context->abi = tnr_abi_find(context->version);
	CHECK(context->abi);
}

static void open_uvm(struct context *context)
{
	uint64_t flags = 0;

	context->uvm = open_node("nvidia-uvm");
	context->uvm_mm = open_node("nvidia-uvm");
	CHECK_EQUAL(uvm_call(context, context->uvm, UVM_INITIALIZE, &flags,
			     sizeof(flags)),
		    NV_OK);
	CHECK_EQUAL(uvm_call(context, context->uvm_mm, COMMAND_INITIALIZE_MM,
			     &context->uvm, sizeof(context->uvm)),
		    NV_OK);
}

static void open_device(struct context *context, uint32_t id)
{
	uint32_t device[] = { 0, context->client }, subdevice = 0;
	struct nv_id_info info = { .id = id };
	uint32_t uuid[67] = { 0, UUID_AS_BINARY };

	context->gpu = open_registered_node(context);
	CHECK_EQUAL(rm_control(context, context->client,
			       NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2, &info,
			       sizeof(info)),
		    NV_OK);
	device[0] = info.instance;
	context->device = rm_alloc(context, context->client, NV01_DEVICE_0,
				   device, sizeof(device));
	context->subdevice = rm_alloc(context, context->device,
				      NV20_SUBDEVICE_0, &subdevice,
				      sizeof(subdevice));
	CHECK_EQUAL(rm_control(context, context->subdevice, CONTROL_GET_UUID,
			       uuid, sizeof(uuid)),
		    NV_OK);
	memcpy(context->uuid, &uuid[3], sizeof(context->uuid));
}

struct context *context_open_bare(unsigned int index)
{
	struct context *context = tnr_zalloc(sizeof(*context));
	uint32_t id;

	context->last_handle = FIRST_HANDLE;
	context->ctl = open_node("nvidiactl");
	id = find_gpu(context, index);
	alloc_client(context);
	find_abi(context);
	open_uvm(context);
	open_device(context, id);
	return context;
}

static uint32_t *map_usermode(struct context *context, uint8_t *through_bar1)
{
	uint32_t handle = rm_alloc(context, context->subdevice, CLASS_USERMODE,
				   through_bar1, 1);

	return rm_map(context, handle, true, NULL, USERMODE_SIZE, PROT_WRITE,
		      NULL);
}

static void open_address_space(struct context *context)
{
	struct {
		uint8_t uuid[16];
		int32_t has_numa, numa_node, fd;
	} gpu = { .numa_node = -1, .fd = -1 };
	uint32_t index = 0;

	context->va_space = rm_alloc(context, context->device, CLASS_VA_SPACE,
				     &index, sizeof(index));
	memcpy(gpu.uuid, context->uuid, sizeof(gpu.uuid));
	CHECK_EQUAL(uvm_call(context, context->uvm, COMMAND_REGISTER_GPU, &gpu,
			     sizeof(gpu)),
		    NV_OK);
	uvm_register(context, COMMAND_REGISTER_VA_SPACE, context->va_space);
}

/* As libcuda does. Returns -1 if /proc has no such instance. */
static int open_right(const struct context *context, uint32_t gpu_instance,
		      bool compute)
{
	char path[100], text[100] = "";
	struct stat status;
	uint32_t number;
	int fd;

	snprintf(path, sizeof(path),
		 "/proc/driver/nvidia/capabilities/gpu%u/mig/gi%u/%saccess",
		 context->minor, gpu_instance, compute ? "ci0/" : "");
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	CHECK(read(fd, text, sizeof(text)) > 0);
	close(fd);

	number = tnr_mig_parse_minor(text, sizeof(text));
	snprintf(path, sizeof(path), TNR_MIG_NODE, number);
	CHECK(!stat(path, &status) && S_ISCHR(status.st_mode));
	CHECK_EQUAL(minor(status.st_rdev), number);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	CHECK(fd >= 0);
	return fd;
}

uint32_t context_try_instance(struct context *context, uint32_t gpu_instance,
			      uint32_t outer, uint32_t *handle)
{
	const int fd = open_right(context, gpu_instance, outer);
	struct nv_mig_params params = { .fd = fd,
					.number = outer ? 0 : gpu_instance };
	uint32_t status;

	if (fd < 0)
		return STATUS_NOT_FOUND;
	status = rm_try_alloc(context, context->ctl,
			      outer ?: context->subdevice,
			      outer ? AMPERE_SMC_EXEC_PARTITION_REF :
				      AMPERE_SMC_PARTITION_REF,
			      &params, sizeof(params), handle);
	CHECK_EQUAL(params.fd, fd);
	close(fd);
	return status;
}

static void take_first_instance(struct context *context)
{
	uint32_t outer = 0, inner;
	uint32_t status = context_try_instance(context, 1, 0, &outer);

	if (status == STATUS_NOT_FOUND)
		return;
	CHECK_EQUAL(status, NV_OK);
	CHECK_EQUAL(context_try_instance(context, 1, outer, &inner), NV_OK);
}

struct context *context_open_on(unsigned int index)
{
	struct context *context = context_open_bare(index);
	uint32_t group[] = { 0, 0, 0, 1 };
	uint8_t through_bar1 = true;

	take_first_instance(context);
	context->registers = map_usermode(context, NULL);
	context->doorbell =
		map_usermode(context, &through_bar1) + NV_USERMODE_DOORBELL / 4;
	open_address_space(context);

	context->group = rm_alloc(context, context->device, CLASS_CHANNEL_GROUP,
				  group, sizeof(group));
	context->rings = buffer_alloc(context, BUFFER_MAPPED_VIDEO, 2 * MIB);
	context->pushbuffer =
		buffer_alloc(context, BUFFER_WRITE_COMBINED, 2 * MIB);
	context->counters = buffer_alloc(context, BUFFER_COUNTERS, 2 * MIB);
	context->semaphores = buffer_alloc(context, BUFFER_CACHED, 2 * MIB);
	return context;
}

struct context *context_open(void)
{
	return context_open_on(0);
}

uint64_t context_free_memory(const struct context *context)
{
	uint32_t fact[] = { MEMORY_INFO_FREE, 0 };
	struct list_params params = { .count = 1, .list = address_of(fact) };

	CHECK_EQUAL(rm_control(context, context->subdevice, CONTROL_MEMORY_INFO,
			       &params, sizeof(params)),
		    NV_OK);
	return fact[1] * KIB;
}

struct sim_usage context_usage(const struct context *context)
{
	struct sim_usage usage = { 0 };

	CHECK_EQUAL(rm_control(context, context->subdevice, SIM_CONTROL_USAGE,
			       &usage, sizeof(usage)),
		    NV_OK);
	return usage;
}

int context_open_event(struct context *context)
{
	int fd = open_registered_node(context);
	struct os_event call = { context->client, context->subdevice, fd, 0 };
	struct event_params params = { context->client, context->subdevice,
				       NV01_EVENT_OS_EVENT, EVENT_INDEX, fd };
	uint32_t handle;

	CHECK_EQUAL(rm_escape(fd, NV_ESC_ALLOC_OS_EVENT, &call, sizeof(call)),
		    0);
	CHECK_EQUAL(call.status, NV_OK);
	CHECK_EQUAL(rm_try_alloc(context, fd, context->subdevice,
				 NV01_EVENT_OS_EVENT, &params, sizeof(params),
				 &handle),
		    NV_OK);
	/* The driver puts a kernel address there, which gpud must hide. */
	CHECK_EQUAL(params.key >> 32, 0);
	return fd;
}
