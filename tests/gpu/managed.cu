// SPDX-License-Identifier: MIT
/* Managed memory, which has the same address on the client and in the worker. */
#include <sys/personality.h>

#include "child.h"
#include "mailbox.h"

static const cudaMemLocation on_gpu = { cudaMemLocationTypeDevice, 0 };
static const cudaMemLocation on_cpu = { cudaMemLocationTypeHost, 0 };

static void ping_pong(void)
{
	uint32_t *shared = managed_words(WORDS);

	cpu_fill(shared, WORDS, 0);
	for (uint32_t seed = 0; seed < 12; seed += 2) {
		LAUNCH(advance, 0, shared, WORDS);
		CUDA(cudaDeviceSynchronize());
		EXPECT_PATTERN(shared, WORDS, seed + 1);
		for (size_t i = 0; i < WORDS; i++)
			shared[i] += SEED_STEP;
	}
	CUDA(cudaFree(shared));
}

static void advise(void)
{
	const struct {
		cudaMemoryAdvise advice;
		cudaMemLocation location;
	} hints[] = {
		{ cudaMemAdviseSetReadMostly, on_gpu },
		{ cudaMemAdviseSetPreferredLocation, on_gpu },
		{ cudaMemAdviseSetPreferredLocation, on_cpu },
		{ cudaMemAdviseSetAccessedBy, on_gpu },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		uint32_t *shared = managed_words(WORDS);

		printf("hint %zu\n", i);
		CUDA(cudaMemAdvise(shared, BYTES, hints[i].advice,
				   hints[i].location));
		EXCHANGE(shared, WORDS, 10 * i);
		EXCHANGE(shared, WORDS, 10 * i + 5);
		CUDA(cudaFree(shared));
	}
}

static void prefetch(void)
{
	uint32_t *shared = managed_words(WORDS);
	cudaStream_t stream = new_stream();

	for (uint32_t seed = 10; seed <= 30; seed += 10) {
		cpu_fill(shared, WORDS, seed);
		CUDA(cudaMemPrefetchAsync(shared, BYTES, on_gpu, 0, stream));
		LAUNCH(advance, stream, shared, WORDS);
		CUDA(cudaMemPrefetchAsync(shared, BYTES, on_cpu, 0, stream));
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_PATTERN(shared, WORDS, seed + 1);
	}
}

static void access_while_running(void)
{
	exchange_messages(managed_words(MAILBOX_WORDS), 10);
}

#define ADDS 2000

/* The adds are spread out, so that the two processors' turns interleave. */
__global__ void add_slowly(uint32_t *sum, uint32_t *started)
{
	announce(started, 1);
	for (int i = 0; i < ADDS; i++) {
		atomicAdd_system(sum, 1);
		__nanosleep(50000);
	}
}

static void add_beside_kernel(uint32_t *sum, uint32_t *started)
{
	AWAIT(started, 1);
	for (int i = 0; i < ADDS; i++) {
		__sync_fetch_and_add(sum, 1);
		usleep(20);
	}
	CUDA(cudaDeviceSynchronize());
	EXPECT(*sum == 2 * ADDS, "the sum is %u", *sum);
}

static void system_atomics(void)
{
	uint32_t *sum = managed_words(1), *started = pinned_words(1);

	*sum = *started = 0;
	LAUNCH_ONE(add_slowly, 0, sum, started);
	add_beside_kernel(sum, started);
}

/* From its second launch on, a graph's commands no longer show its kernels. */
static void system_atomics_in_graph(void)
{
	uint32_t *sum = managed_words(1), *started = pinned_words(1);
	cudaStream_t stream = new_stream();
	cudaGraphExec_t ready;
	cudaGraph_t graph;

	CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	LAUNCH_ONE(linger, stream, 1000);
	LAUNCH_ONE(add_slowly, stream, sum, started);
	CUDA(cudaStreamEndCapture(stream, &graph));
	CUDA(cudaGraphInstantiate(&ready, graph, 0));
	for (int launch = 0; launch < 2; launch++) {
		*sum = *started = 0;
		CUDA(cudaGraphLaunch(ready, stream));
		add_beside_kernel(sum, started);
	}
}

/* Starts the case again with address randomisation off. */
static void fix_layout(const char *name)
{
	int persona = personality(0xffffffff);

	if (persona & ADDR_NO_RANDOMIZE)
		return;
	SYSTEM(personality(persona | ADDR_NO_RANDOMIZE));
	SYSTEM(execl("/proc/self/exe", "managed", name, NULL));
}

#define CANDIDATES 8

/*
 * Threads race to map their stacks and heaps, so two processes need not get the
 * same addresses in the same order. Among several buffers some will coincide.
 */
static void use_same_addresses(int socket)
{
	uint32_t *ours[CANDIDATES], *theirs[CANDIDATES];
	uint32_t seed = 100 * getpid();
	int shared = 0;

	for (int i = 0; i < CANDIDATES; i++)
		ours[i] = managed_words(32 * MIB / sizeof(uint32_t));
	SEND(socket, ours);
	RECEIVE(socket, theirs);
	for (int i = 0; i < CANDIDATES; i++) {
		for (int j = 0; j < CANDIDATES; j++)
			shared += ours[i] == theirs[j];
		EXCHANGE(ours[i], 1024, seed + 2 * i);
	}
	meet(socket);
	for (int i = 0; i < CANDIDATES; i++) {
		LAUNCH(advance, 0, ours[i], 1024);
		CUDA(cudaDeviceSynchronize());
		EXPECT_PATTERN(ours[i], 1024, seed + 2 * i + 2);
	}
	EXPECT(shared, "no address coincided: %p against %p", ours[0],
	       theirs[0]);
}

static void identical_addresses(void)
{
	struct child child;

	fix_layout(__func__);
	child = start_child(use_same_addresses);
	use_same_addresses(child.socket);
	finish_child(child);
}

/*
 * The check runs gpud without randomisation too. Both processes then map from
 * the same top downwards, and these buffers land where the worker's own
 * mappings would be. Only their ends are touched.
 */
static void worker_addresses(void)
{
	fix_layout(__func__);
	for (size_t bytes = 64 * KIB; bytes <= 256 * MIB; bytes *= 2) {
		size_t count = bytes / sizeof(uint32_t);
		uint32_t *shared = managed_words(count);

		printf("%zu bytes at %p\n", bytes, shared);
		EXCHANGE(shared, 1024, count);
		EXCHANGE(shared + count - 1024, 1024, count + 2);
	}
}

MAIN(CASE(ping_pong), CASE(advise), CASE(prefetch), CASE(access_while_running),
     CASE(system_atomics), CASE(system_atomics_in_graph),
     CASE(identical_addresses), CASE(worker_addresses))
