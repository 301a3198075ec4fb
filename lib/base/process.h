/* SPDX-License-Identifier: MIT */
/* A program's own process. It may be changed only while it has one thread. */
#ifndef TNR_BASE_PROCESS_H
#define TNR_BASE_PROCESS_H

#include <linux/capability.h>
#include <stddef.h>
#include <stdint.h>

/* Gives up all but @mask, and puts those into effect. Returns 0 or a negative errno. */
int tnr_keep_capabilities(uint64_t mask);

/*
 * Blocks @signals, which end with 0, and returns a signalfd for them that does
 * not block, or -1. SIGPIPE is ignored from then on.
 */
int tnr_catch_signals(const int *signals);

/*
 * Zeros for several processes to map, or -1. The size is sealed, since by shrinking
 * the file one could give another SIGBUS.
 */
int tnr_create_shared_file(const char *name, size_t size);

/* The inode of this process's pid namespace, or 0. */
uint64_t tnr_pid_namespace(void);

#endif
