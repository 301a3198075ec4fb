// SPDX-License-Identifier: MIT
/* Memory of the client that the GPU reads and writes. */
#include <setjmp.h>
#include <sys/mman.h>

#include "pattern.h"

#define SMALL_WORDS (64 * KIB / sizeof(uint32_t))
#define REUSES 20

/* Reaches @host by kernel and by copy engine, in both directions. */
static void use_every_way(uint32_t *host, size_t count, uint32_t seed)
{
	uint32_t *device = device_words(count), *alias;
	size_t bytes = count * sizeof(*host);

	CUDA(cudaHostGetDevicePointer(&alias, host, 0));
	LAUNCH(fill, 0, alias, count, seed);
	CUDA(cudaDeviceSynchronize());
	EXPECT_PATTERN(host, count, seed);

	cpu_fill(host, count, seed + 2);
	LAUNCH(advance, 0, alias, count);
	CUDA(cudaDeviceSynchronize());
	EXPECT_PATTERN(host, count, seed + 3);

	cpu_fill(host, count, seed + 5);
	CUDA(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
	LAUNCH(advance, 0, device, count);
	CUDA(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
	EXPECT_PATTERN(host, count, seed + 6);
	CUDA(cudaFree(device));
}

static void allocation_flags(void)
{
	const unsigned int all = cudaHostAllocPortable | cudaHostAllocMapped |
				 cudaHostAllocWriteCombined;

	for (unsigned int flags = 0; flags <= all; flags++) {
		uint32_t *host;

		printf("flags %#x\n", flags);
		CUDA(cudaHostAlloc(&host, SMALL_WORDS * sizeof(*host), flags));
		use_every_way(host, SMALL_WORDS, 10 * flags);
		CUDA(cudaFreeHost(host));
	}
}

/* The bytes that share the first and last page must stay the CPU's own. */
static void registered_heap(void)
{
	const size_t margin = 25, count = SMALL_WORDS + 3;
	uint32_t *before = (uint32_t *)malloc((count + 2 * margin) * 4);
	uint32_t *middle = before + margin, *after = middle + count;

	cpu_fill(middle, count, 1);
	CUDA(cudaHostRegister(middle, count * 4, cudaHostRegisterMapped));
	cpu_fill(before, margin, 5);
	cpu_fill(after, margin, 3);
	LAUNCH(advance, 0, middle, count);
	CUDA(cudaDeviceSynchronize());
	EXPECT_PATTERN(middle, count, 2);
	use_every_way(middle, count, 10);

	LAUNCH(fill, 0, middle, count, 4);
	CUDA(cudaDeviceSynchronize());
	CUDA(cudaHostUnregister(middle));
	EXPECT_PATTERN(middle, count, 4);
	EXPECT_PATTERN(before, margin, 5);
	EXPECT_PATTERN(after, margin, 3);
	free(before);
}

/* A memory file, because Linux refuses to pin the pages of a disk file. */
static void registered_file(void)
{
	static uint32_t copy[WORDS];
	uint32_t *mapped;
	int file;

	SYSTEM(file = memfd_create("registered", 0));
	SYSTEM(ftruncate(file, BYTES));
	mapped = (uint32_t *)mmap(NULL, BYTES, PROT_READ | PROT_WRITE,
				  MAP_SHARED, file, 0);
	EXPECT(mapped != MAP_FAILED, "mmap: %s", strerror(errno));
	CUDA(cudaHostRegister(mapped, BYTES, cudaHostRegisterMapped));
	use_every_way(mapped, WORDS, 10);

	/* The mapping must still be the file. */
	cpu_fill(copy, WORDS, 1);
	SYSTEM(pwrite(file, copy, BYTES, 0));
	LAUNCH(advance, 0, mapped, WORDS);
	CUDA(cudaDeviceSynchronize());
	SYSTEM(pread(file, copy, BYTES, 0));
	EXPECT_PATTERN(copy, WORDS, 2);
	CUDA(cudaHostUnregister(mapped));
}

static void pinned_address_reuse(void)
{
	uint32_t *previous = NULL;
	int reuses = 0;

	for (int round = 0; reuses < REUSES; round++) {
		/* Large enough that libcuda gives it back to the driver. */
		uint32_t *host = pinned_words(4 * MIB / sizeof(*host));

		EXPECT(round < 3 * REUSES, "only %d reuses", reuses);
		reuses += host == previous;
		previous = host;
		EXCHANGE(host, SMALL_WORDS, 10 * round);
		CUDA(cudaFreeHost(host));
	}
}

static void registered_address_reuse(void)
{
	const size_t bytes = SMALL_WORDS * sizeof(uint32_t);
	uint32_t *host = NULL;

	for (int round = 0; round <= REUSES; round++) {
		host = (uint32_t *)mmap(host, bytes, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS |
						(host ? MAP_FIXED : 0),
					-1, 0);
		EXPECT(host != MAP_FAILED, "mmap: %s", strerror(errno));
		CUDA(cudaHostRegister(host, bytes, cudaHostRegisterMapped));
		EXCHANGE(host, SMALL_WORDS, 10 * round);
		CUDA(cudaHostUnregister(host));
	}
}

struct download {
	uint32_t *host;
	uint32_t checked;
};

static void check_download(void *argument)
{
	struct download *download = (struct download *)argument;

	EXPECT_PATTERN(download->host, WORDS, download->checked);
	download->checked++;
}

static void callback_reads_download(void)
{
	struct download download = { pinned_words(WORDS), 0 };
	uint32_t *device = device_words(WORDS);
	cudaStream_t stream = new_stream();

	for (uint32_t seed = 0; seed < 8; seed++) {
		LAUNCH(fill, stream, device, WORDS, seed);
		CUDA(cudaMemcpyAsync(download.host, device, BYTES,
				     cudaMemcpyDeviceToHost, stream));
		CUDA(cudaLaunchHostFunc(stream, check_download, &download));
	}
	CUDA(cudaStreamSynchronize(stream));
	EXPECT(download.checked == 8, "%u callbacks ran", download.checked);
}

#define BYTE_ROUNDS 100

/* Counts up in place, so that a byte that was ever overwritten ends wrong. */
__host__ __device__ static void count_up(volatile uint8_t *page, size_t first,
					 size_t stride)
{
	for (int round = 0; round < BYTE_ROUNDS; round++) {
		uint64_t next = now() + 2 * MILLISECOND;

		for (size_t i = first; i < PAGE; i += stride)
			page[i] = page[i] + 1;
		fence();
		while (now() < next)
			;
	}
}

__global__ void count_up_odd_bytes(uint8_t *page, uint32_t *started)
{
	if (!threadIdx.x)
		announce(started, 1);
	count_up(page, 2 * threadIdx.x + 1, 2 * blockDim.x);
}

static void alternate_bytes(void)
{
	uint32_t *started = pinned_words(2 * PAGE / sizeof(*started));
	uint8_t *page = (uint8_t *)started + PAGE;

	*started = 0;
	for (size_t i = 0; i < PAGE; i++)
		page[i] = pattern(1, i);
	LAUNCH_GRID(count_up_odd_bytes, 1, THREADS, 0, page, started);
	AWAIT(started, 1);
	count_up(page, 0, 2);
	CUDA(cudaDeviceSynchronize());
	for (size_t i = 0; i < PAGE; i++) {
		uint8_t counted = page[i] - pattern(1, i);

		EXPECT(counted == BYTE_ROUNDS, "the %s's byte %zu counted %u",
		       i % 2 ? "GPU" : "CPU", i, counted);
	}
}

static sigjmp_buf recovery;
__global__ void copy_when_told(uint32_t *to, const uint32_t *from,
			       uint32_t *told)
{
	if (__syncthreads_or(!threadIdx.x && !await(told, 1)))
		return;
	for (size_t i = thread_index(); i < WORDS; i += thread_count())
		to[i] = ((const volatile uint32_t *)from)[i];
}

static void backwards_and_strided(void)
{
	uint32_t *from = pinned_words(WORDS), *to = registered_words(WORDS);
	uint32_t *told = pinned_words(1);
	const size_t stride = 3 * PAGE / sizeof(*to);

	*told = 0;
	LAUNCH(copy_when_told, 0, to, from, told);
	for (size_t i = WORDS; i--;)
		((volatile uint32_t *)from)[i] = pattern(1, i);
	announce(told, 1);
	CUDA(cudaDeviceSynchronize());
	for (size_t i = 0; i < WORDS; i += stride)
		EXPECT(to[i] == pattern(1, i), "word %zu is %#x", i, to[i]);
	for (size_t i = WORDS; i--;)
		EXPECT(to[i] == pattern(1, i), "word %zu is %#x", i, to[i]);
}

/* No update of pinned memory is atomic for both processors, so none is offered. */
static void no_host_atomics(void)
{
	int offered;

	CUDA(cudaDeviceGetAttribute(&offered,
				    cudaDevAttrHostNativeAtomicSupported, 0));
	EXPECT(!offered, "the device offers atomics on pinned memory");
}

static void *volatile fault_address;

static void recover(int, siginfo_t *info, void *)
{
	fault_address = info->si_addr;
	siglongjmp(recovery, 1);
}

/* The application's handler gets its own faults and none of ours. */
static void own_fault_handler(void)
{
	uint32_t *host = pinned_words(WORDS);
	void *guard =
		mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sigaction action = {};

	action.sa_sigaction = recover;
	action.sa_flags = SA_SIGINFO;
	SYSTEM(sigaction(SIGSEGV, &action, NULL));
	if (!sigsetjmp(recovery, 1)) {
		use_every_way(host, WORDS, 10);
		*(volatile char *)guard = 1;
	}
	EXPECT(fault_address == guard, "caught a fault at %p, not at %p",
	       fault_address, guard);
	signal(SIGSEGV, SIG_DFL);
	use_every_way(host, WORDS, 20);
}

MAIN(CASE(allocation_flags), CASE(registered_heap), CASE(registered_file),
     CASE(pinned_address_reuse), CASE(registered_address_reuse),
     CASE(callback_reads_download), CASE(alternate_bytes),
     CASE(backwards_and_strided), CASE(no_host_atomics),
     CASE(own_fault_handler))
