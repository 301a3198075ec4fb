/* SPDX-License-Identifier: MIT */
/*
 * Only libcuda can make a checkpoint, or say which GPUs a host offers. So that it
 * is the right libcuda, and sees that host, an agent calls it under "tnr-vgpu run".
 */
#ifndef TNR_MOVE_AGENT_H
#define TNR_MOVE_AGENT_H

#include "cli/move/target.h"
#include "lib/config/client.h"

/* The first argument with which tnr-vgpu is an agent, on standard input. */
#define TNR_AGENT_ARGUMENT "--cuda-agent"

enum tnr_agent_verb {
	TNR_AGENT_LOOK,
	TNR_AGENT_LOCK,
	TNR_AGENT_CHECKPOINT,
	/* Onto the GPUs that have been chosen. */
	TNR_AGENT_RESTORE,
	TNR_AGENT_UNLOCK,
	/* Finds the models of the process's GPUs. */
	TNR_AGENT_NAME,
	/* Finds a GPU of the same model, with room, for each. */
	TNR_AGENT_CHOOSE,
};

/* As CUprocessState. */
enum tnr_cuda_state {
	TNR_CUDA_RUNNING,
	TNR_CUDA_LOCKED,
	TNR_CUDA_CHECKPOINTED,
	TNR_CUDA_FAILED,
};

/* It goes to the agent, and comes back. */
struct tnr_agent_message {
	uint32_t verb;
	pid_t pid;
	uid_t user;
	gid_t group;
	uint32_t lock_ms, gpu_count;
	struct tnr_agent_gpu {
		struct tnr_park_gpu old;
		/* Empty if it is not known. */
		char model[96];
		uint8_t chosen[16];
	} gpus[TNR_PARK_MAX_GPUS];

	/* Afterwards. The thread is libcuda's, and holds the process's locks. */
	uint32_t state;
	pid_t thread;
	/* Empty after a success. */
	char why[256];
};

struct tnr_agent {
	pid_t pid;
	int socket;
	struct tnr_target *target;
	struct tnr_park_place place;
	struct tnr_agent_message message;
};

/* The result points into @place. */
struct tnr_client_config tnr_place_config(const struct tnr_park_place *place);

/* The first two log why they fail. */
bool tnr_agent_start(struct tnr_agent *agent, struct tnr_target *target,
		     const struct tnr_park_place *place);
/* It shows the progress of a checkpoint or a restore. */
bool tnr_agent_ask(struct tnr_agent *agent, enum tnr_agent_verb verb);
void tnr_agent_end(struct tnr_agent *agent);

/* All that the agent does. Returns its exit status. */
int tnr_agent_main(void);

#endif
