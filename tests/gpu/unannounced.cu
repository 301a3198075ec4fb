// SPDX-License-Identifier: MIT
/* Traffic that no system call and no doorbell announces. */
#include "mailbox.h"

static void messages(void)
{
	exchange_messages(pinned_words(MAILBOX_WORDS), 50);
}

static void messages_in_registered_memory(void)
{
	uint32_t *heap = (uint32_t *)malloc(sizeof(struct mailbox));

	CUDA(cudaHostRegister(heap, sizeof(struct mailbox),
			      cudaHostRegisterMapped));
	exchange_messages(heap, 50);
	CUDA(cudaHostUnregister(heap));
	free(heap);
}

static void wait_value(void)
{
	uint32_t *flag = pinned_words(1), *data = pinned_words(MESSAGE_WORDS);
	cudaStream_t stream = new_stream();

	/* Loading a kernel behind a blocked stream would wait for ever. */
	EXCHANGE(data, MESSAGE_WORDS, 1);
	*flag = 0;
	for (uint32_t turn = 1; turn <= 4; turn++) {
		CUDA(cuStreamWaitValue32(stream, (CUdeviceptr)flag, turn,
					 CU_STREAM_WAIT_VALUE_EQ));
		LAUNCH(advance, stream, data, MESSAGE_WORDS);
		CUDA(cuStreamWriteValue32(stream, (CUdeviceptr)flag, 100 + turn,
					  CU_STREAM_WRITE_VALUE_DEFAULT));
		EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady,
		       "the stream did not wait");
		cudaGetLastError();
		usleep(turn * turn * 20000);
		cpu_fill(data, MESSAGE_WORDS, 10 * turn);
		announce(flag, turn);
		AWAIT(flag, 100 + turn);
		EXPECT_PATTERN(data, MESSAGE_WORDS, 10 * turn + 1);
		CUDA(cudaStreamSynchronize(stream));
	}
}

static void write_value(void)
{
	uint32_t *flag = pinned_words(1), *data = pinned_words(MESSAGE_WORDS);
	cudaStream_t stream = new_stream();

	*flag = 0;
	for (uint32_t turn = 1; turn <= 20; turn++) {
		LAUNCH_ONE(linger, stream, turn * MILLISECOND);
		LAUNCH(fill, stream, data, MESSAGE_WORDS, turn);
		CUDA(cuStreamWriteValue32(stream, (CUdeviceptr)flag, turn,
					  CU_STREAM_WRITE_VALUE_DEFAULT));
		AWAIT(flag, turn);
		EXPECT_PATTERN(data, MESSAGE_WORDS, turn);
	}
	CUDA(cudaStreamSynchronize(stream));
}

MAIN(CASE(messages), CASE(messages_in_registered_memory), CASE(wait_value),
     CASE(write_value))
