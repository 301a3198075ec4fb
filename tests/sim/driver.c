/* SPDX-License-Identifier: MIT */
/* What a worker calls of gpud/driver/driver.h, and the worker's mappings. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpud/driver/driver.h"
#include "lib/base/log.h"
#include "tests/sim/sim.h"

struct mapping {
	struct mapping *next;
	struct sim_view view;
	/* The range that ends with this mapping, if any. */
	struct sim_range *managed;
};

static struct mapping *mappings;

const int tnr_driver_system_calls[] = {
	SYS_bind,    SYS_connect, SYS_fallocate,
	SYS_geteuid, SYS_getuid,  SYS_getsockname,
	SYS_mincore, SYS_msync,	  SYS_pwrite64,
	SYS_socket,  -1,
};

bool tnr_driver_node_path(uint32_t node tnr_unused,
			  char path[TNR_NODE_PATH_SIZE] tnr_unused)
{
	return false;
}

int tnr_driver_start(void)
{
	int error = sim_host_attach();

	if (!error) {
		sim_lock_both();
		error = sim_files_start()	  ?:
				sim_space_start() ?:
						    sim_gpu_start();
		sim_unlock_both();
	}
	if (error)
		tnr_log("cannot start the simulator: %s", strerror(-error));
	return error;
}

static bool node_exists(uint32_t node)
{
	for (unsigned int gpu = 0; gpu < sim_host->gpu_count; gpu++)
		if (sim_host->minors[gpu] == node)
			return true;
	return node == TNR_NODE_CTL || node == TNR_NODE_UVM ||
	       (node >= TNR_FIRST_MIG_NODE && sim_host->mig_instances);
}

int tnr_driver_open(uint32_t node)
{
	int fd;

	if (!node_exists(node))
		return -ENODEV;
	sim_lock_host();
	fd = sim_file_open(node);
	sim_unlock_host();
	__atomic_add_fetch(&sim_usage.files, fd >= 0, __ATOMIC_RELAXED);
	return fd;
}

static struct sim_file *file_or_die(int fd)
{
	struct sim_file *file = sim_file_of(fd);

	if (!file)
		sim_die("a call on descriptor %d", fd);
	return file;
}

void tnr_driver_close(int fd)
{
	struct sim_file *file;

	sim_lock_both();
	file = file_or_die(fd);
	close(fd);
	__atomic_sub_fetch(&sim_usage.files, 1, __ATOMIC_RELAXED);
	sim_file_reap(file);
	sim_channels_prune();
	sim_space_prune();
	sim_unlock_both();
}

int tnr_driver_ioctl(int fd, uint32_t request, void *argument)
{
	struct sim_file *file;
	int error;

	__atomic_add_fetch(&sim_usage.ioctls, 1, __ATOMIC_RELAXED);
	sim_lock_both();
	file = file_or_die(fd);
	if (file->node == TNR_NODE_UVM)
		error = sim_uvm(file, request, argument);
	else
		error = sim_escape(file, request, argument);
	sim_unlock_both();
	return error;
}

static int map_armed(struct mapping *mapping, const struct sim_file *file,
		     size_t size, bool writable)
{
	const struct sim_object *armed =
		sim_object_of_file(file->serial, SIM_CLASS_ARMED);
	int error;

	if (!armed)
		return -EINVAL;
	if (file->node != TNR_NODE_CTL && size != armed->size)
		return -ENXIO;
	if (!tnr_fits(armed->key, size, armed->memory.size))
		return -ERANGE;

	error = sim_view_open(&mapping->view, &armed->memory, armed->key, size,
			      NULL);
	if (!error && (!writable || armed->memory.read_only))
		mprotect(mapping->view.bytes, size, PROT_READ);
	return error;
}

static int map_uvm(struct mapping *mapping, const struct sim_file *file,
		   void *address, size_t size)
{
	uint64_t base = (uintptr_t)address;
	struct sim_range *range = sim_range_find(base, size);
	struct sim_memory memory;
	int error;

	if (!file->uvm_pid)
		return -EBADFD;
	if (file->uvm_pid != getpid())
		return -EOPNOTSUPP;
	if (range) {
		if (range->kind != SIM_RANGE_POOL || range->base != base ||
		    range->size != size)
			return -EEXIST;
		return sim_view_open(&mapping->view,
				     &range->view.holder->memory, 0, size,
				     address);
	}

	memory = sim_memory_create(SIM_MEMORY_SYSTEM, size);
	error = sim_view_open(&mapping->view, &memory, 0, size, address);
	if (error)
		return error;
	range = sim_range_add(SIM_RANGE_MANAGED, file->serial, base, size);
	if (sim_view_open(&range->view, &memory, 0, size, NULL))
		sim_die("no room for the GPU's view of managed memory");
	mapping->managed = range;
	return 0;
}

int tnr_driver_map(int fd, void **address, size_t size, bool writable)
{
	struct mapping *mapping = tnr_zalloc(sizeof(*mapping));
	struct sim_file *file;
	int error;

	size = ROUND_UP(size, TNR_PAGE_SIZE);
	sim_lock_both();
	file = file_or_die(fd);
	if (file->node != TNR_NODE_UVM)
		error = *address ? -EINVAL :
				   map_armed(mapping, file, size, writable);
	else if (*address && writable)
		error = map_uvm(mapping, file, *address, size);
	else
		error = -EINVAL;

	if (error) {
		free(mapping);
	} else {
		*address = mapping->view.bytes;
		mapping->next = mappings;
		mappings = mapping;
	}
	sim_unlock_both();
	return error;
}

void tnr_driver_unmap(void *address, size_t size)
{
	struct mapping **link = &mappings, *mapping;

	sim_lock_both();
	while (*link && (*link)->view.bytes != address)
		link = &(*link)->next;
	mapping = *link;
	if (!mapping || mapping->view.size != ROUND_UP(size, TNR_PAGE_SIZE))
		sim_die("%zu bytes at %p are not a mapping", size, address);

	*link = mapping->next;
	if (mapping->managed)
		sim_range_free(mapping->managed);
	sim_view_close(&mapping->view);
	sim_unlock_both();
	free(mapping);
}

void tnr_driver_ring(void *usermode, uint32_t submit_token)
{
	__atomic_add_fetch(&sim_usage.doorbells, 1, __ATOMIC_RELAXED);
	sim_channel_ring(sim_gpu_of_registers(usermode), submit_token);
}

uint64_t tnr_driver_clock(const void *usermode)
{
	sim_gpu_of_registers(usermode);
	return sim_clock();
}

int tnr_driver_poll(int fd)
{
	bool raised;

	sim_lock_host();
	raised = sim_file_take_event(file_or_die(fd), fd);
	sim_unlock_host();
	return raised ? POLLIN : 0;
}
