// SPDX-License-Identifier: MIT
/* Forks, threads and signals in a process that is using the GPU. */
#include <pthread.h>
#include <sys/time.h>

#include "child.h"
#include "pattern.h"

#define SMALL_WORDS 4096

/* Works on the GPU before the fork, beside the child, and after its end. */
static void outlive(void (*run)(int socket), int signal)
{
	uint32_t *pinned = pinned_words(SMALL_WORDS);
	uint32_t *managed = managed_words(SMALL_WORDS);
	struct child child;
	int status;

	EXCHANGE(managed, SMALL_WORDS, 1);
	EXCHANGE(pinned, SMALL_WORDS, 1);
	LAUNCH_ONE(linger, 0, 20 * MILLISECOND);
	LAUNCH(advance, 0, pinned, SMALL_WORDS);
	child = start_child(run);
	CUDA(cudaDeviceSynchronize());
	EXPECT_PATTERN(pinned, SMALL_WORDS, 3);
	EXCHANGE(pinned, SMALL_WORDS, 10);
	meet(child.socket);
	if (signal)
		SYSTEM(kill(child.pid, signal));
	status = reap_child(child);
	EXPECT(status == signal, "the child ended with status %#x", status);

	EXCHANGE(pinned, SMALL_WORDS, 20);
	EXCHANGE(managed, SMALL_WORDS, 30);
	expect_working_gpu(40);
}

static void meet_and_exec(int socket)
{
	meet(socket);
	SYSTEM(execlp("nvidia-smi", "nvidia-smi", "-L", NULL));
}

static void meet_and_pause(int socket)
{
	meet(socket);
	pause();
}

static void forked_child_exits(void)
{
	outlive(meet, 0);
}

static void forked_child_execs(void)
{
	outlive(meet_and_exec, 0);
}

static void forked_child_is_killed(void)
{
	outlive(meet_and_pause, SIGKILL);
}

/* Sizes above libcuda's 2 MiB pools make each allocation reach the driver. */
static void allocate_use_and_free(cudaStream_t stream, uint32_t seed)
{
	uint32_t *host = pinned_words(MIB), *device = device_words(MIB);
	size_t bytes = SMALL_WORDS * sizeof(*host);

	cpu_fill(host, SMALL_WORDS, seed);
	CUDA(cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault, stream));
	LAUNCH(advance, stream, device, SMALL_WORDS);
	CUDA(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream));
	CUDA(cudaStreamSynchronize(stream));
	EXPECT_PATTERN(host, SMALL_WORDS, seed + 1);
	CUDA(cudaFree(device));
	CUDA(cudaFreeHost(host));
}

static void *work_in_thread(void *number)
{
	uint32_t seed = 1000 * (uintptr_t)number;
	uint32_t *mapped = pinned_words(256);
	cudaStream_t stream = new_stream();

	for (int round = 0; round < 20; round++, seed += 2) {
		cpu_fill(mapped, 256, seed);
		LAUNCH(advance, stream, mapped, 256);
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_PATTERN(mapped, 256, seed + 1);
	}
	allocate_use_and_free(stream, seed);
	CUDA(cudaStreamDestroy(stream));
	return NULL;
}

static void sixteen_threads(void)
{
	pthread_t threads[16];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		EXPECT(!pthread_create(&threads[i], NULL, work_in_thread,
				       (void *)i),
		       "cannot start thread %zu", i);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int)
{
	alarms = alarms + 1;
}

static void fast_alarms(void)
{
	const struct itimerval fast = { { 0, 500 }, { 0, 500 } }, off = {};
	struct sigaction action = {};

	CUDA(cudaFree(NULL));
	action.sa_handler = count_alarm;
	for (uint32_t round = 0; round < 20; round++) {
		/* An ioctl must neither fail with EINTR nor run twice. */
		action.sa_flags = round % 2 ? SA_RESTART : 0;
		SYSTEM(sigaction(SIGALRM, &action, NULL));
		SYSTEM(setitimer(ITIMER_REAL, &fast, NULL));
		allocate_use_and_free(0, 10 * round);
	}
	SYSTEM(setitimer(ITIMER_REAL, &off, NULL));
	EXPECT(alarms, "no signal arrived");
}

MAIN(CASE(forked_child_exits), CASE(forked_child_execs),
     CASE(forked_child_is_killed), CASE(sixteen_threads), CASE(fast_alarms))
