// SPDX-License-Identifier: MIT
/* Host memory from cuMemCreate(), which NCCL shares between its ranks. */
#include "child.h"
#include "pattern.h"
#include "vmm.h"

#define ROUNDS 8

static CUmemGenericAllocationHandle create_host_chunk(void)
{
	CUmemAllocationProp properties = {};
	CUmemGenericAllocationHandle chunk;

	CUDA(cudaFree(NULL));
	properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
	properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
	properties.requestedHandleTypes =
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	CUDA(cuMemCreate(&chunk, CHUNK, &properties, 0));
	return chunk;
}

static uint32_t *map_for_both(CUmemGenericAllocationHandle chunk)
{
	uint32_t *words = map_chunk(reserve_chunks(1), chunk);
	CUmemAccessDesc access = {};

	access.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
	access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	CUDA(cuMemSetAccess((CUdeviceptr)words, CHUNK, &access, 1));
	return words;
}

/* The memory outlives each mapping, and keeps what the last one wrote. */
static void cpu_access(void)
{
	CUmemGenericAllocationHandle chunk = create_host_chunk();

	for (uint32_t round = 1; round <= 3; round++) {
		uint32_t *words = map_for_both(chunk);

		if (round > 1)
			EXPECT_PATTERN(words, WORDS, 100 + round - 1);
		EXCHANGE(words, WORDS, 10 * round);
		cpu_fill(words, WORDS, 100 + round);
		CUDA(cuMemUnmap((CUdeviceptr)words, CHUNK));
	}
	CUDA(cuMemRelease(chunk));
}

static void answer(int socket)
{
	CUmemGenericAllocationHandle chunk;
	uint32_t *words;
	int file;

	CUDA(cudaFree(NULL));
	file = receive_file(socket);
	CUDA(cuMemImportFromShareableHandle(
		&chunk, (void *)(intptr_t)file,
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
	words = map_for_both(chunk);
	for (uint32_t round = 1; round <= ROUNDS; round++) {
		meet(socket);
		EXPECT_PATTERN(words, WORDS, 10 * round + 1);
		EXCHANGE(words, WORDS, 10 * round + 5);
		meet(socket);
	}
}

static void two_processes(void)
{
	struct child child = start_child(answer);
	CUmemGenericAllocationHandle chunk = create_host_chunk();
	uint32_t *words = map_for_both(chunk);
	int file;

	CUDA(cuMemExportToShareableHandle(
		&file, chunk, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
	send_file(child.socket, file);
	for (uint32_t round = 1; round <= ROUNDS; round++) {
		EXCHANGE(words, WORDS, 10 * round);
		meet(child.socket);
		meet(child.socket);
		EXPECT_PATTERN(words, WORDS, 10 * round + 6);
	}
	finish_child(child);
}

MAIN(CASE(cpu_access), CASE(two_processes))
