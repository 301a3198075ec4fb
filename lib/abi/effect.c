// SPDX-License-Identifier: MIT
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"

#include <linux/ioctl.h>

#define UVM_CREATE_RANGE_GROUP 23
#define UVM_DESTROY_RANGE_GROUP 24
#define UVM_PAGEABLE_MEM_ACCESS 39
#define NV_ESC_NUMA_INFO 0xd7

#define UUID_SIZE 16

/* clang-format off */
static const uint32_t queries[] = {
	/* NV0000_CTRL_CMD_*: the driver, and which GPUs it has. */
	0x0101 /* SYSTEM_GET_BUILD_VERSION */, 0x013a /* SYSTEM_GET_P2P_CAPS_MATRIX */,
	0x01f0 /* SYSTEM_GET_FEATURES */, 0x0201 /* GPU_GET_ATTACHED_IDS */,
	0x0202 /* GPU_GET_ID_INFO */, 0x0205 /* GPU_GET_ID_INFO_V2 */,
	0x0214 /* GPU_GET_PROBED_IDS */, 0x021b /* GPU_GET_PCI_INFO */,
	0x027b /* GPU_GET_MEMOP_ENABLE */, 0x0288 /* GPU_GET_ACTIVE_DEVICE_IDS */,
	0x0a04 /* SYNC_GPU_BOOST_GROUP_INFO */,
	/* NV0080_CTRL_CMD_* */
	0x800280 /* GPU_GET_NUM_SUBDEVICES */, 0x800289 /* GPU_GET_VIRTUALIZATION_MODE */,
	0x800292 /* GPU_GET_CLASSLIST_V2 */, 0x801307 /* FB_GET_CAPS_V2 */,
	0x801402 /* HOST_GET_CAPS_V2 */,
	/* NV2080_CTRL_CMD_* */
	0x20800102 /* GPU_GET_INFO_V2 */, 0x20800110 /* GPU_GET_NAME_STRING */,
	0x20800111 /* GPU_GET_SHORT_NAME_STRING */, 0x20800119 /* GPU_GET_SIMULATION_INFO */,
	0x20800131 /* GPU_QUERY_COMPUTE_MODE_RULES */, 0x20800133 /* GPU_QUERY_ECC_CONFIGURATION */,
	0x2080014a /* GPU_GET_GID_INFO */, 0x2080014b /* GPU_GET_INFOROM_OBJECT_VERSION */,
	0x20800157 /* GPU_QUERY_INFOROM_ECC_SUPPORT */, 0x20800170 /* GPU_GET_ENGINES_V2 */,
	0x20800195 /* GPU_GET_COMPUTE_POLICY_CONFIG */, 0x208001a3 /* GET_GPU_FABRIC_PROBE_INFO */,
	0x20801201 /* GR_GET_INFO */, 0x2080121b /* GR_GET_GLOBAL_SM_ORDER */,
	0x20801227 /* GR_GET_CAPS_V2 */, 0x2080122a /* GR_GET_GPC_MASK */,
	0x2080122b /* GR_GET_TPC_MASK */, 0x20801230 /* GR_GET_SM_ISSUE_RATE_MODIFIER */,
	0x20801701 /* MC_GET_ARCH_INFO */, 0x20801801 /* BUS_GET_PCI_INFO */,
	0x20801803 /* BUS_GET_PCI_BAR_INFO */, 0x2080182b /* BUS_GET_C2C_INFO */,
	0x20802a0a /* CE_GET_ALL_CAPS */, 0x20803002 /* NVLINK_GET_NVLINK_STATUS */,
	0x20803601 /* GSP_GET_FEATURES */, 0x20803801 /* GRMGR_GET_GR_FS_INFO */,
	NV2080_CTRL_CMD_BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS,
	0x90e60102 /* MASTER_GET_VIRTUAL_FUNCTION_ERROR_CONT_INTR_MASK */,
	0xcb330101 /* NV_CONF_COMPUTE_CTRL_CMD_SYSTEM_GET_CAPABILITIES */,
	/* About one object. */
	NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE, NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST,
	NV906F_CTRL_GET_CLASS_ENGINEID, NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
	NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE,
};
/* clang-format on */

#define INDEX(number) (1ULL << (number))

/* Each has a count, and then pairs of an index and its answer. */
static const struct {
	uint32_t command;
	uint64_t fixed;
} lists[] = {
	/* FB_GET_INFO_V2: sizes and parts of the memory, but not what is free. */
	{ 0x20801303, INDEX(0x08) | INDEX(0x0b) | INDEX(0x0d) | INDEX(0x17) |
			      INDEX(0x18) | INDEX(0x19) | INDEX(0x1a) |
			      INDEX(0x1b) | INDEX(0x22) | INDEX(0x23) |
			      INDEX(0x3b) },
	/* BUS_GET_INFO_V2: the bus, but not the link's speed of the moment. */
	{ 0x20801823, INDEX(0x00) | INDEX(0x02) | INDEX(0x0b) },
};

static bool lists_only(const struct tnr_piece *params, uint64_t allowed)
{
	const uint64_t count = params->size < 4 ? 0 :
						  tnr_get32(params->data, 0);

	if (4 + 8 * count > params->size)
		return false;
	for (size_t i = 0; i < count; i++) {
		const uint32_t index = tnr_get32(params->data, 4 + 8 * i);

		if (index >= 64 || !(allowed & INDEX(index)))
			return false;
	}
	return true;
}

static bool is_query(const struct tnr_plan *plan, uint32_t command)
{
	for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
		if (queries[i] == command)
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (tnr_plan_control(plan, lists[i].command, 0))
			return lists_only(&plan->pieces[1], lists[i].fixed);
	return false;
}

/* Its undoing names one GPU. */
static bool maps_on_one_gpu(const struct tnr_piece *params)
{
	return tnr_get64(params->data,
			 params->size -
				 sizeof(struct nv_uvm_map_external_tail) -
				 sizeof(uint64_t)) == 1;
}

/* UVM_REGISTER_CHANNEL is missing, since to unregister a channel also stops it. */
static enum tnr_effect effect_of_uvm(const struct tnr_plan *plan)
{
	switch (plan->row->id) {
	case UVM_PAGEABLE_MEM_ACCESS:
		return TNR_EFFECT_NONE;
	case UVM_CREATE_RANGE_GROUP:
	case UVM_CREATE_EXTERNAL_RANGE:
		return TNR_EFFECT_CREATES;
	case UVM_MAP_EXTERNAL_ALLOCATION:
		/* Elsewhere it would replace a mapping. */
		return maps_on_one_gpu(plan->pieces) ? TNR_EFFECT_FILLS_RANGE :
						       TNR_EFFECT_UNKNOWN;
	default:
		return TNR_EFFECT_UNKNOWN;
	}
}

enum tnr_effect tnr_plan_effect(const struct tnr_plan *plan)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);

	if (plan->uvm)
		return effect_of_uvm(plan);
	if ((control && is_query(plan, control->command)) ||
	    tnr_plan_escape(plan, NV_ESC_CARD_INFO) ||
	    tnr_plan_escape(plan, NV_ESC_NUMA_INFO))
		return TNR_EFFECT_NONE;
	if ((alloc && alloc->object && !nv_is_root_class(alloc->class_id) &&
	     plan->inner->capability == TNR_CAPABILITY_COMPUTE) ||
	    tnr_plan_escape(plan, NV_ESC_ALLOC_OS_EVENT))
		return TNR_EFFECT_CREATES;
	return TNR_EFFECT_UNKNOWN;
}

bool tnr_plan_writes_memory(const struct tnr_plan *plan)
{
	struct nv_channel_params channel;

	return tnr_plan_channel(plan, &channel) ||
	       tnr_plan_control(
		       plan, NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, 0);
}

static uint32_t undo_uvm(const struct tnr_plan *plan, uint8_t *params)
{
	const uint8_t *done = plan->pieces[0].data;

	switch (plan->row->id) {
	case UVM_CREATE_RANGE_GROUP:
		memcpy(params, done, sizeof(uint64_t));
		return UVM_DESTROY_RANGE_GROUP;
	case UVM_CREATE_EXTERNAL_RANGE:
		/* From branch 590 on, it takes no length. */
		memcpy(params, done,
		       tnr_abi_row(plan->abi, TNR_ABI_UVM, UVM_FREE)->status_at);
		return UVM_FREE;
	default:
		memcpy(mempcpy(params, done, 2 * sizeof(uint64_t)),
		       done + sizeof(struct nv_uvm_range), UUID_SIZE);
		return UVM_UNMAP_EXTERNAL;
	}
}

uint32_t tnr_plan_undo(const struct tnr_plan *plan, struct tnr_buffer *out)
{
	const struct tnr_piece *done = plan->pieces;
	uint8_t params[64] = { 0 };
	uint32_t request, size;

	if (plan->uvm) {
		request = undo_uvm(plan, params);
		size = tnr_abi_row(plan->abi, TNR_ABI_UVM, request)->size;
	} else {
		/* Both start with the three words of the call that they undo. */
		size = sizeof(struct nv_rm_free);
		memcpy(params, done->data, offsetof(struct nv_rm_free, status));
		request = _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC,
			       plan->row->id == NV_ESC_RM_ALLOC ?
				       NV_ESC_RM_FREE :
				       NV_ESC_FREE_OS_EVENT,
			       size);
	}
	tnr_buffer_put_blob(out, params, size);
	return request;
}

size_t tnr_plan_flat_at(const struct tnr_plan *plan, unsigned int index)
{
	size_t at = sizeof(uint32_t);

	while (index--)
		at += sizeof(uint32_t) + plan->pieces[index].size;
	return at;
}

void tnr_plan_flatten(struct tnr_buffer *out, const struct tnr_plan *plan)
{
	const size_t start = out->size;

	tnr_plan_put(out, plan, plan->count);
	for (unsigned int i = 0; i < plan->count; i++) {
		const struct tnr_piece *piece = &plan->pieces[i];
		uint8_t *flat = out->data + start;

		if (i)
			tnr_put64(flat + tnr_plan_flat_at(plan, piece->parent),
				  piece->pointer_at, TNR_SOME_POINTER);
		tnr_for_each_field(field, piece)
			if (field->kind == TNR_FIELD_UNUSED_POINTER)
				tnr_put64(flat + tnr_plan_flat_at(plan, i),
					  field->at, 0);
	}
}

bool tnr_plan_parse(struct tnr_plan *plan, const struct tnr_abi *abi,
		    uint32_t node, uint32_t request, struct tnr_reader flat)
{
	if (tnr_plan_start(plan, abi, node, request))
		return false;
	for (unsigned int i = 0; i < plan->count; i++) {
		uint32_t size;
		const void *data = tnr_reader_blob(&flat, &size);

		if (!data || size != plan->pieces[i].size)
			return false;
		memcpy(plan->pieces[i].data, data, size);
		if (tnr_plan_expand(plan, i))
			return false;
	}
	return !flat.left;
}
