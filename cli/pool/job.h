/* SPDX-License-Identifier: MIT */
/*
 * Whether any process of a job is left. The holder is the parent of none, since "run"
 * becomes the program. They inherit a pipe, whose close tells at once. Those that
 * have closed it are found by the name of the lease's key in their environment.
 */
#ifndef TNR_POOL_JOB_H
#define TNR_POOL_JOB_H

#include "lib/base/util.h"

struct tnr_job {
	/* 0 once that process has ended. */
	pid_t first;
	/* The end to read; -1 once it has closed. */
	int pipe;
	const char *mark;
	/* The process that was last found to be one of them. */
	pid_t witness;
};

bool tnr_job_lives(struct tnr_job *job);
/* A zombie does not. */
bool tnr_process_lives(pid_t pid);

#endif
