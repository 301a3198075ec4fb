/* SPDX-License-Identifier: MIT */
/*
 * A job's lease may move from host to host, and has no GPU while the job is idle. So
 * its keys' files bear the name of its holder, a process on this machine, which each
 * session asks where to go. The lease keeps its GPUs while the asker stays connected.
 */
#ifndef TNR_HOLDER_H
#define TNR_HOLDER_H

#include "lib/link/dial.h"
#include "uapi/tnr_report.h"

/* Such a file's name starts so. Up to its first '.', it names an abstract socket. */
#define TNR_HOLDER_PREFIX "tnr-lease-"
/* Stands for the key of an attached machine's lease. There is no such file. */
#define TNR_MACHINE_HOLDER TNR_RUN_FOLDER "/" TNR_HOLDER_PREFIX "machine"

/* A holder outlives an upgrade. It hangs up on any other version. */
#define TNR_HOLDER_VERSION 1

enum tnr_holder_patience {
	TNR_WAIT_FOR_EVER,
	/* Unless no host so much as gives it a place in the queue. */
	TNR_WAIT_IN_QUEUE,
	TNR_WAIT_NOT,
};

/* Without a pid, and for nvidia-smi, it is for the key that only watches. */
struct tnr_holder_request {
	uint32_t version, patience;
	uint32_t pid, reserved;
	uint64_t pid_namespace;
	/* Where the asker thinks that the lease is. */
	char server[TNR_ENDPOINT_SIZE];
};

/* With an empty @server, @key_file has the reason. */
struct tnr_holder_answer {
	char server[TNR_ENDPOINT_SIZE], key_file[PATH_MAX];
};

bool tnr_holder_has(const char *key_file);
/* Returns the name of its socket, to be freed. */
char *tnr_holder_socket(const char *key_file);

/*
 * Waits for the lease, and points @pass at it. Returns 0, or a negative errno and
 * @why. *@socket is to be closed; it is -1 if @pass has no holder, and is unchanged.
 */
int tnr_holder_ask(struct tnr_pass *pass, enum tnr_holder_patience patience,
		   int *socket, char why[TNR_REASON_SIZE]);
/* tnr_dial(), after that. */
int tnr_holder_dial(struct tnr_link *link, struct tnr_loop *loop,
		    struct tnr_pass *pass, struct tnr_machine *machine,
		    char why[TNR_REASON_SIZE]);

#endif
