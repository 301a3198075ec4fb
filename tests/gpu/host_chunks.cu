// SPDX-License-Identifier: MIT
/* Host memory from cuMemCreate(), which NCCL shares between its ranks. */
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

#define ROUNDS 12
#define ADDS 2000

__global__ void await_and_advance(volatile uint32_t *words, size_t count,
				  uint32_t flag)
{
	while (words[count] != flag)
		;
	__threadfence_system();
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[i] += SEED_STEP;
}

/* Each CPU and each context reads what each of the other process's wrote. */
static void take_turns(int socket, uint32_t *words, uint32_t side)
{
	for (uint32_t round = 0; round < ROUNDS; round++) {
		const bool writes = round % 2 == side;

		if (writes && round & 2) {
			LAUNCH(fill, 0, words, WORDS, 10 * round);
			CUDA(cudaDeviceSynchronize());
		} else if (writes) {
			cpu_fill(words, WORDS, 10 * round);
		}
		meet(socket);
		if (!writes && round & 4) {
			LAUNCH(advance, 0, words, WORDS);
			CUDA(cudaDeviceSynchronize());
		}
		if (!writes)
			EXPECT_PATTERN(words, WORDS,
				       10 * round + !!(round & 4));
		meet(socket);
	}
}

/* One CPU writes a message for the other process's running kernel. */
static void send_to_kernel(int socket, uint32_t *words, uint32_t side)
{
	const size_t count = WORDS / 2;

	if (side)
		words[count] = 0;
	meet(socket);
	if (side)
		await_and_advance<<<1, THREADS>>>(words, count, 1);
	meet(socket);
	if (!side) {
		cpu_fill(words, count, 500);
		__atomic_store_n(&words[count], 1, __ATOMIC_RELEASE);
	}
	CUDA(cudaDeviceSynchronize());
	meet(socket);
	EXPECT_PATTERN(words, count, 501);
	meet(socket);
}

static void add_together(int socket, uint32_t *words, uint32_t side)
{
	if (side)
		*words = 0;
	meet(socket);
	for (int i = 0; i < ADDS; i++) {
		__atomic_fetch_add(words, 1, __ATOMIC_SEQ_CST);
		usleep(10);
	}
	meet(socket);
	EXPECT(*words == 2 * ADDS, "the sum is %u", *words);
	meet(socket);
}

static void share(int socket, uint32_t *words, uint32_t side)
{
	take_turns(socket, words, side);
	send_to_kernel(socket, words, side);
	add_together(socket, words, side);
}

static void import_and_share(int socket)
{
	CUmemGenericAllocationHandle chunk;
	uint32_t *words;

	CUDA(cudaFree(NULL));
	CUDA(cuMemImportFromShareableHandle(
		&chunk, (void *)(intptr_t)receive_file(socket),
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
	words = map_for_both(chunk);
	EXPECT_PATTERN(words, WORDS, 7);
	meet(socket);
	share(socket, words, 1);
	cpu_fill(words, WORDS, 8);
}

static void two_processes(void)
{
	struct child child = start_child(import_and_share);
	CUmemGenericAllocationHandle chunk = create_host_chunk();
	uint32_t *words = map_for_both(chunk);

	cpu_fill(words, WORDS, 7);
	send_file(child.socket, export_chunk(chunk));
	meet(child.socket);
	share(child.socket, words, 0);
	finish_child(child);
	EXPECT_PATTERN(words, WORDS, 8);
}

MAIN(CASE(cpu_access), CASE(imported_by_itself), CASE(two_processes))
