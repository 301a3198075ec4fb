// SPDX-License-Identifier: MIT
/*
 * The CUDA micro-benchmarks. Each takes one sample for each line on its input,
 * as driver/client.py asks, and checks what the GPU did.
 */
#include "pattern.h"

#include <sys/resource.h>

#define SAMPLE_TIME (100 * MILLISECOND)
/* Each copy starts further into the random data, so that no page repeats. */
#define SHIFT_WORDS 1040
#define SHIFTS 256
/* libcuda's pushbuffer has 56 MiB, and a launch writes about 1.5 KiB. */
#define LAUNCHES_PER_LAP 50000

static size_t setting(const char *name)
{
	EXPECT(getenv(name), "%s is not set", name);
	return strtoul(getenv(name), NULL, 10);
}

static bool asked(void)
{
	last_step = "waiting to be asked";
	return getchar() == '\n';
}

static void report(double value, uint64_t operations)
{
	printf("sample %f %lu\n", value, operations);
}

static void report_microseconds(uint64_t start, uint64_t operations)
{
	report((now() - start) / 1e3 / operations, operations);
}

static uint32_t read_word(const uint32_t *device)
{
	uint32_t word;

	CUDA(cudaMemcpy(&word, device, sizeof(word), cudaMemcpyDeviceToHost));
	return word;
}

/* Wakes whatever slept while the other clients were measured. */
static uint32_t *zeroed_counter(void)
{
	static uint32_t *counter = device_words(1);

	CUDA(cudaMemset(counter, 0, sizeof(*counter)));
	CUDA(cudaDeviceSynchronize());
	return counter;
}

static void expect_count(const uint32_t *counter, uint32_t expected)
{
	uint32_t found = read_word(counter);

	EXPECT(found == expected, "counted %u, not %u", found, expected);
}

__global__ void nothing(void)
{
}

__global__ void count(uint32_t *counter)
{
	++*counter;
}

static void context(void)
{
	uint64_t start;

	if (!asked())
		return;
	start = now();
	CUDA(cudaFree(NULL));
	report((now() - start) / 1e6, 1);
}

static void launch(void)
{
	size_t launches = setting("BENCH_LAUNCHES");

	while (asked()) {
		uint32_t *counter = zeroed_counter();
		uint64_t start = now(), elapsed;

		for (size_t i = 1; i < launches; i++)
			LAUNCH_ONE(nothing, 0);
		LAUNCH_ONE(count, 0, counter);
		CUDA(cudaDeviceSynchronize());
		elapsed = now() - start;
		expect_count(counter, 1);
		report(elapsed / 1e3 / launches, launches);
	}
}

static void sample_launch_sync(void)
{
	uint32_t *counter = zeroed_counter(), done;
	uint64_t start = now(), elapsed;

	for (done = 0; (elapsed = now() - start) < SAMPLE_TIME; done++) {
		LAUNCH_ONE(count, 0, counter);
		CUDA(cudaDeviceSynchronize());
	}
	expect_count(counter, done);
	report(elapsed / 1e3 / done, done);
}

static void launch_sync(void)
{
	while (asked())
		sample_launch_sync();
}

/* Of this thread alone: the preload port has its own in the process. */
static long page_faults(void)
{
	struct rusage usage;

	SYSTEM(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

static long faults_in_syncs(size_t launches)
{
	uint32_t *counter = zeroed_counter();
	long before = page_faults(), faults;

	for (size_t i = 0; i < launches; i++) {
		LAUNCH_ONE(count, 0, counter);
		CUDA(cudaDeviceSynchronize());
	}
	faults = page_faults() - before;
	expect_count(counter, launches);
	return faults;
}

/*
 * The loop is steady once it has touched all of the pushbuffer, and has earned
 * back the leases that ran out while the other clients were measured.
 */
static void launch_sync_faults(void)
{
	size_t launches = setting("BENCH_LAUNCHES");

	for (size_t i = 0; i < LAUNCHES_PER_LAP; i++)
		LAUNCH_ONE(nothing, 0);
	while (asked()) {
		faults_in_syncs(launches);
		report(faults_in_syncs(launches), 2 * launches);
	}
}

static void launch_read(void)
{
	while (asked()) {
		uint32_t *counter = zeroed_counter(), done = 0;
		uint64_t start = now();

		while (now() - start < SAMPLE_TIME) {
			LAUNCH_ONE(count, 0, counter);
			expect_count(counter, ++done);
		}
		report_microseconds(start, done);
	}
}

static void malloc_free(void)
{
	while (asked()) {
		uint64_t start, done;

		zeroed_counter();
		start = now();
		for (done = 0; now() - start < SAMPLE_TIME; done++)
			CUDA(cudaFree(
				device_words(32 * MIB / sizeof(uint32_t))));
		report_microseconds(start, done);
	}
}

__global__ void fill_shifted(uint32_t *words, size_t count, size_t shift)
{
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[i] = pattern(0, i + shift);
}

__global__ void count_wrong(const uint32_t *words, size_t count, size_t shift,
			    uint32_t *wrong)
{
	for (size_t i = thread_index(); i < count; i += thread_count())
		if (words[i] != pattern(0, i + shift))
			atomicAdd(wrong, 1);
}

struct transfer {
	size_t count, bytes, shift;
	uint32_t *device, *host;
	const uint32_t *data;
};

static void expect_uploaded(const struct transfer *copy)
{
	uint32_t *wrong = zeroed_counter();

	LAUNCH(count_wrong, 0, copy->device, copy->count, copy->shift, wrong);
	expect_count(wrong, 0);
}

static uint64_t upload(const struct transfer *copy, const uint32_t *source,
		       uint64_t start)
{
	uint64_t elapsed;

	CUDA(cudaMemcpy(copy->device, source, copy->bytes,
			cudaMemcpyHostToDevice));
	CUDA(cudaDeviceSynchronize());
	elapsed = now() - start;
	expect_uploaded(copy);
	return elapsed;
}

/* Returns the time at which the copy began. */
static uint64_t download(const struct transfer *copy)
{
	uint64_t start;

	LAUNCH(fill_shifted, 0, copy->device, copy->count, copy->shift);
	CUDA(cudaDeviceSynchronize());
	start = now();
	CUDA(cudaMemcpy(copy->host, copy->device, copy->bytes,
			cudaMemcpyDeviceToHost));
	return start;
}

static void expect_downloaded(const struct transfer *copy)
{
	EXPECT(!memcmp(copy->host, copy->data, copy->bytes),
	       "the download is wrong");
}

static uint64_t time_pageable_up(const struct transfer *copy)
{
	return upload(copy, copy->data, now());
}

static uint64_t time_pageable_down(const struct transfer *copy)
{
	uint64_t start = download(copy), elapsed = now() - start;

	expect_downloaded(copy);
	return elapsed;
}

/* The CPU's accesses count, since they may be what moves a pinned page. */
static uint64_t time_pinned_up(const struct transfer *copy)
{
	uint64_t start = now();

	memcpy(copy->host, copy->data, copy->bytes);
	return upload(copy, copy->host, start);
}

static uint64_t time_pinned_down(const struct transfer *copy)
{
	uint64_t start = download(copy);

	expect_downloaded(copy);
	return now() - start;
}

static void sample_copies(uint64_t (*time)(const struct transfer *),
			  bool pinned)
{
	size_t bytes = setting("BENCH_COPY_MIB") * MIB;
	size_t count = bytes / sizeof(uint32_t);
	size_t padded = count + SHIFTS * SHIFT_WORDS;
	uint32_t *data = (uint32_t *)malloc(padded * sizeof(*data));
	struct transfer copy = { count, bytes, 0, device_words(count),
				 NULL,	NULL };

	copy.host = pinned ? pinned_words(count) : (uint32_t *)malloc(bytes);
	cpu_fill(data, padded, 0);
	for (size_t sample = 0; asked(); sample++) {
		copy.shift = sample % SHIFTS * SHIFT_WORDS;
		copy.data = data + copy.shift;
		report((double)bytes / time(&copy), 1);
	}
}

static void pageable_up(void)
{
	sample_copies(time_pageable_up, false);
}

static void pageable_down(void)
{
	sample_copies(time_pageable_down, false);
}

static void pinned_up(void)
{
	sample_copies(time_pinned_up, true);
}

static void pinned_down(void)
{
	sample_copies(time_pinned_down, true);
}

/* One word in each MiB has been used, as in a pool that is now at rest. */
static void launch_sync_beside(uint32_t *(*allocate)(size_t), size_t mebibytes)
{
	size_t stride = MIB / sizeof(uint32_t);
	uint32_t *idle = allocate(mebibytes * stride);

	for (size_t i = 0; i < mebibytes; i++)
		idle[i * stride] = pattern(0, i);
	launch_sync();
}

static void launch_sync_pinned(void)
{
	launch_sync_beside(pinned_words, setting("BENCH_PINNED_MIB"));
}

static void launch_sync_registered(void)
{
	launch_sync_beside(registered_words, setting("BENCH_PINNED_MIB") / 8);
}

/* The driver reads the memory in use after each of the two samples. */
static void memory(void)
{
	size_t count = setting("BENCH_PINNED_MIB") * MIB / sizeof(uint32_t);
	uint32_t *device = device_words(count), *host;

	expect_working_gpu(1);
	if (!asked())
		return;
	report(0, 0);
	if (!asked())
		return;
	host = pinned_words(count);
	cpu_fill(host, count, 1);
	CUDA(cudaMemcpy(device, host, count * 4, cudaMemcpyHostToDevice));
	LAUNCH(advance, 0, device, count);
	CUDA(cudaMemcpy(host, device, count * 4, cudaMemcpyDeviceToHost));
	EXPECT_PATTERN(host, count, 2);
	report(0, 1);
	asked();
}

/* The driver reads the CPU time while this waits to be asked again. */
static void idle(void)
{
	while (asked())
		sample_launch_sync();
}

/* The driver reads the CPU time during the kernel. */
static void blocked(void)
{
	CUDA(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
	for (uint64_t duration = 0; asked(); duration = SECOND) {
		uint32_t *counter = zeroed_counter();

		LAUNCH_ONE(linger, 0, duration);
		LAUNCH_ONE(count, 0, counter);
		CUDA(cudaDeviceSynchronize());
		expect_count(counter, 1);
		report(0, 1);
	}
}

/* The driver reads the GPU host's CPU time meanwhile. */
static void many_clients(void)
{
	while (asked()) {
		uint32_t *counter = zeroed_counter(), done;
		uint64_t start = now();

		for (done = 0; now() - start < 3 * SECOND / 2; done++) {
			usleep(20000);
			LAUNCH_ONE(count, 0, counter);
			CUDA(cudaDeviceSynchronize());
		}
		expect_count(counter, done);
		report(0, done);
	}
}

/* A small model's step: twenty kernels over 16 MiB, then a read-back. */
static void eight_clients(void)
{
	const size_t words = 16 * MIB / sizeof(uint32_t);
	uint32_t *device = device_words(words), seed = 0;

	LAUNCH(fill, 0, device, words, seed);
	while (asked()) {
		uint64_t start = now(), steps;

		for (steps = 0; now() - start < 4 * SAMPLE_TIME; steps++) {
			for (int i = 0; i < 20; i++, seed++)
				LAUNCH_GRID(advance, 1024, THREADS, 0, device,
					    words);
			expect_count(device + steps, pattern(seed, steps));
		}
		report(steps * 1e9 / (now() - start), steps);
	}
}

MAIN(CASE(context), CASE(launch), CASE(launch_sync), CASE(launch_read),
     CASE(pageable_up), CASE(pageable_down), CASE(pinned_up), CASE(pinned_down),
     CASE(launch_sync_pinned), CASE(launch_sync_registered),
     CASE(launch_sync_faults), CASE(memory), CASE(idle), CASE(blocked),
     CASE(eight_clients), CASE(many_clients), CASE(malloc_free))
