/* SPDX-License-Identifier: MIT */
/*
 * What tnr-vgpu asks of a process's session, to park or move the process.
 *
 * The session listens on an abstract SOCK_SEQPACKET socket, for root and for its
 * own user. It serves one connection at a time, which so has the process to
 * itself. Each request gets one answer.
 */
#ifndef TNR_PARK_H
#define TNR_PARK_H

#include <stdint.h>

/* With the inode of the process's pid namespace, and its pid there. */
#define TNR_PARK_NAME "tnr-vgpu/%lu/%u"

/* A session outlives an upgrade. It answers any other version with its own. */
#define TNR_PARK_VERSION 1
#define TNR_PARK_MAX_GPUS 32

enum tnr_park_verb {
	/* Changes nothing. */
	TNR_PARK_LOOK,
	/* Brings the inventory up to date, if the process has a GPU. */
	TNR_PARK_COUNT,
	/* After a checkpoint: fetches all pinned memory, and ends the worker. */
	TNR_PARK_LEAVE,
	/*
	 * Before the restore: gets a worker at @place. libcuda cannot try a restore
	 * twice, so until RESTORED an allocation waits where it would have failed.
	 */
	TNR_PARK_ARRIVE,
	TNR_PARK_RESTORED,
	/* Lets the asker see what the process's threads are waiting for. */
	TNR_PARK_ADMIT,
};

/* Each ends with a zero. No key is an empty path. */
struct tnr_park_place {
	char server[272];
	char key_file[4096];
};

struct tnr_park_request {
	uint32_t version, verb;
	struct tnr_park_place place;
};

/* Its GPU memory is in use by another process, or it uses another's. */
#define TNR_PARK_SHARES 0x1
#define TNR_PARK_MANAGED 0x2

struct tnr_park_inventory {
	uint32_t flags, gpu_count;
	/* Each that CUDA shows the process, with the memory that it holds there. */
	struct tnr_park_gpu {
		uint8_t uuid[16];
		uint64_t bytes;
	} gpus[TNR_PARK_MAX_GPUS];
	/* Pinned memory, which may not all be on this host yet. */
	uint64_t pinned_bytes;
};

struct tnr_park_answer {
	uint32_t version;
	/* 0, or an errno with its reason in @why. */
	uint32_t error;
	/* The session has no worker; and CUDA has had no GPU since it left one. */
	uint32_t parked, awaits_restore;
	/* The restore is waiting so. */
	uint32_t lacks_memory;
	/* Since it last submitted work, or got its worker. */
	uint32_t idle_ms;
	/* In both directions, since the session began. */
	uint64_t bytes;
	struct tnr_park_place place;
	char driver_version[32];
	struct tnr_park_inventory inventory;
	char why[640];
};

#endif
