/* SPDX-License-Identifier: MIT */
/*
 * All that gpud asks of NVIDIA's driver. nvidia.c passes it to the real one,
 * and tests/sim/ stands in for it. Errors are negative errno values.
 *
 * A file is a real descriptor. gpud waits for POLLIN on it, and may pass it to
 * another worker over SCM_RIGHTS. Workers call these from several threads.
 */
#ifndef TNR_DRIVER_H
#define TNR_DRIVER_H

#include "lib/abi/machine.h"

/*
 * In the listener, at start. Fills the zeroed @machine, or logs why it cannot.
 * Workers inherit the environment, and descriptors that lack FD_CLOEXEC.
 */
int tnr_driver_probe(struct tnr_machine *machine);

/* In each worker, after exec and before it sheds its privileges. */
int tnr_driver_start(void);

/* For the sandbox: false if no file stands for @node. */
#define TNR_NODE_PATH_SIZE 32
bool tnr_driver_node_path(uint32_t node, char path[TNR_NODE_PATH_SIZE]);
/* For the sandbox: the system calls that only this driver needs, and then -1. */
extern const int tnr_driver_system_calls[];

/* From here on, by its minor: the right to a MIG instance. It takes no ioctl. */
#define TNR_FIRST_MIG_NODE 0x10000

int tnr_driver_open(uint32_t node);
void tnr_driver_close(int fd);
int tnr_driver_ioctl(int fd, uint32_t request, void *argument);

/*
 * Maps a file that RM_MAP_MEMORY has armed, anywhere, if *@address is NULL.
 * Otherwise maps the UVM file at *@address, or fails with -EEXIST.
 */
int tnr_driver_map(int fd, void **address, size_t size, bool writable);
void tnr_driver_unmap(void *address, size_t size);

/*
 * Stores @submit_token to the doorbell in a mapped usermode region. A function, since
 * memory cannot show a simulator that the same value was stored again.
 */
void tnr_driver_ring(void *usermode, uint32_t submit_token);

/* The GPU's clock in nanoseconds, from such a region that is not in BAR1. */
uint64_t tnr_driver_clock(const void *usermode);

/*
 * Does what the driver's poll does, without waiting: returns POLLIN, POLLHUP
 * or 0, and consumes an event that carries no data.
 */
int tnr_driver_poll(int fd);

/*
 * Says for each page of managed memory whether the CPU can read it without
 * pulling it off the GPU.
 */
void tnr_driver_resident(const void *address, size_t pages, bool *resident);

#endif
