// SPDX-License-Identifier: MIT
#include "cli/move/agent.h"
#include "lib/io/local.h"
#include "tests/client/client.h"
#include "tests/move/mock.h"

#include <stdio.h>
#include <unistd.h>

#pragma GCC visibility push(default)

const struct test_case test_cases[] = { {} };

static struct context *current;

int cuGetErrorString(int error, const char **text)
{
	*text = error == MOCK_OUT_OF_MEMORY ? "out of memory" : "mock error";
	return 0;
}

int cuInit(unsigned int flags)
{
	return flags ? MOCK_INVALID_VALUE : 0;
}

int cuDeviceGet(int *device, int index)
{
	*device = index;
	return (unsigned int)index < count_gpus() ? 0 : MOCK_INVALID_VALUE;
}

/* GPUs with an odd minor are of another model. */
int cuDeviceGetName(char *name, int size, int device)
{
	snprintf(name, size, "Mock %u", context_open_bare(device)->minor % 2);
	return 0;
}

int cuDeviceGetUuid_v2(uint8_t *uuid, int device)
{
	memcpy(uuid, context_open_bare(device)->uuid, 16);
	return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	*context = context_open_on(device);
	return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device tnr_unused)
{
	return rm_free(current, current->client, current->client);
}

int cuCtxSetCurrent(void *context)
{
	current = context;
	return 0;
}

int cuMemAlloc_v2(uint64_t *address tnr_unused, size_t size)
{
	uint8_t params[NV_MEMORY_SIZE_AT + 8] = { 0 };
	uint32_t handle;

	tnr_put64(params, NV_MEMORY_SIZE_AT, size);
	return rm_try_alloc(current, current->ctl, current->device,
			    NV01_MEMORY_LOCAL_USER, params, sizeof(params),
			    &handle) ?
		       MOCK_OUT_OF_MEMORY :
		       0;
}

static struct mock_message ask(int pid, struct mock_message message)
{
	tnr_scoped char *name = tnr_format(MOCK_NAME, pid);
	const int job = tnr_local_connect(name, geteuid(), NULL);

	message.result = MOCK_INVALID_VALUE;
	tnr_local_send(job, &message, sizeof(message), NULL, 0);
	tnr_local_receive(job, &message, sizeof(message), NULL, 0, 0);
	tnr_local_close(&job, 1);
	return message;
}

#define ASK(pid, what) \
	ask(pid, (struct mock_message){ .verb = TNR_AGENT_##what })

int cuCheckpointProcessGetState(int pid, uint32_t *state)
{
	const struct mock_message answer = ASK(pid, LOOK);

	*state = answer.state;
	return answer.result;
}

int cuCheckpointProcessGetRestoreThreadId(int pid, int *thread)
{
	*thread = ASK(pid, LOOK).thread;
	return 0;
}

int cuCheckpointProcessLock(int pid, void *arguments tnr_unused)
{
	return ASK(pid, LOCK).result;
}

int cuCheckpointProcessCheckpoint(int pid, void *arguments tnr_unused)
{
	return ASK(pid, CHECKPOINT).result;
}

int cuCheckpointProcessRestore(int pid, void *arguments)
{
	struct mock_message message = { TNR_AGENT_RESTORE,
					.pair_count = tnr_get32(arguments, 8) };

	if (message.pair_count) {
		memcpy(message.old, *(uint8_t **)arguments, 16);
		memcpy(message.new, *(uint8_t **)arguments + 16, 16);
	}
	return ask(pid, message).result;
}

int cuCheckpointProcessUnlock(int pid, void *arguments tnr_unused)
{
	return ASK(pid, UNLOCK).result;
}
