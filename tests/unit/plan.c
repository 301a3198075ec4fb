// SPDX-License-Identifier: MIT
#include "lib/abi/plan.h"
#include "lib/abi/nvidia.h"
#include "lib/abi/machine.h"
#include "lib/abi/object.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <linux/ioctl.h>

#define ESCAPE(id, size) _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, id, size)

/* NV2080_CTRL_CMD_FB_GET_INFO: a count, and a pointer to entries of 8 bytes. */
#define CONTROL_WITH_LIST 0x20801301
#define LIST_PARAMS_SIZE 16
#define FIRMWARE_CONTROL 0x20808001

static struct tnr_plan plan;

static int start(uint32_t node, uint32_t request)
{
	tnr_plan_free(&plan);
	return tnr_plan_start(&plan, tnr_abi_find("535.309.01"), node, request);
}

static uint32_t expand(uint32_t escape, const void *argument, size_t size)
{
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(escape, size)), 0);
	memcpy(plan.pieces[0].data, argument, size);
	return tnr_plan_expand(&plan, 0);
}

static uint32_t expand_control(uint32_t command, uint32_t size, uint32_t flags)
{
	struct nv_rm_control control = { .command = command,
					 .flags = flags,
					 .params = 1,
					 .params_size = size };

	return expand(NV_ESC_RM_CONTROL, &control, sizeof(control));
}

static uint32_t expand_list(uint32_t count, uint64_t address)
{
	ck_assert_uint_eq(
		expand_control(CONTROL_WITH_LIST, LIST_PARAMS_SIZE, 0), NV_OK);
	tnr_put32(plan.pieces[1].data, 0, count);
	tnr_put64(plan.pieces[1].data, 8, address);
	return tnr_plan_expand(&plan, 1);
}

START_TEST(a_request_needs_its_row_node_and_size)
{
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(NV_ESC_RM_FREE, 16)), 0);
	ck_assert_int_eq(start(0, ESCAPE(NV_ESC_RM_FREE, 16)), -EINVAL);
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(NV_ESC_RM_FREE, 12)),
			 -EINVAL);
	ck_assert(!tnr_plan_set_status(&plan, NV_ERR_NOT_SUPPORTED));
	ck_assert_int_eq(start(TNR_NODE_CTL,
			       _IOWR('G', NV_ESC_RM_FREE, char[16])),
			 -EINVAL);
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(0xff, 16)), -EINVAL);
	ck_assert_int_eq(start(TNR_NODE_UVM, 9999), -ENOSYS);
}
END_TEST

START_TEST(an_array_has_whole_elements)
{
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(NV_ESC_CARD_INFO, 144)), 0);
	ck_assert_uint_eq(plan.pieces[0].size, 144);
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(NV_ESC_CARD_INFO, 145)),
			 -EINVAL);
	ck_assert_int_eq(start(TNR_NODE_CTL, ESCAPE(NV_ESC_CARD_INFO, 0)),
			 -EINVAL);
}
END_TEST

START_TEST(a_count_sizes_the_buffer_behind_a_pointer)
{
	ck_assert_uint_eq(expand_list(3, 1), NV_OK);
	ck_assert_uint_eq(plan.count, 3);
	ck_assert_uint_eq(plan.pieces[2].size, 24);
	ck_assert(plan.pieces[2].parent == 1 && plan.pieces[2].pointer_at == 8);
	ck_assert_uint_eq(expand_list(3, 0), NV_OK);
	ck_assert_uint_eq(plan.count, 2);
}
END_TEST

START_TEST(a_count_cannot_wrap_the_size)
{
	ck_assert_uint_eq(expand_list((1U << 29) + 1, 1),
			  NV_ERR_INVALID_ARGUMENT);
	ck_assert_uint_eq(expand_control(FIRMWARE_CONTROL, UINT32_MAX, 0),
			  NV_ERR_INVALID_ARGUMENT);
}
END_TEST

START_TEST(a_control_must_have_the_layout_of_its_row)
{
	ck_assert_uint_eq(expand_control(CONTROL_WITH_LIST, 8, 0),
			  NV_ERR_INVALID_PARAM_STRUCT);
	ck_assert_uint_eq(expand_control(CONTROL_WITH_LIST, LIST_PARAMS_SIZE,
					 NV_CONTROL_FLAG_SERIALIZED),
			  NV_ERR_NOT_SUPPORTED);
	ck_assert_uint_eq(expand_control(0x12340001, 4, 0),
			  NV_ERR_NOT_SUPPORTED);
}
END_TEST

/* The short form has its status where the long one has a pointer. */
START_TEST(only_the_long_alloc_has_rights)
{
	struct nv_rm_alloc alloc = { .class_id = NV01_ROOT_CLIENT,
				     .rights = UINT64_MAX };

	ck_assert(!expand(NV_ESC_RM_ALLOC, &alloc, sizeof(alloc)));
	ck_assert(plan.count == 2 && plan.pieces[1].input_only);
	ck_assert(!expand(NV_ESC_RM_ALLOC, &alloc, NV_SHORT_ALLOC_SIZE));
	ck_assert(plan.count == 1 &&
		  plan.status_at == NV_SHORT_ALLOC_STATUS_AT);
}
END_TEST

START_TEST(a_mapping_covers_every_page_that_it_touches)
{
	struct nv_rm_map_memory map = { .offset = 3 * TNR_PAGE_SIZE - 1,
					.length = 2,
					.flags = NV_MAP_ACCESS_READ_ONLY };
	struct tnr_plan_mapping mapping;

	ck_assert(!expand(NV_ESC_RM_MAP_MEMORY, &map, sizeof(map)));
	ck_assert(tnr_plan_maps(&plan, &mapping));
	ck_assert(mapping.first_page == 2 && mapping.pages == 2);
	ck_assert(!mapping.writable);
}
END_TEST

START_TEST(a_context_dma_has_its_own_class_and_ends_with_its_memory)
{
	union {
		struct nv_rm_context_dma start;
		uint8_t whole[56];
	} call = { .whole = { 0 } };
	struct tnr_object_place place;

	call.start = (struct nv_rm_context_dma){ .object = 7,
						 .class_id = NV01_CONTEXT_DMA,
						 .memory = 5 };
	ck_assert(!expand(NV_ESC_RM_ALLOC_CONTEXT_DMA2, &call, sizeof(call)));
	ck_assert(tnr_object_place_of(&plan, &place));
	ck_assert(place.handle == 7 && place.parent == 5);
	call.start.class_id = NV01_MEMORY_SYSTEM_OS_DESCRIPTOR;
	ck_assert_uint_eq(expand(NV_ESC_RM_ALLOC_CONTEXT_DMA2, &call,
				 sizeof(call)),
			  NV_ERR_NOT_SUPPORTED);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("plan");

	tcase_add_test(tests, a_request_needs_its_row_node_and_size);
	tcase_add_test(tests, an_array_has_whole_elements);
	tcase_add_test(tests, a_count_sizes_the_buffer_behind_a_pointer);
	tcase_add_test(tests, a_count_cannot_wrap_the_size);
	tcase_add_test(tests, a_control_must_have_the_layout_of_its_row);
	tcase_add_test(tests, only_the_long_alloc_has_rights);
	tcase_add_test(tests, a_mapping_covers_every_page_that_it_touches);
	tcase_add_test(
		tests,
		a_context_dma_has_its_own_class_and_ends_with_its_memory);
	return unit_run("plan", tests);
}
