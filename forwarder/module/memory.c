// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "forwarder/module/memory.h"
#include "lib/base/log.h"

_Static_assert(TNR_LOSS_WRITE_SIZE == TNR_NL_LOSS_WRITE_SIZE,
	       "loss writes are passed on whole");

struct tnr_module_memory {
	struct tnr_memory memory;
	uint64_t id;
	bool read_only, given_back;
};

static struct tnr_module_memory *module_memory_of(struct tnr_memory *memory)
{
	return container_of(memory, struct tnr_module_memory, memory);
}

/* Returns the ioctl's result, or a negative errno. */
static int control(struct tnr_port *port, unsigned long request, void *argument)
{
	int result =
		ioctl(tnr_process_of(port)->socket.control, request, argument);

	return result < 0 ? -errno : result;
}

struct tnr_memory *
tnr_module_memory_add(struct tnr_process *process, uint64_t id, uint64_t pages,
		      const struct tnr_registration *registration)
{
	const bool borrowed = registration &&
			      registration->kind == TNR_REGISTRATION_BORROWED;
	struct tnr_module_memory *own;
	void *view;

	if (tnr_map_get(&process->memories, id))
		return NULL;
	view = mmap(NULL, pages * TNR_PAGE_SIZE, PROT_READ | PROT_WRITE,
		    MAP_SHARED, process->socket.control, id * TNR_PAGE_SIZE);
	if (view == MAP_FAILED) {
		tnr_log("cannot map memory of process %u: %s",
			process->options.pid, strerror(errno));
		control(&process->port,
			borrowed ? TNR_NL_IOC_GIVE_BACK : TNR_NL_IOC_DESTROY,
			&id);
		return NULL;
	}

	own = tnr_zalloc(sizeof(*own));
	own->memory.view = view;
	own->memory.pages = pages;
	own->id = id;
	own->read_only = registration && registration->read_only;
	tnr_map_put(&process->memories, id, &own->memory);
	return &own->memory;
}

struct tnr_memory *tnr_module_memory_create(struct tnr_port *port,
					    uint64_t pages)
{
	struct tnr_nl_create create = { .pages = pages };

	if (control(port, TNR_NL_IOC_CREATE, &create))
		return NULL;
	return tnr_module_memory_add(tnr_process_of(port), create.memory, pages,
				     NULL);
}

void tnr_module_memory_destroy(struct tnr_port *port, struct tnr_memory *memory)
{
	struct tnr_module_memory *own = module_memory_of(memory);

	munmap(memory->view, memory->pages * TNR_PAGE_SIZE);
	control(port,
		own->given_back ? TNR_NL_IOC_GIVE_BACK : TNR_NL_IOC_DESTROY,
		&own->id);
	tnr_map_remove(&tnr_process_of(port)->memories, own->id);
	free(own);
}

int tnr_module_arm(struct tnr_port *port, uint64_t file,
		   struct tnr_memory *memory, uint64_t first, uint64_t count,
		   bool writable)
{
	struct tnr_nl_arm arm = {
		.memory = module_memory_of(memory)->id,
		.file = file,
		.first = first,
		.count = count,
		.flags = writable ? TNR_NL_ARM_WRITABLE : 0,
	};

	return control(port, TNR_NL_IOC_ARM, &arm);
}

bool tnr_module_protect(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t first, uint64_t count, enum tnr_access access)
{
	static const enum tnr_nl_access levels[] = {
		[TNR_ACCESS_NONE] = TNR_NL_ACCESS_NONE,
		[TNR_ACCESS_READ] = TNR_NL_ACCESS_READ,
		[TNR_ACCESS_WRITE] = TNR_NL_ACCESS_WRITE,
		[TNR_ACCESS_LOST] = TNR_NL_ACCESS_LOST,
	};
	struct tnr_nl_protect protect = {
		.memory = module_memory_of(memory)->id,
		.first = first,
		.count = count,
		.access = levels[access],
	};
	int result = control(port, TNR_NL_IOC_PROTECT, &protect);

	if (result < 0)
		tnr_process_give_up(tnr_process_of(port), "protecting memory",
				    result);
	return result > 0;
}

void tnr_module_transfer(struct tnr_port *port,
			 const struct tnr_transfer *transfers, size_t count)
{
	struct tnr_nl_transfer *list = tnr_zalloc(count * sizeof(*list));
	struct tnr_nl_transfers all = { (uintptr_t)list, count };
	int error;

	for (size_t i = 0; i < count; i++) {
		const struct tnr_transfer *one = &transfers[i];
		const struct tnr_module_memory *own =
			module_memory_of(one->memory);

		list[i] = (struct tnr_nl_transfer){ own->id, one->page,
						    (uintptr_t)one->copy,
						    (uintptr_t)one->masks };
		/* Where nobody may write to the page, this gets us a copy. */
		if (one->masks && own->read_only)
			__atomic_fetch_or(one->memory->view +
						  one->page * TNR_PAGE_SIZE,
					  0, __ATOMIC_SEQ_CST);
	}
	error = control(port, TNR_NL_IOC_TRANSFER, &all);
	if (error)
		tnr_process_give_up(tnr_process_of(port),
				    "reaching pinned memory", error);
	free(list);
}

/* The module takes it only without its view, which memory_destroy() unmaps. */
void tnr_module_give_back(struct tnr_port *port tnr_unused,
			  struct tnr_memory *memory)
{
	module_memory_of(memory)->given_back = true;
}

void tnr_module_on_loss(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t offset, const void *loss_write)
{
	struct tnr_nl_on_loss on_loss = {
		.memory = module_memory_of(memory)->id,
		.offset = offset,
		.flags = loss_write ? TNR_NL_ON_LOSS_STORE : 0,
	};
	int error;

	if (loss_write)
		memcpy(on_loss.bytes, loss_write, sizeof(on_loss.bytes));
	error = control(port, TNR_NL_IOC_ON_LOSS, &on_loss);
	if (error)
		tnr_process_give_up(tnr_process_of(port),
				    "setting a loss write", error);
}
