/* SPDX-License-Identifier: MIT */
/* System and video memory, cut from one sparse file that all workers have. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/sim.h"

struct sim_memory sim_memory_create(enum sim_memory_kind kind, uint64_t size)
{
	struct sim_memory memory = {
		.kind = kind,
		.start = sim_host->arena_end,
		.size = ROUND_UP(size, TNR_PAGE_SIZE),
	};

	sim_host->arena_end += memory.size;
	return memory;
}

void sim_memory_discard(const struct sim_memory *memory)
{
	fallocate(sim_host->arena_fd,
		  FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, memory->start,
		  memory->size);
}

int sim_view_open(struct sim_view *view, const struct sim_memory *memory,
		  uint64_t offset, uint64_t size, void *address)
{
	const struct sim_object holder = {
		.file = sim_worker_file,
		.class_id = SIM_CLASS_VIEW,
		.memory = *memory,
	};
	void *bytes;

	if (!size || offset % TNR_PAGE_SIZE ||
	    !tnr_fits(offset, size, memory->size))
		return -EINVAL;

	if (memory->kind == SIM_MEMORY_PINNED) {
		if (memory->pid != getpid())
			return -EOPNOTSUPP;
		bytes = sim_pointer(memory->start + offset, size);
		*view = (struct sim_view){ bytes, size, NULL };
		return 0;
	}

	bytes = mmap(address, size, PROT_READ | PROT_WRITE,
		     MAP_SHARED | (address ? MAP_FIXED_NOREPLACE : 0),
		     sim_host->arena_fd, memory->start + offset);
	if (bytes == MAP_FAILED)
		return -errno;
	*view = (struct sim_view){ bytes, size, sim_object_add(&holder) };
	return 0;
}

void sim_view_close(struct sim_view *view)
{
	if (view->holder) {
		munmap(view->bytes, view->size);
		sim_object_free(view->holder);
	}
	*view = (struct sim_view){ 0 };
}
