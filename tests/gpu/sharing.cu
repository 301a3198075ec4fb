// SPDX-License-Identifier: MIT
/* Device memory and events that pass from one process to another. */
#include "child.h"
#include "pattern.h"
#include "vmm.h"

#define EVENT_ROUNDS 4

static uint32_t *share_memory(int socket)
{
	uint32_t *device = device_words(WORDS);
	cudaIpcMemHandle_t handle;

	LAUNCH(fill, 0, device, WORDS, 1);
	CUDA(cudaDeviceSynchronize());
	CUDA(cudaIpcGetMemHandle(&handle, device));
	SEND(socket, handle);
	return device;
}

static uint32_t *open_memory(int socket)
{
	cudaIpcMemHandle_t handle;
	void *device;

	CUDA(cudaFree(NULL));
	RECEIVE(socket, handle);
	CUDA(cudaIpcOpenMemHandle(&device, handle,
				  cudaIpcMemLazyEnablePeerAccess));
	return (uint32_t *)device;
}

static void read_and_advance(uint32_t *device)
{
	EXPECT_DEVICE_PATTERN(device, WORDS, 1);
	LAUNCH(advance, 0, device, WORDS);
	CUDA(cudaDeviceSynchronize());
}

static void borrow_memory(int socket)
{
	uint32_t *device = open_memory(socket);

	read_and_advance(device);
	CUDA(cudaIpcCloseMemHandle(device));
}

static void ipc_memory(void)
{
	struct child child = start_child(borrow_memory);
	uint32_t *device = share_memory(child.socket);

	finish_child(child);
	EXPECT_DEVICE_PATTERN(device, WORDS, 2);
	CUDA(cudaFree(device));
}

static void wait_for_events(int socket)
{
	uint32_t *device = open_memory(socket);
	cudaIpcEventHandle_t handle;
	cudaEvent_t filled;

	RECEIVE(socket, handle);
	CUDA(cudaIpcOpenEventHandle(&filled, handle));
	for (uint32_t round = 1; round <= EVENT_ROUNDS; round++) {
		meet(socket);
		if (round % 2)
			CUDA(cudaStreamWaitEvent(0, filled));
		else
			CUDA(cudaEventSynchronize(filled));
		EXPECT_DEVICE_PATTERN(device, 1024, 10 * round);
		meet(socket);
	}
}

static void ipc_event(void)
{
	struct child child = start_child(wait_for_events);
	uint32_t *device = share_memory(child.socket);
	cudaIpcEventHandle_t handle;
	cudaEvent_t filled;

	CUDA(cudaEventCreateWithFlags(&filled, cudaEventInterprocess |
						       cudaEventDisableTiming));
	CUDA(cudaIpcGetEventHandle(&handle, filled));
	SEND(child.socket, handle);
	for (uint32_t round = 1; round <= EVENT_ROUNDS; round++) {
		LAUNCH_ONE(linger, 0, 100 * MILLISECOND);
		LAUNCH(fill, 0, device, 1024, 10 * round);
		CUDA(cudaEventRecord(filled));
		meet(child.socket);
		meet(child.socket);
	}
	finish_child(child);
}

static void import_chunk(int socket)
{
	CUmemGenericAllocationHandle chunk;
	int file;

	CUDA(cudaFree(NULL));
	file = receive_file(socket);
	meet(socket);
	CUDA(cuMemImportFromShareableHandle(
		&chunk, (void *)(intptr_t)file,
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
	SYSTEM(close(file));
	read_and_advance(map_chunk(reserve_chunks(1), chunk));
}

static void exported_file(void)
{
	struct child child = start_child(import_chunk);
	CUmemGenericAllocationHandle chunk;
	uint32_t *device;
	int file;

	CUDA(cudaFree(NULL));
	chunk = create_chunk(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	device = map_chunk(reserve_chunks(1), chunk);
	LAUNCH(fill, 0, device, WORDS, 1);
	CUDA(cudaDeviceSynchronize());
	CUDA(cuMemExportToShareableHandle(
		&file, chunk, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
	send_file(child.socket, file);
	/* The file must outlive its sender's copy. */
	SYSTEM(close(file));
	meet(child.socket);
	finish_child(child);
	EXPECT_DEVICE_PATTERN(device, WORDS, 2);
}

MAIN(CASE(ipc_memory), CASE(ipc_event), CASE(exported_file))
