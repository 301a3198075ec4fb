// SPDX-License-Identifier: MIT
/* Host memory from cuMemCreate(), which NCCL would share between its ranks. */
#include "child.h"
#include "pattern.h"
#include "vmm.h"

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

static void import_in_vain(int socket)
{
	CUmemGenericAllocationHandle chunk;
	CUresult result;

	CUDA(cudaFree(NULL));
	result = cuMemImportFromShareableHandle(
		&chunk, (void *)(intptr_t)receive_file(socket),
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	EXPECT(result != CUDA_SUCCESS,
	       "two processes have memory that a CPU maps");
	printf("the import gave %d\n", result);
}

static int export_chunk(CUmemGenericAllocationHandle chunk)
{
	int file;

	CUDA(cuMemExportToShareableHandle(
		&file, chunk, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
	return file;
}

static void imported_by_itself(void)
{
	CUmemGenericAllocationHandle chunk = create_host_chunk(), copy;
	uint32_t *first = map_for_both(chunk), *second;

	CUDA(cuMemImportFromShareableHandle(
		&copy, (void *)(intptr_t)export_chunk(chunk),
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
	second = map_for_both(copy);
	for (uint32_t round = 1; round <= 4; round++) {
		EXCHANGE(round % 2 ? first : second, WORDS, 10 * round);
		EXPECT_PATTERN(round % 2 ? second : first, WORDS,
			       10 * round + 1);
	}
}

static void second_process_refused(void)
{
	struct child child = start_child(import_in_vain);
	CUmemGenericAllocationHandle chunk = create_host_chunk();
	uint32_t *words = map_for_both(chunk);

	send_file(child.socket, export_chunk(chunk));
	finish_child(child);
	EXCHANGE(words, WORDS, 1);
}

MAIN(CASE(cpu_access), CASE(imported_by_itself), CASE(second_process_refused))
