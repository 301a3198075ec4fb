/* SPDX-License-Identifier: MIT */
/* Managed memory needs the same addresses to be free in the worker. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tests/client/client.h"
#include "uapi/tnr_layout.h"

#define UVM_VALIDATE_VA_RANGE 72
/* Where the libraries of a worker without ASLR begin. */
#define WORKER_LIBRARIES 0x2aaaaaa00000UL
#define SIZE (32 * MIB)

static void below_stacks(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer buffer = buffer_alloc(context, BUFFER_MANAGED, SIZE);

	CHECK(address_of(buffer.bytes) + SIZE <= TNR_MAPPINGS_END);
}

/* libcuda tries the same address again for as long as the driver answers. */
static void collision(int variant tnr_unused)
{
	const struct context *context = context_open();

	for (int tries = 0; tries < 100; tries++) {
		uint64_t range[3] = { WORKER_LIBRARIES, SIZE };
		void *bytes = mmap((void *)WORKER_LIBRARIES, SIZE,
				   PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_FIXED, context->uvm,
				   WORKER_LIBRARIES);

		if (bytes == MAP_FAILED ||
		    ioctl(context->uvm, UVM_VALIDATE_VA_RANGE, range)) {
			CHECK(tries);
			return;
		}
		CHECK((uint32_t)range[2] != NV_OK);
		munmap(bytes, SIZE);
	}
	FAIL("the driver goes on answering");
}

const struct test_case test_cases[] = {
	{ "below-stacks", below_stacks, 0 },
	{ "collision", collision, 0 },
	{ 0 },
};
