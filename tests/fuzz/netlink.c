// SPDX-License-Identifier: MIT
/*
 * Fuzzes the module's messages to the forwarder, through the module port and
 * into the core. Nothing here reaches a kernel module or a socket.
 */
#include "forwarder/module/process.h"
#include "lib/abi/nvidia.h"
#include "tests/fuzz/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <netlink/genl/genl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define MAX_VIEW (128 * TNR_PAGE_SIZE)

/* A datagram as it is; and the attributes of a message of this type. */
#define STEP_DATAGRAM (STEP_WAIT + 1)
#define STEP_MESSAGE(type) (STEP_DATAGRAM + 1 + (type))

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd,
		  off_t offset);

static struct tnr_socket *listening;
static uint64_t last_memory;

int __wrap_open(const char *path, int flags, ...)
{
	va_list arguments;
	mode_t mode;

	va_start(arguments, flags);
	mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return openat(AT_FDCWD,
		      strcmp(path, TNR_NL_CONTROL_PATH) ? path : "/dev/zero",
		      flags, mode);
}

int __wrap_ioctl(int fd tnr_unused, unsigned long request, void *argument)
{
	if (request == TNR_NL_IOC_CREATE)
		((struct tnr_nl_create *)argument)->memory = ++last_memory;
	return 0;
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd,
		  off_t offset)
{
	if (!listening || fd != listening->control)
		return __real_mmap(address, size, protection, flags, fd,
				   offset);
	errno = ENOMEM;
	return size > MAX_VIEW ?
		       MAP_FAILED :
		       __real_mmap(NULL, size, protection,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int __wrap_tnr_socket_open(struct tnr_socket *socket, int control)
{
	socket->control = control;
	socket->netlink = nl_socket_alloc();
	listening = socket;
	return 0;
}

int __wrap_tnr_socket_call(struct tnr_socket *socket tnr_unused,
			   struct nl_msg *command)
{
	nlmsg_free(command);
	return 0;
}

int __wrap_nl_send_auto(struct nl_sock *netlink tnr_unused,
			struct nl_msg *command)
{
	REQUIRE(nlmsg_hdr(command)->nlmsg_len <= TNR_NL_MAX_MESSAGE);
	return 0;
}

/* No companion. */
pid_t __wrap_fork(void)
{
	return -1;
}

bool __wrap_tnr_trace_has_readers(void)
{
	return false;
}

void fuzz_act(const struct step *step)
{
	struct {
		struct nlmsghdr netlink;
		struct genlmsghdr generic;
	} head = { { .nlmsg_len = sizeof(head) + step->size },
		   { .cmd = step->type - STEP_MESSAGE(0) } };
	size_t start = step->type == STEP_DATAGRAM ? 0 : sizeof(head);
	size_t size = tnr_min(start + step->size, sizeof(listening->buffer));

	if (step->type == STEP_WAIT || !listening->receive.pending)
		return;
	memcpy(listening->buffer, &head, start);
	memcpy(listening->buffer + start, step->bytes, size - start);
	tnr_loop_cancel(listening->loop, &listening->receive);
	listening->receive.done(&listening->receive, size);
}

void fuzz_adjust(uint32_t type tnr_unused, uint8_t *frame tnr_unused,
		 size_t size tnr_unused)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct tnr_session_options options = { .server = "", .pid = 1 };

	if (!script_start(data, size, &wire_machine))
		return 0;
	last_memory = 100;
	tnr_process_serve(1, &options, &(struct tnr_slot){ 0 });
	REQUIRE(listening);
	listening = NULL;
	wire_stop();
	return 0;
}

static void put(uint16_t type, const void *bytes, size_t size)
{
	seed_append(&(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	seed_append(bytes, size);
}

static void put32(uint16_t type, uint32_t value)
{
	put(type, &value, sizeof(value));
}

static void put64(uint16_t type, uint64_t value)
{
	put(type, &value, sizeof(value));
}

static void message(enum tnr_nl_type type, uint16_t subject, uint64_t id)
{
	seed_step(STEP_MESSAGE(type), NULL, 0);
	put64(subject, id);
}

/* A file's id is its node and one. */
static void put_file(uint32_t node)
{
	put64(TNR_NL_A_FILE, node + 1);
	put32(TNR_NL_A_NODE, node);
	put(TNR_NL_A_TICKET, &(struct tnr_ticket){ 0 },
	    sizeof(struct tnr_ticket));
}

static void escape(uint32_t node, uint32_t id, const void *argument,
		   size_t size)
{
	message(TNR_NL_MSG_IOCTL, TNR_NL_A_CALL, 1);
	put_file(node);
	put32(TNR_NL_A_REQUEST,
	      _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, id, size));
	put64(TNR_NL_A_ADDRESS, 0x1000);
	put(TNR_NL_A_DATA, argument, size);
}

static void result(void)
{
	message(TNR_NL_MSG_RESULT, TNR_NL_A_CALL, 1);
	put32(TNR_NL_A_ERROR, 0);
}

static void control_in_two_parts(void)
{
	struct nv_rm_control control = { .command = 0x20808001,
					 .params = 0x2000,
					 .params_size = 8 };

	escape(TNR_NODE_CTL, NV_ESC_RM_CONTROL, &control, sizeof(control));
	message(TNR_NL_MSG_RESULT, TNR_NL_A_CALL, 1);
	put32(TNR_NL_A_DATA, 1);
	result();
	put32(TNR_NL_A_DATA, 2);
	SEED(STEP_ANSWER, 0, 1, 0, 3);
}

/* It names a file, and then has the driver map memory or pin it. */
static void alloc_memory(uint32_t class_id, enum tnr_nl_registration kind)
{
	struct nv_rm_alloc_memory alloc = { .class_id = class_id,
					    .memory = 0x4000,
					    .limit = 0x1fff };

	escape(0, NV_ESC_RM_ALLOC_MEMORY, &alloc, sizeof(alloc));
	result();
	put_file(TNR_NODE_CTL);
	if (class_id == NV01_MEMORY_SYSTEM_OS_DESCRIPTOR) {
		result();
		put32(TNR_NL_A_REGISTRATION, kind);
		put64(TNR_NL_A_MEMORY, 2);
		put(TNR_NL_A_HAS_CONTENT, NULL, 0);
	}
	SEED(STEP_ANSWER, 0);
}

static void write_seed(enum tnr_nl_registration kind)
{
	static const uint32_t nodes[] = { TNR_NODE_CTL, TNR_NODE_UVM, 0 };

	seed_begin("580.178.04");
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		message(TNR_NL_MSG_OPEN, TNR_NL_A_CALL, 1);
		put_file(nodes[i]);
		SEED(STEP_ANSWER, 0);
	}
	control_in_two_parts();
	message(TNR_NL_MSG_MAPPED, TNR_NL_A_MEMORY, 1);
	put_file(TNR_NODE_UVM);
	put64(TNR_NL_A_SIZE, 2 * TNR_PAGE_SIZE);
	put64(TNR_NL_A_ADDRESS, 0x8000);
	alloc_memory(NV01_MEMORY_SYSTEM, kind);
	alloc_memory(NV01_MEMORY_SYSTEM_OS_DESCRIPTOR, kind);
	alloc_memory(NV01_MEMORY_SYSTEM_OS_DESCRIPTOR,
		     TNR_NL_REGISTRATION_KNOWN);

	message(TNR_NL_MSG_FAULT, TNR_NL_A_MEMORY, 1);
	put64(TNR_NL_A_PAGE, 1);
	put(TNR_NL_A_WRITE, NULL, 0);
	message(TNR_NL_MSG_UNMAPPED, TNR_NL_A_MEMORY, 1);
	message(TNR_NL_MSG_RELEASE, TNR_NL_A_FILE, TNR_NODE_CTL + 1);
	if (kind == TNR_NL_REGISTRATION_PINNED)
		seed_step(STEP_MESSAGE(TNR_NL_MSG_END), NULL, 0);
	else
		SEED(STEP_DATAGRAM, 20, NLMSG_ERROR, 0, 0, INT32_MIN);
	seed_end();
}

void fuzz_write_seeds(void)
{
	write_seed(TNR_NL_REGISTRATION_REMAPPED);
	write_seed(TNR_NL_REGISTRATION_PINNED);
	write_seed(TNR_NL_REGISTRATION_BORROWED);
	write_seed(TNR_NL_REGISTRATION_BORROWED_INSIDE);
}
