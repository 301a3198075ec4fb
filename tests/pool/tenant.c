// SPDX-License-Identifier: MIT
/*
 * Opens every GPU as cuInit() does, and uses none until it is told to. It takes
 * orders as tests/move/job.c does, and tells what it sees on standard error.
 *
 *	use GPU MIB	allocates video memory
 *	managed MIB	maps managed memory
 *	unmap		unmaps the last such
 *	sizes		tells the first GPU's total and free MiB
 */
#include "lib/abi/machine.h"
#include "lib/abi/memory_info.h"
#include "tests/client/client.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct context *contexts[TNR_MAX_GPUS];
static struct buffer managed;

static bool use(struct context *context, size_t size)
{
	uint8_t params[NV_MEMORY_SIZE_AT + 8] = { 0 };
	uint32_t handle;

	tnr_put64(params, NV_MEMORY_SIZE_AT, size);
	return !rm_try_alloc(context, context->ctl, context->device,
			     NV01_MEMORY_LOCAL_USER, params, sizeof(params),
			     &handle);
}

static bool map_managed(const struct context *context, size_t size)
{
	void *place =
		mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t range[3] = { (uintptr_t)place, size };

	CHECK(mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		   context->uvm, (uintptr_t)place) == place);
	/* libcuda recovers only from an errno. */
	if (ioctl(context->uvm, NV_UVM_VALIDATE_VA_RANGE, range)) {
		CHECK_EQUAL(errno, ENOMEM);
		return munmap(place, size);
	}
	CHECK_EQUAL((uint32_t)range[2], NV_OK);
	managed = (struct buffer){ .bytes = place, .size = size };
	memset(place, 1, PAGE);
	return true;
}

/* Both forms of the question must agree. */
static void tell_sizes(const struct context *context)
{
	struct {
		uint32_t count;
		struct nv_fb_info list[2];
	} facts = { 2, { { NV_FB_HEAP_SIZE, 0 }, { NV_FB_HEAP_FREE, 0 } } };

	CHECK_EQUAL(rm_control(context, context->subdevice, NV_FB_GET_INFO_V2,
			       &facts, sizeof(facts)),
		    NV_OK);
	CHECK_EQUAL(context_free_memory(context), facts.list[1].kib * KIB);
	fprintf(stderr, "total %u, free %u\n", facts.list[0].kib >> 10,
		facts.list[1].kib >> 10);
}

static bool obey(char *order)
{
	char *rest = strchrnul(order, ' ');
	const unsigned long first = strtoul(rest, &rest, 10);

	if (!strncmp(order, "use", strlen("use")))
		return use(contexts[first], strtoul(rest, NULL, 10) * MIB);
	if (!strncmp(order, "managed", strlen("managed")))
		return map_managed(*contexts, first * MIB);
	if (!strcmp(order, "unmap\n"))
		return !munmap(managed.bytes, managed.size);
	tell_sizes(*contexts);
	return true;
}

static void run(int variant tnr_unused)
{
	const unsigned int count = count_gpus();
	char order[64];

	fputs("sees", stderr);
	for (unsigned int i = 0; i < count; i++) {
		contexts[i] = context_open_bare(i);
		fprintf(stderr, " %02x%02x@%u", contexts[i]->uuid[14],
			contexts[i]->uuid[15], contexts[i]->minor);
	}
	fputc('\n', stderr);
	dprintf(STDOUT_FILENO, "ok %d\n", getpid());
	while (fgets(order, sizeof(order), stdin))
		dprintf(STDOUT_FILENO, "%s\n", obey(order) ? "ok" : "no");
}

const struct test_case test_cases[] = { { "tenant", run, 0 }, {} };
