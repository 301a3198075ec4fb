// SPDX-License-Identifier: MIT
/* What nearly every CUDA program does. */
#include <sys/mman.h>

#include "child.h"
#include "pattern.h"

/* Larger than libcuda's 2 MiB staging buffers, and not a round number. */
#define LARGE_WORDS (3 * MIB / sizeof(uint32_t) + 13)

static void kernel(void)
{
	cudaDeviceProp properties;

	CUDA(cudaGetDeviceProperties(&properties, 0));
	printf("result device %s, %d multiprocessors, %zu bytes\n",
	       properties.name, properties.multiProcessorCount,
	       properties.totalGlobalMem);
	expect_working_gpu(1);
}

/* libcuda picks a different way to copy for each of these sizes. */
static void copy_both_ways(uint32_t *source, uint32_t *target)
{
	static const size_t counts[] = {
		1, 25, 1024, 16385, 100000, LARGE_WORDS
	};
	uint32_t *device = device_words(LARGE_WORDS);

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		size_t count = counts[i], bytes = count * sizeof(*device);

		cpu_fill(source, count, 10 * i);
		CUDA(cudaMemcpyAsync(device, source, bytes, cudaMemcpyDefault));
		LAUNCH(advance, 0, device, count);
		CUDA(cudaMemcpyAsync(target, device, bytes, cudaMemcpyDefault));
		CUDA(cudaStreamSynchronize(0));
		EXPECT_PATTERN(target, count, 10 * i + 1);
	}
}

static void pageable_copies(void)
{
	static uint32_t source[LARGE_WORDS], target[LARGE_WORDS];

	copy_both_ways(source, target);
}

static void pinned_copies(void)
{
	copy_both_ways(pinned_words(LARGE_WORDS), pinned_words(LARGE_WORDS));
}

static void mapped_memory(void)
{
	uint32_t *mapped = pinned_words(WORDS);

	for (uint32_t seed = 0; seed < 40; seed += 10) {
		EXCHANGE(mapped, WORDS, seed);
		/* Lets idle pages change their state between rounds. */
		usleep(seed * 10000);
	}
}

/* Does not commute, so a launch that is lost, repeated or late shows. */
__host__ __device__ static uint32_t chain(uint32_t hash, uint32_t step)
{
	return hash * 31 + pattern(0, step);
}

__global__ void extend_chain(uint32_t *hash, uint32_t step)
{
	*hash = chain(*hash, step);
}

static void ring_wrap(void)
{
	uint32_t *device = device_words(1), expected = 0, found;

	CUDA(cudaMemset(device, 0, sizeof(*device)));
	for (uint32_t step = 0; step < 5000; step++) {
		LAUNCH_ONE(extend_chain, 0, device, step);
		expected = chain(expected, step);
	}
	CUDA(cudaMemcpy(&found, device, sizeof(found), cudaMemcpyDefault));
	EXPECT(found == expected, "got %#x, not %#x", found, expected);
}

static void streams_and_events(void)
{
	cudaStream_t streams[2] = { new_stream(), new_stream() };
	uint32_t *device = device_words(WORDS);
	cudaEvent_t start, done;
	float elapsed;

	CUDA(cudaEventCreate(&start));
	CUDA(cudaEventCreate(&done));
	for (uint32_t turn = 0; turn < 10; turn++) {
		cudaStream_t writer = streams[turn % 2];
		cudaStream_t reader = streams[1 - turn % 2];

		CUDA(cudaEventRecord(start, writer));
		LAUNCH_ONE(linger, writer, 5 * MILLISECOND);
		LAUNCH(fill, writer, device, WORDS, 10 * turn);
		CUDA(cudaEventRecord(done, writer));
		CUDA(cudaStreamWaitEvent(reader, done));
		LAUNCH(advance, reader, device, WORDS);
		CUDA(cudaEventSynchronize(done));
		CUDA(cudaEventElapsedTime(&elapsed, start, done));
		EXPECT(elapsed > 4.5 && elapsed < 20000, "5 ms took %f ms",
		       elapsed);
		CUDA(cudaStreamSynchronize(reader));
		EXPECT_DEVICE_PATTERN(device, 1024, 10 * turn + 1);
	}
}

static void blocking_sync(void)
{
	uint32_t *mapped = pinned_words(1024);
	cudaEvent_t done;

	CUDA(cudaEventCreateWithFlags(&done, cudaEventBlockingSync));
	for (uint32_t seed = 1; seed <= 5; seed++) {
		uint64_t start = now();

		LAUNCH_ONE(linger, 0, 50 * MILLISECOND);
		LAUNCH(fill, 0, mapped, 1024, seed);
		CUDA(cudaEventRecord(done));
		CUDA(cudaEventSynchronize(done));
		EXPECT_PATTERN(mapped, 1024, seed);
		printf("a 50 ms kernel woke us after %llu ms\n",
		       (now() - start) / MILLISECOND);
	}
}

static void refill(void *mapped)
{
	EXPECT_PATTERN((uint32_t *)mapped, WORDS, 1);
	cpu_fill((uint32_t *)mapped, WORDS, 7);
}

static void host_callback(void)
{
	uint32_t *mapped = pinned_words(WORDS);
	cudaStream_t stream = new_stream();

	for (int round = 0; round < 3; round++) {
		LAUNCH(fill, stream, mapped, WORDS, 1);
		CUDA(cudaLaunchHostFunc(stream, refill, mapped));
		LAUNCH(advance, stream, mapped, WORDS);
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_PATTERN(mapped, WORDS, 8);
	}
}

#define PRINTED_LINES 100
#define PRINTED_FORMAT "line %d holds %x\n"

__global__ void print_lines(uint32_t seed)
{
	for (int line = 0; line < PRINTED_LINES; line++)
		printf(PRINTED_FORMAT, line, pattern(seed, line));
}

static void expect_printed_lines(uint32_t seed)
{
	char expected[PRINTED_LINES * 32], found[sizeof(expected)] = "";
	int capture, terminal;
	cudaError_t error;
	size_t length = 0;

	SYSTEM(capture = memfd_create("printed", 0));
	SYSTEM(terminal = dup(STDOUT_FILENO));
	SYSTEM(dup2(capture, STDOUT_FILENO));
	print_lines<<<1, 1>>>(seed);
	error = cudaDeviceSynchronize();
	fflush(stdout);
	SYSTEM(dup2(terminal, STDOUT_FILENO));
	CUDA(error);

	SYSTEM(pread(capture, found, sizeof(found) - 1, 0));
	for (int line = 0; line < PRINTED_LINES; line++)
		length += sprintf(expected + length, PRINTED_FORMAT, line,
				  pattern(seed, line));
	EXPECT(!strcmp(found, expected), "the kernel printed:\n%s", found);
	close(capture);
	close(terminal);
}

static void device_printf(void)
{
	CUDA(cudaFree(NULL));
	expect_printed_lines(1);
	expect_printed_lines(2);
}

static void graph(void)
{
	uint32_t *host = pinned_words(1024), *device = device_words(1024);
	size_t bytes = 1024 * sizeof(*host);
	cudaStream_t stream = new_stream();
	cudaGraphExec_t executable;
	cudaGraph_t captured;

	CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	CUDA(cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault, stream));
	for (int node = 0; node < 20; node++)
		LAUNCH(advance, stream, device, 1024);
	CUDA(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream));
	CUDA(cudaStreamEndCapture(stream, &captured));
	CUDA(cudaGraphInstantiate(&executable, captured));
	for (uint32_t seed = 0; seed < 1000; seed += 100) {
		cpu_fill(host, 1024, seed);
		CUDA(cudaGraphLaunch(executable, stream));
		CUDA(cudaGraphLaunch(executable, stream));
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_PATTERN(host, 1024, seed + 40);
	}
}

static void work_in_step(int socket)
{
	uint32_t *mapped = pinned_words(8192);

	for (uint32_t round = 0; round < 10; round++) {
		meet(socket);
		EXCHANGE(mapped, 8192, 100 * getpid() + 2 * round);
	}
	expect_working_gpu(getpid());
}

static void two_processes(void)
{
	struct child child = start_child(work_in_step);

	work_in_step(child.socket);
	finish_child(child);
}

MAIN(CASE(kernel), CASE(pageable_copies), CASE(pinned_copies),
     CASE(mapped_memory), CASE(ring_wrap), CASE(streams_and_events),
     CASE(blocking_sync), CASE(host_callback), CASE(device_printf), CASE(graph),
     CASE(two_processes))
