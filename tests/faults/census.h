/* SPDX-License-Identifier: MIT */
/* A look at the other processes, and at the GPU, from one that uses no GPU. */
#ifndef FAULTS_CENSUS_H
#define FAULTS_CENSUS_H

#include "tests/client/client.h"

/* The pid in this environment variable, or 0. */
pid_t census_named_pid(const char *variable);
/* Until its last thread has closed its files. */
bool census_is_alive(pid_t pid);
pid_t census_newest_child(pid_t parent);

struct census {
	long descriptors, threads, children, anonymous_kib;
};

struct census census_of(pid_t pid);
uint64_t census_free_gpu_memory(void);

#endif
