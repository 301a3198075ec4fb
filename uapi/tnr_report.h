/* SPDX-License-Identifier: MIT */
/*
 * What tnr-forwarder tells tnr-vgpu. Both sockets are of type SOCK_SEQPACKET,
 * and the forwarder reads from neither: to connect is to ask.
 *
 * Anyone may connect to TNR_STATUS_SOCKET, and gets one message: a struct
 * tnr_report, @process_count of struct tnr_report_process, and while the
 * forwarder is attached, the machine as it follows a tnr_wire_welcome.
 *
 * Only root may connect to TNR_TRACE_SOCKET. Each message is a line of text
 * about an ioctl that has ended, or about lines that a slow reader has missed.
 */
#ifndef TNR_REPORT_H
#define TNR_REPORT_H

#include <stdint.h>

#define TNR_RUN_FOLDER "/run/tnr-vgpu"
#define TNR_STATUS_SOCKET TNR_RUN_FOLDER "/status"
#define TNR_TRACE_SOCKET TNR_RUN_FOLDER "/trace"

#define TNR_REPORT_VERSION 1
#define TNR_MAX_REPORT_SIZE (4U << 20)
#define TNR_MAX_TRACE_LINE 512

enum tnr_counter {
	TNR_COUNTER_BYTES_SENT,
	TNR_COUNTER_BYTES_RECEIVED,
	/* The application waited a round trip for each of these two. */
	TNR_COUNTER_CALLS,
	TNR_COUNTER_FETCH_WAITS,
	TNR_COUNTER_FAULTS,
	TNR_COUNTER_SUBMITS,
	TNR_COUNTER_COUNT,
};

struct tnr_report {
	uint32_t version;
	/* 0 while attached. Otherwise the errno that says why not. */
	uint32_t error;
	uint32_t process_count;
	/* Of a lease. @server is then the host that it watches, once there is one. */
	uint32_t gpus;
	/* Since the forwarder started. */
	uint64_t counters[TNR_COUNTER_COUNT];
	uint64_t processes_served, processes_failed;
	/* Each ends with a zero. No key is an empty path. */
	char server[272];
	char key_file[4096];
};

struct tnr_report_process {
	/* As the process sees it, in the pid namespace with the inode below. */
	uint32_t pid;
	/* It has no worker yet, and may be waiting for the machine's lease. */
	uint32_t waits;
	uint64_t pid_namespace;
	uint64_t counters[TNR_COUNTER_COUNT];
};

#endif
