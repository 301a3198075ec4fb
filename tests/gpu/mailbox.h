/* SPDX-License-Identifier: MIT */
/*
 * The CPU and one running kernel take turns through shared memory, with no
 * CUDA call between. Each writes a message of several pages and then a flag on
 * another page, so a flag that overtakes its message shows as wrong data.
 */
#ifndef TNR_GPU_MAILBOX_H
#define TNR_GPU_MAILBOX_H

#include "pattern.h"

#define MESSAGE_WORDS 4096

struct mailbox {
	uint32_t asked;
	uint32_t question[MESSAGE_WORDS];
	uint32_t answer[MESSAGE_WORDS];
	uint32_t answered;
};

#define MAILBOX_WORDS (sizeof(struct mailbox) / sizeof(uint32_t))

__global__ void answer_messages(volatile struct mailbox *box, uint32_t count)
{
	for (uint32_t turn = 1; turn <= count; turn++) {
		if (__syncthreads_or(!threadIdx.x && !await(&box->asked, turn)))
			return;
		for (size_t i = thread_index(); i < MESSAGE_WORDS;
		     i += thread_count())
			box->answer[i] = box->question[i] + SEED_STEP;
		fence();
		__syncthreads();
		if (!threadIdx.x)
			announce(&box->answered, turn);
	}
}

static inline void exchange_messages(uint32_t *memory, uint32_t count)
{
	struct mailbox *box = (struct mailbox *)memory;

	memset(box, 0, sizeof(*box));
	LAUNCH_GRID(answer_messages, 1, THREADS, 0, box, count);
	for (uint32_t turn = 1; turn <= count; turn++) {
		/* Once, for long enough that everything falls asleep. */
		if (turn == count / 2)
			usleep(300000);
		cpu_fill(box->question, MESSAGE_WORDS, 10 * turn);
		announce(&box->asked, turn);
		AWAIT(&box->answered, turn);
		EXPECT_PATTERN(box->answer, MESSAGE_WORDS, 10 * turn + 1);
	}
	CUDA(cudaDeviceSynchronize());
}

#endif
