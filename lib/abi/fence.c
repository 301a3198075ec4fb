// SPDX-License-Identifier: MIT
#include "lib/abi/fence.h"
#include "lib/abi/nvidia.h"

/* What the segment has set so far. An earlier one's values are not relied on. */
struct semaphore {
	uint32_t high, low, payload;
	unsigned int known;
};

#define ALL_KNOWN 7

struct segment {
	struct tnr_fence_finder *finder;
	struct tnr_launches *launches;
	struct semaphore host, compute, copy, store;
	unsigned int stores;
};

/* @at counts bytes from the high word, as the engines order them. */
static void set_part(struct semaphore *semaphore, uint32_t at, uint32_t value)
{
	if (at > 8)
		return;
	*(at == 0 ? &semaphore->high :
	  at == 4 ? &semaphore->low :
		    &semaphore->payload) = value;
	semaphore->known |= 1 << at / 4;
}

static struct tnr_fence fence_of(const struct semaphore *semaphore)
{
	uint64_t address = (uint64_t)semaphore->high << 32 | semaphore->low;

	return (struct tnr_fence){ semaphore->known == ALL_KNOWN ? address : 0,
				   semaphore->payload };
}

static void release(struct tnr_fence_finder *finder,
		    const struct semaphore *semaphore)
{
	*finder = (struct tnr_fence_finder){ .fence = fence_of(semaphore) };
	finder->is_last = finder->fence.address;
}

static void note_launch(struct segment *segment, bool understood)
{
	struct tnr_launches *launches = segment->launches;

	launches->possible = launches->certain = true;
	if (!understood)
		segment->stores = TNR_MAX_LAUNCH_STORES + 1;
	launches->store_count =
		segment->stores > TNR_MAX_LAUNCH_STORES ? 0 : segment->stores;
}

static void note_store(struct segment *segment, uint32_t value)
{
	set_part(&segment->store, 8, value);
	if (segment->stores < TNR_MAX_LAUNCH_STORES)
		segment->launches->stores[segment->stores] =
			fence_of(&segment->store);
	segment->stores++;
}

static void forget_launches(struct tnr_launches *launches)
{
	launches->possible = launches->certain = false;
	launches->store_count = 0;
}

/* The host's own release does not wait for the engines, unless it is told to. */
static void execute(struct segment *segment, uint32_t flags)
{
	struct tnr_fence_finder *finder = segment->finder;
	struct tnr_fence named = fence_of(&segment->host);
	uint32_t operation = flags & NV_SEM_OPERATION;

	if (operation == NVC56F_SEM_EXECUTE_OPERATION_RELEASE) {
		if (finder->awaited || flags & NV_SEM_AFTER_IDLE)
			release(finder, &segment->host);
		if (flags & NV_SEM_AFTER_IDLE)
			forget_launches(segment->launches);
	} else if (operation == NVC56F_SEM_EXECUTE_OPERATION_ACQ_CIRC_GEQ) {
		finder->awaited |= named.address &&
				   named.address == finder->fence.address &&
				   named.value == finder->fence.value;
	}
}

static void host_method(struct segment *segment, uint32_t method,
			uint32_t value)
{
	if (method != NVC56F_NON_STALL_INTERRUPT)
		segment->finder->is_last = false;
	if (method == NVC56F_SEM_ADDR_HI)
		set_part(&segment->host, 0, value);
	else if (method == NVC56F_SEM_ADDR_LO)
		set_part(&segment->host, 4, value);
	else if (method == NVC56F_SEM_PAYLOAD_LO)
		set_part(&segment->host, 8, value);
	else if (method == NVC56F_SEM_EXECUTE)
		execute(segment, value);
}

static bool copy_releases(uint32_t launch)
{
	uint32_t type = NV_COPY_SEMAPHORE_TYPE(launch);

	return !(launch & NV_COPY_REDUCTION) &&
	       (type == NVC7B5_LAUNCH_DMA_SEMAPHORE_TYPE_RELEASE_ONE_WORD_SEMAPHORE ||
		type == NVC7B5_LAUNCH_DMA_SEMAPHORE_TYPE_RELEASE_FOUR_WORD_SEMAPHORE);
}

static void compute_method(struct segment *segment, uint32_t method,
			   uint32_t value)
{
	set_part(&segment->compute, method - NVC7C0_SET_REPORT_SEMAPHORE_A,
		 value);
	switch (method) {
	case NVC7C0_SET_REPORT_SEMAPHORE_D:
		if (!(value & NV_REPORT_NO_RELEASE))
			release(segment->finder, &segment->compute);
		break;
	case NVC7C0_OFFSET_OUT_UPPER:
	case NVC7C0_OFFSET_OUT:
		set_part(&segment->store, method - NVC7C0_OFFSET_OUT_UPPER,
			 value);
		break;
	case NVC7C0_SEND_SIGNALING_PCAS_B:
	case NVC7C0_SEND_SIGNALING_PCAS2_B:
	case NVC7C0_SET_INLINE_QMD_ADDRESS_A:
		note_launch(segment, true);
		break;
	case NVC7C0_SET_REPORT_SEMAPHORE_A ... NVC7C0_SET_REPORT_SEMAPHORE_D -
		4:
	case NVC7C0_LINE_LENGTH_IN ... NVC7C0_OFFSET_OUT_UPPER - 4:
	case NVC7C0_OFFSET_OUT + 4 ... NVC7C0_LOAD_INLINE_DATA:
		break;
	default:
		segment->launches->possible = true;
	}
}

static void follow_method(struct segment *segment, uint32_t subchannel,
			  uint32_t method, uint32_t value)
{
	if (method < NV_FIRST_ENGINE_METHOD) {
		host_method(segment, method, value);
		return;
	}
	/* It only raises an interrupt. */
	if (subchannel == NVA06F_SUBCHANNEL_COMPUTE &&
	    method == NVC7C0_SET_REPORT_SEMAPHORE_D &&
	    value == NVC7C0_SET_REPORT_SEMAPHORE_D_OPERATION_TRAP)
		return;
	*segment->finder = (struct tnr_fence_finder){ 0 };
	if (subchannel == NVA06F_SUBCHANNEL_COMPUTE) {
		compute_method(segment, method, value);
	} else if (subchannel == NVA06F_SUBCHANNEL_COPY_ENGINE) {
		set_part(&segment->copy, method - NVC7B5_SET_SEMAPHORE_A,
			 value);
		if (method == NVC7B5_LAUNCH_DMA && copy_releases(value))
			release(segment->finder, &segment->copy);
	} else {
		note_launch(segment, false);
	}
}

/* Returns how many of the @left words after @header it took, or -1. */
static long follow_header(struct segment *segment, uint32_t header,
			  const uint32_t *arguments, size_t left)
{
	uint32_t subchannel = NV_HEADER_SUBCHANNEL(header);
	uint32_t opcode = NV_HEADER_OPCODE(header);
	uint32_t method = NV_HEADER_METHOD(header);
	uint32_t count = NV_HEADER_COUNT(header);

	if (opcode == NVC56F_DMA_SEC_OP_IMMD_DATA_METHOD) {
		follow_method(segment, subchannel, method, count);
		return 0;
	}
	if (count > left)
		return -1;

	switch (opcode) {
	case NVC56F_DMA_SEC_OP_INC_METHOD:
		for (uint32_t i = 0; i < count; i++)
			follow_method(segment, subchannel, method + 4 * i,
				      arguments[i]);
		return count;
	case NVC56F_DMA_SEC_OP_NON_INC_METHOD:
	case NVC56F_DMA_SEC_OP_ONE_INC:
		/* These carry bulk data. Nothing that was set is known after. */
		if (method < NV_FIRST_ENGINE_METHOD ||
		    subchannel != NVA06F_SUBCHANNEL_COMPUTE)
			return -1;
		if (method != NVC7C0_LOAD_INLINE_DATA)
			compute_method(segment, method, 0);
		else if (count == 1)
			note_store(segment, arguments[0]);
		segment->compute.known = segment->store.known = 0;
		*segment->finder = (struct tnr_fence_finder){ 0 };
		return count;
	default:
		return header ? -1 : 0;
	}
}

void tnr_fence_follow(struct tnr_fence_finder *finder, const uint32_t *words,
		      size_t count, struct tnr_launches *launches)
{
	struct segment segment = { .finder = finder, .launches = launches };
	long taken = words ? 0 : -1;

	forget_launches(launches);
	for (size_t at = 0; at < count && taken >= 0; at += 1 + taken)
		taken = follow_header(&segment, words[at], words + at + 1,
				      count - at - 1);
	if (taken < 0) {
		*finder = (struct tnr_fence_finder){ 0 };
		note_launch(&segment, false);
	}
}
