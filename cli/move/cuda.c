// SPDX-License-Identifier: MIT
/* The agent. Types and numbers are those of CUDA's driver API, as in cuda.h. */
#include "cli/move/agent.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <dlfcn.h>
#include <grp.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <unistd.h>

#define OUT_OF_MEMORY 2
#define NOT_READY 600
#define NOT_SUPPORTED 801

#define fail(message, ...) \
	snprintf((message)->why, sizeof((message)->why), __VA_ARGS__)

struct pair {
	uint8_t old[16], new[16];
};

/* The checkpoint calls each take 64 bytes, of which these are not reserved. */
union arguments {
	uint32_t timeout_ms;
	struct {
		const struct pair *pairs;
		uint32_t pair_count;
	};
	uint8_t all[64];
};

struct device {
	int handle;
	uint8_t uuid[16];
	char model[96];
	bool taken;
};

static struct {
	int (*cuGetErrorString)(int error, const char **text);
	int (*cuInit)(unsigned int flags);
	int (*cuDeviceGet)(int *device, int index);
	int (*cuDeviceGetName)(char *name, int size, int device);
	int (*cuDeviceGetUuid_v2)(uint8_t *uuid, int device);
	int (*cuDevicePrimaryCtxRetain)(void **context, int device);
	int (*cuDevicePrimaryCtxRelease_v2)(int device);
	int (*cuCtxSetCurrent)(void *context);
	int (*cuMemAlloc_v2)(uint64_t *address, size_t size);
	int (*cuCheckpointProcessGetState)(int pid, uint32_t *state);
	int (*cuCheckpointProcessGetRestoreThreadId)(int pid, int *thread);
	int (*cuCheckpointProcessLock)(int pid, union arguments *arguments);
	int (*cuCheckpointProcessCheckpoint)(int pid,
					     union arguments *arguments);
	int (*cuCheckpointProcessRestore)(int pid, union arguments *arguments);
	int (*cuCheckpointProcessUnlock)(int pid, union arguments *arguments);
} cuda;

static bool load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);

	if (!library) {
		tnr_log("%s", dlerror());
		return false;
	}
#define FIND(name) (cuda.name = dlsym(library, #name))
	if (FIND(cuGetErrorString) && FIND(cuInit) && FIND(cuDeviceGet) &&
	    FIND(cuDeviceGetName) && FIND(cuDeviceGetUuid_v2) &&
	    FIND(cuDevicePrimaryCtxRetain) &&
	    FIND(cuDevicePrimaryCtxRelease_v2) && FIND(cuCtxSetCurrent) &&
	    FIND(cuMemAlloc_v2) && FIND(cuCheckpointProcessGetState) &&
	    FIND(cuCheckpointProcessGetRestoreThreadId) &&
	    FIND(cuCheckpointProcessLock) &&
	    FIND(cuCheckpointProcessCheckpoint) &&
	    FIND(cuCheckpointProcessRestore) && FIND(cuCheckpointProcessUnlock))
		return true;
	tnr_log("this libcuda makes no checkpoints: that takes driver 570 or later");
	return false;
}

static const char *explain(int error)
{
	const char *text = NULL;

	cuda.cuGetErrorString(error, &text);
	return text ?: "unknown error";
}

/* Returns how many, or -1. */
static int list_devices(struct tnr_agent_message *message,
			struct device devices[TNR_PARK_MAX_GPUS])
{
	int count = 0, error = cuda.cuInit(0);

	if (error) {
		fail(message, "offers CUDA no GPU: %s", explain(error));
		return -1;
	}
	for (struct device *device = devices;
	     count < TNR_PARK_MAX_GPUS &&
	     !cuda.cuDeviceGet(&device->handle, count);
	     device++, count++) {
		cuda.cuDeviceGetUuid_v2(device->uuid, device->handle);
		cuda.cuDeviceGetName(device->model, sizeof(device->model),
				     device->handle);
	}
	return count;
}

/* The process's bytes include a context, so ours must not count as well. */
static uint64_t own_bytes(const struct device *device)
{
	const struct tnr_park_inventory *inventory;
	struct tnr_target self;
	uint64_t bytes = 0;

	if (!tnr_target_open(&self, getpid()))
		return 0;
	tnr_target_ask(&self, TNR_PARK_COUNT, NULL);
	inventory = &self.answer.inventory;
	for (uint32_t i = 0; i < inventory->gpu_count; i++)
		if (!memcmp(inventory->gpus[i].uuid, device->uuid,
			    sizeof(device->uuid)))
			bytes = inventory->gpus[i].bytes;
	tnr_target_close(&self);
	return bytes;
}

/* Only to ask for it also tests the key's limits. */
static bool has_room(const struct device *device, uint64_t bytes)
{
	uint64_t address;
	void *context;
	bool fits;

	if (!bytes)
		return true;
	if (cuda.cuDevicePrimaryCtxRetain(&context, device->handle))
		return false;
	cuda.cuCtxSetCurrent(context);
	bytes -= tnr_min(bytes, own_bytes(device));
	fits = !bytes || !cuda.cuMemAlloc_v2(&address, bytes);
	cuda.cuDevicePrimaryCtxRelease_v2(device->handle);
	return fits;
}

static bool is_same(const struct device *device,
		    const struct tnr_agent_gpu *gpu)
{
	return !memcmp(device->uuid, gpu->old.uuid, sizeof(device->uuid));
}

static bool choose_for(struct tnr_agent_message *message,
		       struct tnr_agent_gpu *gpu, struct device *devices,
		       int count)
{
	bool any = false;

	/* The very same GPU comes first, since it needs no remapping. */
	for (int i = 0; i < 2 * count; i++) {
		struct device *device = &devices[i % count];

		if (device->taken || is_same(device, gpu) != (i < count) ||
		    (*gpu->model && strcmp(device->model, gpu->model)))
			continue;
		any = true;
		if (!has_room(device, gpu->old.bytes))
			continue;
		device->taken = true;
		memcpy(gpu->chosen, device->uuid, sizeof(gpu->chosen));
		return true;
	}
	if (any)
		fail(message,
		     "has no GPU with room for %lu MiB, within the key's limits",
		     gpu->old.bytes >> 20);
	else
		fail(message,
		     "has too few GPUs of the model '%s': the process sees %u",
		     gpu->model, message->gpu_count);
	return false;
}

static bool survey_some(struct tnr_agent_message *message,
			struct device *devices, int count, bool in_use)
{
	for (uint32_t i = 0; i < message->gpu_count; i++) {
		struct tnr_agent_gpu *gpu = &message->gpus[i];

		if (!gpu->old.bytes == in_use)
			continue;
		for (int j = 0; j < count; j++)
			if (is_same(&devices[j], gpu))
				memcpy(gpu->model, devices[j].model,
				       sizeof(gpu->model));
		if (message->verb == TNR_AGENT_CHOOSE &&
		    !choose_for(message, gpu, devices, count))
			return false;
	}
	return true;
}

static void survey(struct tnr_agent_message *message)
{
	struct device devices[TNR_PARK_MAX_GPUS] = { 0 };
	const int count = list_devices(message, devices);

	/* Those that are in use choose first. */
	if (count >= 0 && survey_some(message, devices, count, true))
		survey_some(message, devices, count, false);
}

static void restore(struct tnr_agent_message *message)
{
	struct pair pairs[TNR_PARK_MAX_GPUS];
	union arguments arguments = { .all = { 0 } };
	bool remaps = false;
	int error;

	for (uint32_t i = 0; i < message->gpu_count; i++) {
		memcpy(pairs[i].old, message->gpus[i].old.uuid,
		       sizeof(pairs->old));
		memcpy(pairs[i].new, message->gpus[i].chosen,
		       sizeof(pairs->new));
		remaps |= !!memcmp(pairs[i].old, pairs[i].new,
				   sizeof(pairs->old));
	}
	if (remaps) {
		arguments.pairs = pairs;
		arguments.pair_count = message->gpu_count;
	}
	error = cuda.cuCheckpointProcessRestore(message->pid, &arguments);
	if (error)
		fail(message, "cannot be restored: %s%s", explain(error),
		     remaps && error != OUT_OF_MEMORY ?
			     "; another GPU takes driver 580 or later, and the same chip" :
			     "");
}

static void control(struct tnr_agent_message *message)
{
	union arguments arguments = { .all = { 0 } };
	const pid_t pid = message->pid;
	int error = 0;

	if (message->verb == TNR_AGENT_LOCK) {
		arguments.timeout_ms = message->lock_ms;
		error = cuda.cuCheckpointProcessLock(pid, &arguments);
	} else if (message->verb == TNR_AGENT_CHECKPOINT) {
		error = cuda.cuCheckpointProcessCheckpoint(pid, &arguments);
	} else if (message->verb == TNR_AGENT_UNLOCK) {
		error = cuda.cuCheckpointProcessUnlock(pid, &arguments);
	} else if (message->verb == TNR_AGENT_RESTORE) {
		restore(message);
	}
	if (error == NOT_READY)
		fail(message, "has GPU work that has not ended in %u s",
		     message->lock_ms / 1000);
	else if (error == NOT_SUPPORTED)
		fail(message,
		     "has something of which CUDA makes no checkpoint, such as managed memory");
	else if (error)
		fail(message, "gets no checkpoint from CUDA: %s",
		     explain(error));

	error = cuda.cuCheckpointProcessGetState(pid, &message->state) ?:
			cuda.cuCheckpointProcessGetRestoreThreadId(
				pid, &message->thread);
	if (error && !*message->why)
		fail(message, "does not answer as a CUDA program does: %s",
		     explain(error));
}

/* libcuda opens and writes whichever of its files the process names. */
static void control_as_owner(struct tnr_agent_message *message)
{
	const gid_t group = setfsgid(message->group);
	const uid_t user = setfsuid(message->user);

	control(message);
	setfsuid(user);
	setfsgid(group);
}

int tnr_agent_main(void)
{
	struct tnr_agent_message message;

	if (!geteuid())
		setgroups(0, NULL);
	if (!load())
		return EXIT_FAILURE;
	while (tnr_local_receive(STDIN_FILENO, &message, sizeof(message), NULL,
				 0, 0) == sizeof(message)) {
		*message.why = '\0';
		if (message.verb >= TNR_AGENT_NAME)
			survey(&message);
		else
			control_as_owner(&message);
		tnr_local_send(STDIN_FILENO, &message, sizeof(message), NULL,
			       0);
	}
	return EXIT_SUCCESS;
}
