// SPDX-License-Identifier: MIT
/*
 * A session that gets no calls tells when the server is lost. It has a thread of
 * its own because connecting can take seconds, which neither a new process nor
 * a SIGTERM should have to wait for.
 *
 * The nodes are withdrawn only when connecting again has failed. Processes have
 * links of their own, and may open a node at any time; the loss of this link
 * alone must not disturb them. So the module keeps the nodes while there are any.
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "forwarder/module/node_sync.h"
#include "forwarder/module/sessions.h"
#include "forwarder/module/socket.h"
#include "lib/base/log.h"
#include "lib/io/local.h"
#include "lib/io/notify.h"
#include "lib/link/holder.h"

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 3000

struct node_sync {
	struct tnr_port port;
	const struct tnr_session_options *options;
	/* With a lease, it names the host that its holder has chosen. */
	struct tnr_pass pass;
	struct tnr_session *session;
	int stop_fd;
	struct tnr_op stop;
	/* The machine, encoded; empty unless it is known to be published. */
	struct tnr_buffer published;
	struct tnr_socket socket;
};

static pthread_t thread;

static void withdraw(struct node_sync *sync)
{
	tnr_socket_call(&sync->socket,
			tnr_socket_command(&sync->socket, TNR_NL_CMD_WITHDRAW,
					   0));
	tnr_buffer_free(&sync->published);
}

static int publish_text(struct node_sync *sync, const struct tnr_text *text)
{
	struct nl_msg *command = tnr_socket_command(
		&sync->socket, TNR_NL_CMD_ADD_TEXT, text->size);

	nla_put_string(command, TNR_NL_A_PATH, text->path);
	nla_put(command, TNR_NL_A_DATA, text->size, text->data);
	return tnr_socket_call(&sync->socket, command);
}

static int publish_nodes(struct node_sync *sync,
			 const struct tnr_machine *machine)
{
	struct nl_msg *command = tnr_socket_command(
		&sync->socket, TNR_NL_CMD_PUBLISH, TNR_MAX_GPUS);
	uint8_t minors[TNR_MAX_GPUS];

	for (unsigned int i = 0; i < machine->gpu_count; i++)
		minors[i] = machine->minors[i];
	nla_put(command, TNR_NL_A_DATA, machine->gpu_count, minors);
	return tnr_socket_call(&sync->socket, command);
}

/* devtmpfs keeps a file that is in a node's way, and says nothing. */
static void check_node(const char *name)
{
	unsigned int major, minor;
	struct stat status;
	char path[64], numbers[32];

	snprintf(path, sizeof(path), "/sys/class/tnr_vgpu/%s/dev", name);
	tnr_read_file(path, numbers, sizeof(numbers));
	snprintf(path, sizeof(path), "/dev/%s", name);
	if (sscanf(numbers, "%u:%u", &major, &minor) == 2 &&
	    !stat(path, &status) &&
	    (!S_ISCHR(status.st_mode) ||
	     status.st_rdev != makedev(major, minor)))
		tnr_log("%s is not device %u:%u: remove it, and restart this program",
			path, major, minor);
}

static void check_nodes(const struct tnr_machine *machine)
{
	char name[32];

	check_node("nvidiactl");
	check_node("nvidia-uvm");
	for (unsigned int i = 0; i < machine->gpu_count; i++) {
		snprintf(name, sizeof(name), "nvidia%u", machine->minors[i]);
		check_node(name);
	}
}

static bool is_published(const struct node_sync *sync,
			 const struct tnr_machine *machine)
{
	struct tnr_buffer encoded = { 0 };
	bool same;

	tnr_machine_encode(machine, &encoded);
	same = encoded.size == sync->published.size &&
	       !memcmp(encoded.data, sync->published.data, encoded.size);
	tnr_buffer_free(&encoded);
	return same;
}

static int publish(struct node_sync *sync, const struct tnr_machine *machine)
{
	int error;

	for (unsigned int i = 0; i < machine->text_count; i++) {
		const struct tnr_text *text = &machine->texts[i];

		error = publish_text(sync, text);
		if (error)
			tnr_log("cannot publish /proc/driver/nvidia/%s: %s",
				text->path, strerror(-error));
	}
	error = publish_nodes(sync, machine);
	if (error) {
		tnr_log("cannot publish the device nodes: %s",
			strerror(-error));
		withdraw(sync);
		return error;
	}

	sync->published.size = 0;
	tnr_machine_encode(machine, &sync->published);
	check_nodes(machine);
	return 0;
}

static void handle_stop(struct tnr_op *op, int result tnr_unused)
{
	tnr_session_stop(container_of(op, struct node_sync, stop)->session);
}

/* Ready even so, or a GPU host that is down would hold this machine's boot up. */
static void announce_failure(const struct node_sync *sync, int error)
{
	tnr_sessions_set_server(NULL, error);
	tnr_notify("READY=1\nSTATUS=waiting for %s: %s", sync->pass.server,
		   strerror(-error));
}

static void announce(const struct node_sync *sync,
		     const struct tnr_machine *machine)
{
	tnr_scoped char *text = tnr_format(
		"attached to %s: %u GPU%s, driver %s", sync->pass.server,
		machine->gpu_count, machine->gpu_count == 1 ? "" : "s",
		machine->driver_version);

	tnr_sessions_set_server(machine, 0);
	tnr_notify("READY=1\nSTATUS=%s", text);
	tnr_log("%s", text);
}

static int connect_to_host(struct node_sync *sync, struct tnr_loop *loop)
{
	struct tnr_session_options options = *sync->options;
	char why[TNR_REASON_SIZE];
	int holder, error;

	tnr_pass_init(&sync->pass, options.server, options.key_file);
	error = tnr_holder_ask(&sync->pass, TNR_WAIT_FOR_EVER, &holder, why);
	tnr_local_close(&holder, 1);
	if (error) {
		tnr_log("%s", why);
		return error;
	}
	tnr_sessions_name_server(sync->pass.server);
	return tnr_session_create(&sync->session, loop, &sync->port, &options);
}

/* Returns when the server cannot be reached, is lost, or the thread is to end. */
static void watch(struct node_sync *sync, struct tnr_loop *loop)
{
	const struct tnr_machine *machine;
	int error;

	error = connect_to_host(sync, loop);
	if (error) {
		announce_failure(sync, error);
		withdraw(sync);
		return;
	}

	machine = tnr_session_machine(sync->session);
	error = is_published(sync, machine) ? 0 : publish(sync, machine);
	if (!error) {
		announce(sync, machine);
		tnr_loop_poll(loop, &sync->stop, sync->stop_fd, POLLIN);
		error = tnr_session_run(sync->session);
		tnr_loop_cancel(loop, &sync->stop);
	}
	if (error)
		announce_failure(sync, error);
	tnr_session_destroy(sync->session);
}

static void *sync_main(void *argument)
{
	struct node_sync *sync = argument;
	struct pollfd stop = { .fd = sync->stop_fd, .events = POLLIN };
	struct tnr_loop *loop = tnr_loop_create();
	uint64_t start, pause_ms = 0;

	pthread_setname_np(pthread_self(), "tnr-node-sync");
	tnr_log_skip_repeats();
	do {
		start = tnr_now();
		watch(sync, loop);
		/* An attempt that took long needs no pause to pace the next. */
		if (tnr_now() - start > LONGEST_PAUSE_MS * TNR_MS)
			pause_ms = 0;
		else
			pause_ms = tnr_min(2 * pause_ms + FIRST_PAUSE_MS,
					   LONGEST_PAUSE_MS);
	} while (poll(&stop, 1, pause_ms) <= 0);

	withdraw(sync);
	tnr_loop_destroy(loop);
	tnr_socket_close(&sync->socket);
	return NULL;
}

/* tnr_session_run() returns at once, which says the same. */
static void ignore_failure(struct tnr_port *port tnr_unused)
{
}

int tnr_node_sync_start(const struct tnr_session_options *options, int control,
			int stop)
{
	static const struct tnr_port_ops ops = { .fail = ignore_failure };
	static struct node_sync sync = { .port.ops = &ops,
					 .stop.done = handle_stop };
	int error = tnr_socket_open(&sync.socket, control);

	if (error)
		return error;
	sync.options = options;
	sync.stop_fd = stop;
	error = -pthread_create(&thread, NULL, sync_main, &sync);
	if (error)
		tnr_socket_close(&sync.socket);
	return error;
}

bool tnr_node_sync_await(uint64_t deadline)
{
	const struct timespec limit = { deadline / TNR_SECOND,
					deadline % TNR_SECOND };

	return !pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &limit);
}
