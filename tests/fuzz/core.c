// SPDX-License-Identifier: MIT
/*
 * Fuzzes the forwarder's core from both sides: gpud's frames, and what an
 * application does. The port here checks all that the core asks of it.
 */
#include "tests/fuzz/core.h"
#include "forwarder/core/memory/memory.h"
#include "lib/abi/plan.h"
#include "lib/pages/page.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_MEMORIES 32
#define MAX_MEMORY_PAGES 128
#define MAX_FILE 16

struct memory {
	struct tnr_memory memory;
	bool pinned, borrowed, unmapped;
	uint8_t access[MAX_MEMORY_PAGES];
};

struct call {
	struct tnr_call call;
	struct step step;
	/* What the application offered, and so all that a reply may write. */
	struct tnr_caller_op reads[TNR_MAX_PIECES];
	unsigned int read_count;
};

static struct application {
	struct tnr_session *session;
	struct memory *memories[MAX_MEMORIES];
	unsigned int memory_count, call_count;
	struct call *on_caller_op;
} application;

static struct memory *memory_at(uint32_t number)
{
	return number < MAX_MEMORIES ? application.memories[number] : NULL;
}

static struct tnr_memory *memory_create(struct tnr_port *port tnr_unused,
					uint64_t pages)
{
	struct memory *memory;

	REQUIRE(pages);
	if (pages > MAX_MEMORY_PAGES ||
	    application.memory_count == MAX_MEMORIES)
		return NULL;
	memory = tnr_zalloc(sizeof(*memory));
	memory->memory.pages = pages;
	memory->memory.view =
		aligned_alloc(TNR_LINE_SIZE, pages * TNR_PAGE_SIZE);
	memset(memory->memory.view, 0, pages * TNR_PAGE_SIZE);
	application.memories[application.memory_count++] = memory;
	return &memory->memory;
}

static void memory_destroy(struct tnr_port *port tnr_unused,
			   struct tnr_memory *memory)
{
	for (size_t i = 0; i < MAX_MEMORIES; i++)
		if (application.memories[i] == (void *)memory)
			application.memories[i] = NULL;
	free(memory->view);
	free(memory);
}

static int arm(struct tnr_port *port tnr_unused, uint64_t file tnr_unused,
	       struct tnr_memory *memory, uint64_t first, uint64_t count,
	       bool writable tnr_unused)
{
	REQUIRE(tnr_fits(first, count, memory->pages));
	return 0;
}

static bool is_in_place(const struct memory *memory, uint64_t page)
{
	return memory->pinned || (!page && memory->memory.edges[0]) ||
	       (page == memory->memory.pages - 1 && memory->memory.edges[1]);
}

static bool protect(struct tnr_port *port tnr_unused, struct tnr_memory *memory,
		    uint64_t first, uint64_t count, enum tnr_access access)
{
	REQUIRE(tnr_fits(first, count, memory->pages));
	REQUIRE(!is_in_place((struct memory *)memory, first) &&
		!is_in_place((struct memory *)memory, first + count - 1));
	REQUIRE(!memory->shares_edges || access != TNR_ACCESS_LOST ||
		(first && first + count < memory->pages));
	memset(((struct memory *)memory)->access + first, access, count);
	/* Under I/O, one page in four. */
	return first % 4 == 3;
}

static void on_loss(struct tnr_port *port tnr_unused, struct tnr_memory *memory,
		    uint64_t offset, const void *loss_write tnr_unused)
{
	REQUIRE(tnr_fits(offset, TNR_LOSS_WRITE_SIZE,
			 memory->pages * TNR_PAGE_SIZE));
}

static void transfer(struct tnr_port *port tnr_unused,
		     const struct tnr_transfer *each, size_t count)
{
	for (; count--; each++) {
		uint8_t *page = each->memory->view + each->page * TNR_PAGE_SIZE;

		REQUIRE(each->page < each->memory->pages &&
			is_in_place((struct memory *)each->memory, each->page));
		for (size_t at = 0; at < TNR_PAGE_SIZE; at++)
			if (!each->masks)
				each->copy[at] = page[at];
			else if (each->masks[at / 64] >> at % 64 & 1)
				page[at] = each->copy[at];
	}
}

static void give_back(struct tnr_port *port tnr_unused,
		      struct tnr_memory *memory)
{
	REQUIRE(((struct memory *)memory)->borrowed);
}

static void caller_op(struct tnr_port *port tnr_unused, struct tnr_call *call)
{
	REQUIRE(!application.on_caller_op);
	application.on_caller_op = (struct call *)call;
}

static bool was_offered(const struct call *call, const struct tnr_write *write)
{
	for (unsigned int i = 0; i < call->read_count; i++)
		if (tnr_fits(write->address - call->reads[i].address,
			     write->size, call->reads[i].size))
			return true;
	return false;
}

static void finish(struct tnr_port *port tnr_unused, struct tnr_call *call,
		   int result, const struct tnr_write *writes,
		   unsigned int count)
{
	REQUIRE(result <= 0 && result > -512);
	for (unsigned int i = 0; i < count; i++)
		REQUIRE(was_offered((struct call *)call, &writes[i]));
	if (application.on_caller_op == (struct call *)call)
		application.on_caller_op = NULL;
	application.call_count--;
	free(call);
}

static void raise_event(struct tnr_port *port tnr_unused, uint64_t file)
{
	REQUIRE(file && file <= MAX_FILE);
}

static void fail(struct tnr_port *port tnr_unused)
{
}

static struct tnr_file_name file_name(uint32_t number)
{
	struct tnr_file_name name = { .id = (number - 1) % MAX_FILE + 1 };

	if (name.id == FILE_CTL)
		name.node = TNR_NODE_CTL;
	if (name.id == FILE_UVM)
		name.node = TNR_NODE_UVM;
	return name;
}

/* Zeros follow the step's bytes, so that a large argument takes few. */
static int read_memory(struct call *call, const struct tnr_caller_op *caller_op)
{
	uint64_t at = caller_op->address - ARGUMENT_ADDRESS + 8;

	if (at > UINT16_MAX)
		return -EFAULT;
	memset(caller_op->data, 0, caller_op->size);
	if (at < call->step.size)
		memcpy(caller_op->data, call->step.bytes + at,
		       tnr_min(caller_op->size, call->step.size - at));
	REQUIRE(call->read_count < TNR_MAX_PIECES);
	call->reads[call->read_count++] = *caller_op;
	return 0;
}

/* The address picks the kind of registration, and for a known one the memory. */
static int register_memory(struct tnr_caller_op *caller_op)
{
	uint64_t page = caller_op->address / TNR_PAGE_SIZE;
	struct memory *known = memory_at(page / 4), *made;
	struct tnr_registration *registration = &caller_op->registration;

	if (page % 4 == 3) {
		if (!known ||
		    caller_op->size > known->memory.pages * TNR_PAGE_SIZE)
			return -EBUSY;
		registration->kind = TNR_REGISTRATION_KNOWN;
		registration->memory = &known->memory;
		return 0;
	}
	registration->memory =
		memory_create(NULL, caller_op->size / TNR_PAGE_SIZE);
	if (!registration->memory)
		return -ENOMEM;
	registration->kind = page % 4 == 2 ? TNR_REGISTRATION_PINNED :
					     TNR_REGISTRATION_REMAPPED;
	registration->has_content = page % 4;
	made = (struct memory *)registration->memory;
	made->pinned = page % 4 == 2;
	made->borrowed = page % 8 == 5;
	made->memory.shares_edges = made->borrowed && (page & 24) == 24;
	if (made->borrowed)
		registration->kind = TNR_REGISTRATION_BORROWED;
	if (made->borrowed && made->memory.pages >= 3 && !(page & 8))
		made->memory.edges[0] = made->memory.view;
	if (made->borrowed && made->memory.pages >= 3 && !(page & 16))
		made->memory.edges[1] =
			made->memory.view + caller_op->size - TNR_PAGE_SIZE;
	return 0;
}

static bool run_caller_ops(struct tnr_port *port tnr_unused)
{
	struct call *call;

	while ((call = application.on_caller_op)) {
		struct tnr_caller_op *caller_op = &call->call.caller_op;
		int error = 0;

		application.on_caller_op = NULL;
		if (caller_op->kind == TNR_CALLER_OP_READ)
			error = read_memory(call, caller_op);
		else if (caller_op->kind == TNR_CALLER_OP_REGISTRATION)
			error = register_memory(caller_op);
		else if (caller_op->fd && caller_op->fd <= MAX_FILE)
			caller_op->file = file_name(caller_op->fd);
		else
			error = -EBADF;
		tnr_session_resume(application.session, &call->call, error);
	}
	return false;
}

static struct tnr_call *new_call(const struct step *step)
{
	struct call *call = tnr_zalloc(sizeof(*call));

	call->step = *step;
	call->call.file = file_name(step_argument(step, 0));
	call->call.request = step_argument(step, 1);
	call->call.argument = ARGUMENT_ADDRESS;
	application.call_count++;
	return &call->call;
}

static void map_uvm(uint32_t pages, uint64_t address)
{
	struct tnr_memory *memory = memory_create(NULL, pages ?: 1);
	struct tnr_file_name file = file_name(FILE_UVM);

	if (memory)
		tnr_session_mapped(application.session, &file, memory, address);
}

static void store(struct memory *memory, const struct step *step)
{
	uint64_t at = step_argument(step, 1);

	for (size_t i = 8; i < step->size; i++, at++)
		if (at / TNR_PAGE_SIZE < memory->memory.pages &&
		    (is_in_place(memory, at / TNR_PAGE_SIZE) ||
		     memory->access[at / TNR_PAGE_SIZE] == TNR_ACCESS_WRITE))
			memory->memory.view[at] = step->bytes[i];
}

static void use_memory(struct memory *memory, const struct step *step)
{
	if (step->type == STEP_STORE)
		store(memory, step);
	if (memory->pinned)
		return;
	if (step->type == STEP_FAULT) {
		tnr_session_fault(application.session, &memory->memory,
				  step_argument(step, 1),
				  step_argument(step, 2));
	} else if (step->type == STEP_UNMAP && !memory->borrowed) {
		memory->unmapped = true;
		tnr_session_unmapped(application.session, &memory->memory);
	}
}

void fuzz_act(const struct step *step)
{
	struct tnr_session *session = application.session;
	uint32_t first = step_argument(step, 0);
	struct memory *memory = memory_at(first);

	run_caller_ops(NULL);
	if (step->type == STEP_OPEN)
		tnr_session_open(session, new_call(step));
	else if (step->type == STEP_IOCTL)
		tnr_session_ioctl(session, new_call(step));
	else if (step->type == STEP_CLOSE)
		tnr_session_release(session, file_name(first).id);
	else if (step->type == STEP_MAP_UVM)
		map_uvm(first, step_argument(step, 1));
	else if (memory && memory == memory_at(first) && !memory->unmapped)
		use_memory(memory, step);
}

void fuzz_adjust(uint32_t type, uint8_t *frame, size_t size)
{
	const struct memory *memory;

	/* A second reply must not find the last one's caller op undone. */
	run_caller_ops(NULL);
	if (size < sizeof(struct tnr_wire_pages) || type == TNR_FRAME_REPLY ||
	    type == TNR_FRAME_OUTCOME)
		return;
	memory = memory_at(tnr_get32(frame, 0));
	if (memory)
		tnr_put32(frame, 0, tnr_region_id(memory->memory.owner));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct tnr_port_ops ops = {
		.caller_op = caller_op,
		.finish = finish,
		.memory_create = memory_create,
		.memory_destroy = memory_destroy,
		.arm = arm,
		.protect = protect,
		.transfer = transfer,
		.give_back = give_back,
		.on_loss = on_loss,
		.raise_event = raise_event,
		.fail = fail,
		.poll = run_caller_ops,
	};
	const struct tnr_session_options options = { .server = "", .pid = 1 };
	struct tnr_port port = { &ops };
	struct tnr_loop *loop;

	if (!script_start(data, size, &wire_machine))
		return 0;
	application = (struct application){ 0 };
	loop = tnr_loop_create();
	if (!tnr_session_create(&application.session, loop, &port, &options)) {
		tnr_session_run(application.session);
		tnr_session_destroy(application.session);
	}
	tnr_loop_destroy(loop);
	wire_stop();

	REQUIRE(!application.call_count);
	for (size_t i = 0; i < MAX_MEMORIES; i++)
		REQUIRE(!application.memories[i]);
	return 0;
}
