// SPDX-License-Identifier: MIT
/*
 * What a client with another key gets from ordinary CUDA and NVML calls. Each
 * attempt is first made with our own key, to show that only the key stops it.
 */
#include "child.h"
#include "pattern.h"
#include "vmm.h"

/* Set in a visitor, which is a second run of the case, to its socket. */
#define SOCKET_VARIABLE "TNR_KEYS_SOCKET"

static const char *visitor_case, *visitor_key;

static const char *key_in(const char *variable)
{
	const char *path = getenv(variable);

	EXPECT(path && *path, "%s is not set; use --tls", variable);
	return path;
}

#define OUR_KEY key_in("TNR_KEY_FILE")
#define OTHER_KEY key_in("TNR_OTHER_KEY_FILE")

/* A process takes its key as it starts, so a fork is not enough. */
static void exec_visitor(int socket)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", socket);
	SYSTEM(setenv(SOCKET_VARIABLE, number, 1));
	SYSTEM(setenv("TNR_KEY_FILE", visitor_key, 1));
	SYSTEM(execl("/proc/self/exe", program_invocation_name, visitor_case,
		     NULL));
}

static struct child start_visitor(const char *name, const char *key)
{
	visitor_case = name;
	visitor_key = key;
	return start_child(exec_visitor);
}

/* In a visitor, runs @attempt and sends its result back. */
static bool act_as_visitor(int (*attempt)(int socket))
{
	const char *number = getenv(SOCKET_VARIABLE);
	int result;

	if (!number)
		return false;
	CUDA(cudaFree(NULL));
	result = attempt(atoi(number));
	SEND(atoi(number), result);
	return true;
}

static int result_of(struct child visitor)
{
	int result;

	RECEIVE(visitor.socket, result);
	finish_child(visitor);
	printf("pid %d got %d\n", visitor.pid, result);
	return result;
}

static int open_handle(int socket)
{
	cudaIpcMemHandle_t handle;
	void *device;

	RECEIVE(socket, handle);
	return cudaIpcOpenMemHandle(&device, handle,
				    cudaIpcMemLazyEnablePeerAccess);
}

static int offer_handle(const char *key, cudaIpcMemHandle_t handle)
{
	struct child visitor = start_visitor("ipc_handle", key);

	SEND(visitor.socket, handle);
	return result_of(visitor);
}

static void ipc_handle(void)
{
	cudaIpcMemHandle_t handle;

	if (act_as_visitor(open_handle))
		return;
	CUDA(cudaIpcGetMemHandle(&handle, device_words(WORDS)));
	EXPECT(!offer_handle(OUR_KEY, handle), "our own key cannot open it");
	EXPECT(offer_handle(OTHER_KEY, handle), "another key opened it");
}

static int import_file(int socket)
{
	CUmemGenericAllocationHandle chunk;

	return cuMemImportFromShareableHandle(
		&chunk, (void *)(intptr_t)receive_file(socket),
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

static int offer_file(const char *key, int file)
{
	struct child visitor = start_visitor("exported_file", key);

	send_file(visitor.socket, file);
	return result_of(visitor);
}

static void exported_file(void)
{
	int file;

	if (act_as_visitor(import_file))
		return;
	CUDA(cudaFree(NULL));
	CUDA(cuMemExportToShareableHandle(
		&file, create_chunk(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
	EXPECT(!offer_file(OUR_KEY, file), "our own key cannot import it");
	EXPECT(offer_file(OTHER_KEY, file), "another key imported it");
}

static int processes_seen_with(const char *key)
{
	char command[4200], line[256];
	int count = 0;
	FILE *listing;

	snprintf(
		command, sizeof(command),
		"TNR_KEY_FILE='%s' nvidia-smi --query-compute-apps=pid --format=csv,noheader",
		key);
	listing = popen(command, "r");
	EXPECT(listing, "popen: %s", strerror(errno));
	while (fgets(line, sizeof(line), listing)) {
		fputs(line, stdout);
		count += atoi(line) > 0;
	}
	EXPECT(!pclose(listing), "%s failed", command);
	return count;
}

static void process_list(void)
{
	expect_working_gpu(1);
	EXPECT(processes_seen_with(OUR_KEY) == 1, "we do not see ourselves");
	EXPECT(!processes_seen_with(OTHER_KEY), "another key sees us");
}

/* Returns how many of the two allocations were too large for the key. */
static int allocate_much(int)
{
	int refused = 0;
	void *memory;

	/* Together these pass the limits, unless each is given back. */
	for (int round = 0; round < 4; round++) {
		CUDA(cudaFree(device_words(GIB / sizeof(uint32_t))));
		CUDA(cudaFreeHost(pinned_words(192 * MIB / sizeof(uint32_t))));
	}
	refused += cudaMalloc(&memory, 3 * GIB) == cudaErrorMemoryAllocation;
	refused += cudaMallocHost(&memory, 640 * MIB) ==
		   cudaErrorMemoryAllocation;
	cudaGetLastError();
	expect_working_gpu(1);
	return refused;
}

static void memory_limits(void)
{
	if (act_as_visitor(allocate_much))
		return;
	EXPECT(!result_of(start_visitor(__func__, OUR_KEY)),
	       "a key without limits was refused");
	EXPECT(result_of(start_visitor(__func__, OTHER_KEY)) == 2,
	       "a limit did not hold");
}

MAIN(CASE(ipc_handle), CASE(exported_file), CASE(process_list),
     CASE(memory_limits))
