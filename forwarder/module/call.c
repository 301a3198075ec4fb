// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>

#include "forwarder/module/call.h"
#include "forwarder/module/memory.h"

/* The module takes no error from here up. They are the kernel's own. */
#define FIRST_KERNEL_ERROR 512

_Static_assert(sizeof(struct tnr_ticket) == TNR_NL_TICKET_SIZE &&
		       TNR_NODE_CTL == TNR_NL_NODE_CTL &&
		       TNR_NODE_UVM == TNR_NL_NODE_UVM,
	       "the port and the module name files alike");

struct tnr_module_call {
	struct tnr_call call;
	uint64_t id;
	bool is_open, in_caller_op;
	/* How much of a READ has arrived. */
	uint64_t received;
};

static struct tnr_module_call *module_call_of(struct tnr_call *call)
{
	return container_of(call, struct tnr_module_call, call);
}

struct tnr_file_name tnr_module_file_name(struct nlattr **attributes)
{
	struct tnr_file_name name = {
		.id = tnr_attribute_u64(attributes[TNR_NL_A_FILE]),
		.node = tnr_attribute_u32(attributes[TNR_NL_A_NODE]),
	};

	nla_memcpy(&name.ticket, attributes[TNR_NL_A_TICKET],
		   sizeof(name.ticket));
	return name;
}

void tnr_module_call_start(struct tnr_process *process, enum tnr_nl_type type,
			   struct nlattr **attributes)
{
	const uint64_t id = tnr_attribute_u64(attributes[TNR_NL_A_CALL]);
	struct nlattr *head = attributes[TNR_NL_A_DATA];
	struct tnr_module_call *own;
	struct tnr_call *call;

	if (tnr_map_get(&process->calls, id)) {
		tnr_process_give_up(process, "starting a call", -EEXIST);
		return;
	}
	own = tnr_zalloc(sizeof(*own));
	call = &own->call;
	own->id = id;
	own->is_open = type == TNR_NL_MSG_OPEN;
	tnr_map_put(&process->calls, own->id, own);

	call->file = tnr_module_file_name(attributes);
	call->request = tnr_attribute_u32(attributes[TNR_NL_A_REQUEST]);
	call->thread = tnr_attribute_u32(attributes[TNR_NL_A_THREAD]);
	call->argument = tnr_attribute_u64(attributes[TNR_NL_A_ADDRESS]);
	if (head) {
		call->head = nla_data(head);
		call->head_size = nla_len(head);
	}
	if (own->is_open)
		tnr_session_open(process->session, call);
	else
		tnr_session_ioctl(process->session, call);
}

static struct nl_msg *command_for(struct tnr_process *process,
				  const struct tnr_module_call *own,
				  enum tnr_nl_type type, size_t data_size)
{
	struct nl_msg *command =
		tnr_socket_command(&process->socket, type, data_size);

	nla_put_u64(command, TNR_NL_A_CALL, own->id);
	return command;
}

void tnr_module_caller_op(struct tnr_port *port, struct tnr_call *call)
{
	static const enum tnr_nl_type types[] = {
		[TNR_CALLER_OP_READ] = TNR_NL_CMD_READ,
		[TNR_CALLER_OP_NAME_FD] = TNR_NL_CMD_NAME_FD,
		[TNR_CALLER_OP_REGISTRATION] = TNR_NL_CMD_REGISTER,
	};
	struct tnr_process *process = tnr_process_of(port);
	struct tnr_module_call *own = module_call_of(call);
	const struct tnr_caller_op *op = &call->caller_op;
	struct nl_msg *command = command_for(process, own, types[op->kind], 0);

	own->in_caller_op = true;
	own->received = 0;
	if (op->kind == TNR_CALLER_OP_NAME_FD) {
		nla_put_u32(command, TNR_NL_A_FD, op->fd);
	} else {
		nla_put_u64(command, TNR_NL_A_ADDRESS, op->address);
		nla_put_u64(command, TNR_NL_A_SIZE, op->size);
	}
	if (op->kind == TNR_CALLER_OP_REGISTRATION &&
	    op->registration.read_only)
		nla_put_flag(command, TNR_NL_A_READ_ONLY);
	if (op->kind == TNR_CALLER_OP_REGISTRATION &&
	    op->registration.shareable)
		nla_put_string(command, TNR_NL_A_PATH,
			       op->registration.shareable);
	tnr_process_send(process, command);
}

static int take_registration(struct tnr_process *process,
			     struct tnr_caller_op *op,
			     struct nlattr **attributes)
{
	const uint64_t id = tnr_attribute_u64(attributes[TNR_NL_A_MEMORY]);
	const uint32_t kind =
		tnr_attribute_u32(attributes[TNR_NL_A_REGISTRATION]);
	const bool inside = kind == TNR_NL_REGISTRATION_BORROWED_INSIDE;
	struct tnr_registration *registration = &op->registration;
	struct tnr_memory *memory;

	registration->first_page = tnr_attribute_u64(attributes[TNR_NL_A_PAGE]);
	registration->has_content = attributes[TNR_NL_A_HAS_CONTENT];
	if (kind == TNR_NL_REGISTRATION_KNOWN) {
		registration->kind = TNR_REGISTRATION_KNOWN;
		registration->memory = tnr_map_get(&process->memories, id);
		return registration->memory ? 0 : -EFAULT;
	}

	if (inside && op->size < 3 * TNR_PAGE_SIZE)
		return -EFAULT;
	if (kind == TNR_NL_REGISTRATION_REMAPPED)
		registration->kind = TNR_REGISTRATION_REMAPPED;
	else if (kind == TNR_NL_REGISTRATION_BORROWED || inside)
		registration->kind = TNR_REGISTRATION_BORROWED;
	else
		registration->kind = TNR_REGISTRATION_PINNED;
	memory = registration->memory = tnr_module_memory_add(
		process, id, op->size / TNR_PAGE_SIZE, registration);
	if (memory && kind == TNR_NL_REGISTRATION_BORROWED)
		memory->shares_edges = true;
	if (memory && inside) {
		memory->edges[0] = memory->view;
		memory->edges[1] = memory->view + op->size - TNR_PAGE_SIZE;
	}
	return memory ? 0 : -ENOMEM;
}

void tnr_module_call_resume(struct tnr_process *process,
			    struct nlattr **attributes)
{
	struct tnr_module_call *own = tnr_map_get(
		&process->calls, tnr_attribute_u64(attributes[TNR_NL_A_CALL]));
	struct tnr_caller_op *op;
	int error;

	/* Only a session that is going down finishes a call during its op. */
	if (!own || !own->in_caller_op)
		return;

	op = &own->call.caller_op;
	if (attributes[TNR_NL_A_DATA] && op->kind == TNR_CALLER_OP_READ)
		own->received += nla_memcpy((uint8_t *)op->data + own->received,
					    attributes[TNR_NL_A_DATA],
					    op->size - own->received);
	if (!attributes[TNR_NL_A_ERROR])
		return;

	own->in_caller_op = false;
	error = -(int)tnr_min(nla_get_u32(attributes[TNR_NL_A_ERROR]),
			      FIRST_KERNEL_ERROR);
	if (!error && op->kind == TNR_CALLER_OP_NAME_FD)
		op->file = tnr_module_file_name(attributes);
	if (!error && op->kind == TNR_CALLER_OP_REGISTRATION)
		error = take_registration(process, op, attributes);
	tnr_session_resume(process->session, &own->call, error);
}

static void send_write(struct tnr_process *process,
		       const struct tnr_module_call *own,
		       const struct tnr_write *write)
{
	struct nl_msg *command;
	size_t size;

	for (size_t done = 0; done < write->size; done += size) {
		size = tnr_min(write->size - done, TNR_NL_MAX_DATA);
		command = command_for(process, own, TNR_NL_CMD_WRITE, size);
		nla_put_u64(command, TNR_NL_A_ADDRESS, write->address + done);
		nla_put(command, TNR_NL_A_DATA, size,
			(const uint8_t *)write->data + done);
		tnr_process_send(process, command);
	}
}

void tnr_module_finish(struct tnr_port *port, struct tnr_call *call, int result,
		       const struct tnr_write *writes, unsigned int count)
{
	struct tnr_process *process = tnr_process_of(port);
	struct tnr_module_call *own = module_call_of(call);
	struct nl_msg *command;

	for (unsigned int i = 0; i < count; i++)
		send_write(process, own, &writes[i]);

	if (result > 0 || result <= -FIRST_KERNEL_ERROR)
		result = -EIO;
	command = command_for(process, own, TNR_NL_CMD_FINISH, 0);
	nla_put_u32(command, TNR_NL_A_ERROR, -result);
	if (own->is_open)
		nla_put(command, TNR_NL_A_TICKET, sizeof(call->file.ticket),
			&call->file.ticket);
	tnr_process_send(process, command);

	tnr_map_remove(&process->calls, own->id);
	free(own);
}
