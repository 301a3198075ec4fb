/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Leases on a host's GPUs, and its listing of who holds them.
 *
 * A lease has a name, which is its client's own, and two keys. One opens only its
 * GPUs, numbered from 0. The other shows as many, whether or not it has any now, but
 * gives neither memory nor a channel on them. Both end with the lease.
 *
 * A client sends a request as TNR_FRAME_REQUEST of the host service, and may
 * repeat any. The connection that last sent WATCH, WANT or RETURN *holds* the lease.
 * Once none does, the lease lasts for hold-time, and then while it has a process.
 * A *standing* lease needs no holder.
 *
 * The host's operator sends requests to TNR_FLEET_OPERATOR_PREFIX, a SOCK_SEQPACKET socket
 * for root and gpud's own user. There the listing comes in a file, beside the answer.
 *
 * Texts are printable ASCII, and end with a zero. A set of GPUs has a bit for each
 * index that nvidia-smi gives on the host.
 */
#ifndef TNR_FLEET_H
#define TNR_FLEET_H

#include <stdint.h>

/* An abstract name, which goes on with the address that gpud listens on, and /PID. */
#define TNR_FLEET_OPERATOR_PREFIX "tnr-gpud-operator/"

/* In a FAREWELL. */
#define TNR_FLEET_DRAINING "gpud is stopping"
#define TNR_FLEET_ALL_LEASED \
	"every GPU of this client's is leased; --gpus waits for one"

#define TNR_FLEET_NAME_SIZE 128
#define TNR_FLEET_TEXT_SIZE 96
#define TNR_FLEET_NAME_CHARACTERS \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum tnr_fleet_verb {
	/* Only this is open to a lease's keys. */
	TNR_FLEET_LIST,
	/* Makes a lease without GPUs, or leaves the queue. It keeps GPUs that it has. */
	TNR_FLEET_WATCH,
	/* Takes @count GPUs, or a place in the queue. NEWS says when to ask again. */
	TNR_FLEET_WANT,
	/* Gives the GPUs back, unless a process has them. */
	TNR_FLEET_RETURN,
	/* Ends the lease as soon as no process has its GPUs. */
	TNR_FLEET_LEAVE,
	/* Makes a standing lease on exactly @gpus. */
	TNR_FLEET_STAND,
	/* Ends a standing lease, and its processes. For the operator, any of @client. */
	TNR_FLEET_END,
	/* The rest are the operator's. Ends the session whose id is @count. */
	TNR_FLEET_END_SESSION,
	/* With the reason in @label. */
	TNR_FLEET_CORDON,
	TNR_FLEET_UNCORDON,
	TNR_FLEET_VERBS,
};

/* @type is a model's whole name, and not some of its words. */
#define TNR_FLEET_EXACT_TYPE 0x1

struct tnr_fleet_request {
	uint32_t verb, flags;
	uint32_t count, gpus;
	char name[TNR_FLEET_NAME_SIZE];
	/* Empty for any. All GPUs that one WANT gets are of one model. */
	char type[TNR_FLEET_TEXT_SIZE];
	/* Says whose job it is, to others with the same key. */
	char label[TNR_FLEET_TEXT_SIZE];
	char client[64];
};

enum tnr_fleet_state {
	/* There is no such lease, or the request is not about one. */
	TNR_FLEET_NONE,
	TNR_FLEET_IDLE,
	TNR_FLEET_WAITING,
	TNR_FLEET_GRANTED,
	/* Processes of an ended lease are in the way. Ask again in a moment. */
	TNR_FLEET_ENDING,
	TNR_FLEET_REFUSED,
};

struct tnr_fleet_answer {
	uint32_t state;
	/* That have the lease's GPUs. */
	uint32_t processes;
	/* The key's idle-release, and the host's hold-time. */
	uint32_t idle_seconds, hold_seconds;
	uint8_t key[32], watch_key[32];
	/* Of the GPUs that it has. */
	char model[TNR_FLEET_TEXT_SIZE];
	/* What it waits for, or why it is refused. */
	char why[256];
};

#define TNR_FLEET_IS_CORDONED 0x1
#define TNR_FLEET_IS_DRAINING 0x2
/* The asker's key may make standing leases. */
#define TNR_FLEET_MAY_DELEGATE 0x4
/* It is a lease's key. */
#define TNR_FLEET_IS_FOR_LEASE 0x8

/*
 * Follows the answer to LIST, and is followed by its three arrays. It has the GPUs
 * that the asker may use, and the sessions of its key. For a lease's keys, it has
 * only that lease's.
 */
struct tnr_fleet_listing {
	uint32_t flags, gpu_count, lease_count, session_count;
	char reason[TNR_FLEET_TEXT_SIZE];
};

struct tnr_fleet_gpu {
	/* @shared counts the processes that use it without a lease. */
	uint32_t index, minor, shared, reserved;
	/* 0 if it is not known. */
	uint64_t memory_bytes;
	char uuid[48], model[TNR_FLEET_TEXT_SIZE];
};

#define TNR_FLEET_IS_STANDING 0x1
#define TNR_FLEET_IS_OWN 0x2

/* One that has GPUs, or waits for some. Those come in the order of the queue. */
struct tnr_fleet_lease {
	uint32_t flags, count, gpus, processes;
	/* Since it got the GPUs, or began to wait. */
	uint64_t seconds;
	char client[64], name[TNR_FLEET_NAME_SIZE];
	char type[TNR_FLEET_TEXT_SIZE], label[TNR_FLEET_TEXT_SIZE];
};

struct tnr_fleet_session {
	/* @id is the worker's pid. @gpus are those that it has used. */
	uint32_t id, pid, gpus, watches;
	uint64_t pid_namespace, seconds;
	uint8_t boot_id[16];
	uint64_t gpu_bytes, pinned_bytes;
	/* On its present connection, as gpud sees them. */
	uint64_t bytes_sent, bytes_received;
	uint64_t calls;
	char client[64], lease[TNR_FLEET_NAME_SIZE], address[64];
};

#endif
