// SPDX-License-Identifier: MIT
/* A mailbox whose layout needs TNR_STRICT_ORDER=1, which the runner sets. */
#include "pattern.h"

#define MESSAGE_WORDS 16384
/* In the message's own lines, with most of it still to come. */
#define FLAG_AT 100
#define TURNS 200

__global__ void count_late_words(volatile uint32_t *message,
				 volatile uint32_t *answered, uint32_t *late)
{
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		if (__syncthreads_or(!threadIdx.x &&
				     !await(&message[FLAG_AT], turn)))
			return;
		/* Backwards, to meet a writer that is on its way forwards. */
		for (size_t i = thread_index(); i < MESSAGE_WORDS;
		     i += thread_count())
			if (message[MESSAGE_WORDS - 1 - i] != turn)
				atomicAdd(late, 1);
		__syncthreads();
		if (!threadIdx.x)
			announce(answered, turn);
	}
}

static void flag_amid_data(void)
{
	uint32_t *message = pinned_words(MESSAGE_WORDS);
	uint32_t *answered = pinned_words(1), *late = device_words(1), found;

	memset(message, 0, MESSAGE_WORDS * sizeof(*message));
	*answered = 0;
	CUDA(cudaMemset(late, 0, sizeof(*late)));
	LAUNCH_GRID(count_late_words, 1, THREADS, 0, message, answered, late);
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		for (size_t i = 0; i < MESSAGE_WORDS; i++)
			if (i != FLAG_AT)
				message[i] = turn;
		announce(&message[FLAG_AT], turn);
		AWAIT(answered, turn);
	}
	CUDA(cudaMemcpy(&found, late, sizeof(found), cudaMemcpyDeviceToHost));
	EXPECT(!found, "%u words came after their flag", found);
	expect_working_gpu(1);
}

MAIN(CASE(flag_amid_data))
