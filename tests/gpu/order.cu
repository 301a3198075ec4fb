// SPDX-License-Identifier: MIT
/*
 * A flag must never overtake its message, wherever it lies: one processor writes
 * 16 KiB, fences and sets the flag, while the other waits and then reads. Nor may
 * two stores cross, so that each processor misses the other's.
 */
#include "pattern.h"

#define MESSAGE_WORDS 4096
#define TURNS 100

/* @flag is a word of @message, and @ack lies on a page of its own. */
struct layout {
	volatile uint32_t *message, *flag, *ack;
};

/* Backwards, to meet a writer that is on its way forwards. */
__host__ __device__ static uint32_t
count_stale(struct layout box, uint32_t turn, size_t first, size_t step)
{
	uint32_t stale = 0;

	for (size_t i = first; i < MESSAGE_WORDS; i += step)
		stale += box.message[MESSAGE_WORDS - 1 - i] != turn;
	return stale;
}

__host__ __device__ static void write_message(struct layout box, uint32_t turn,
					      size_t first, size_t step)
{
	for (size_t i = first; i < MESSAGE_WORDS; i += step)
		if (&box.message[i] != box.flag)
			box.message[i] = turn;
	fence();
}

__global__ void read_messages(struct layout box, uint32_t *stale)
{
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		if (__syncthreads_or(!threadIdx.x && !await(box.flag, turn)))
			return;
		atomicAdd(stale, count_stale(box, turn, threadIdx.x, THREADS));
		__syncthreads();
		if (!threadIdx.x)
			announce(box.ack, turn);
	}
}

__global__ void write_messages(struct layout box)
{
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		write_message(box, turn, threadIdx.x, THREADS);
		__syncthreads();
		if (!threadIdx.x)
			announce(box.flag, turn);
		if (__syncthreads_or(!threadIdx.x && !await(box.ack, turn)))
			return;
	}
}

static uint32_t stale_on_gpu(struct layout box)
{
	uint32_t *device = device_words(1), stale;

	CUDA(cudaMemset(device, 0, sizeof(stale)));
	LAUNCH_GRID(read_messages, 1, THREADS, 0, box, device);
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		write_message(box, turn, 0, 1);
		announce(box.flag, turn);
		AWAIT(box.ack, turn);
	}
	CUDA(cudaMemcpy(&stale, device, sizeof(stale), cudaMemcpyDeviceToHost));
	return stale;
}

static uint32_t stale_on_cpu(struct layout box)
{
	uint32_t stale = 0;

	LAUNCH_GRID(write_messages, 1, THREADS, 0, box);
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		AWAIT(box.flag, turn);
		stale += count_stale(box, turn, 0, 1);
		announce(box.ack, turn);
	}
	CUDA(cudaDeviceSynchronize());
	return stale;
}

static void pass_messages(uint32_t *(*allocate)(size_t),
			  uint32_t (*find_stale)(struct layout))
{
	const size_t flags[] = { 0, 100, MESSAGE_WORDS / 2, MESSAGE_WORDS - 1 };
	uint32_t *words = allocate(2 * MESSAGE_WORDS), stale;

	for (size_t flag : flags) {
		memset(words, 0, 2 * MESSAGE_WORDS * sizeof(*words));
		stale = find_stale(
			{ words, words + flag, words + 2 * MESSAGE_WORDS - 1 });
		EXPECT(!stale, "%u words came after the flag at word %zu",
		       stale, flag);
	}
}

static void pinned_to_gpu(void)
{
	pass_messages(pinned_words, stale_on_gpu);
}

static void pinned_to_cpu(void)
{
	pass_messages(pinned_words, stale_on_cpu);
}

static void registered_to_gpu(void)
{
	pass_messages(registered_words, stale_on_gpu);
}

static void registered_to_cpu(void)
{
	pass_messages(registered_words, stale_on_cpu);
}

static void managed_to_gpu(void)
{
	pass_messages(managed_words, stale_on_gpu);
}

static void managed_to_cpu(void)
{
	pass_messages(managed_words, stale_on_cpu);
}

#define CROSSINGS 2000

__global__ void store_and_load(volatile uint32_t *ours,
			       const volatile uint32_t *theirs, uint32_t *saw)
{
	for (uint32_t round = 0; round < CROSSINGS; round++) {
		announce(ours, round + 1);
		saw[round] = *theirs;
		__nanosleep(50000);
	}
}

/* If the CPU's read misses a round, that round must see the CPU's store. */
static void cross(uint32_t *(*allocate)(size_t), size_t word = PAGE / 2)
{
	volatile uint32_t *cpu_word = allocate(PAGE) + word;
	volatile uint32_t *gpu_word = cpu_word + 1;
	uint32_t *saw = pinned_words(CROSSINGS), stores = 0, round;
	static uint32_t must_see[CROSSINGS + 1];

	*cpu_word = *gpu_word = 0;
	LAUNCH_ONE(store_and_load, 0, gpu_word, cpu_word, saw);
	for (round = 0; round < CROSSINGS; usleep(stores % 8 ? 0 : 1000)) {
		announce(cpu_word, ++stores);
		round = *gpu_word;
		EXPECT(round <= CROSSINGS, "the GPU's word is %u", round);
		must_see[round] = stores;
	}
	CUDA(cudaDeviceSynchronize());
	for (round = 0; round < CROSSINGS; round++)
		EXPECT(saw[round] >= must_see[round],
		       "round %u and the CPU's store %u missed each other",
		       round + 1, must_see[round]);
}

static void pinned_crossing(void)
{
	cross(pinned_words);
}

static void registered_crossing(void)
{
	cross(registered_words);
}

static void first_page_crossing(void)
{
	cross(registered_words, 0);
}

static void last_page_crossing(void)
{
	cross(registered_words, PAGE - 2);
}

static uint32_t *unaligned_words(size_t count)
{
	uint32_t *words = (uint32_t *)malloc(count * sizeof(*words));

	CUDA(cudaHostRegister(words, count * sizeof(*words), 0));
	return words;
}

static void shared_page_crossing(void)
{
	cross(unaligned_words, 0);
}

static void managed_crossing(void)
{
	cross(managed_words);
}

MAIN(CASE(pinned_to_gpu), CASE(pinned_to_cpu), CASE(registered_to_gpu),
     CASE(registered_to_cpu), CASE(managed_to_gpu), CASE(managed_to_cpu),
     CASE(pinned_crossing), CASE(registered_crossing),
     CASE(first_page_crossing), CASE(last_page_crossing),
     CASE(shared_page_crossing), CASE(managed_crossing))
