// SPDX-License-Identifier: MIT
/*
 * The session thread has a descriptor table of its own. So a forked child
 * inherits neither the link nor the io_uring, an application that closes every
 * descriptor does not cut them, and ours do not count against its limit.
 */
#include "forwarder/preload/service.h"
#include "forwarder/preload/call.h"
#include "forwarder/preload/companion.h"
#include "forwarder/preload/memory/registration.h"
#include "forwarder/preload/file.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/gate.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/inheritance.h"
#include "forwarder/preload/memory/instant.h"
#include "forwarder/preload/memory/io.h"
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/named.h"
#include "forwarder/preload/memory/pin.h"
#include "lib/base/log.h"
#include "lib/base/process.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A library tries many paths in a row, which should not each wait and log. */
#define RETRY_DELAY TNR_SECOND

struct launch {
	int bell_peer;
	int error;
	sem_t done;
};

struct tnr_session *tnr_service_session;

/* Serialises starting the thread, and guards @started_in. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in;
static char server[300], key_file[PATH_MAX];
static const struct tnr_machine *_Atomic machine;
static atomic_bool connected, joined;

/* The session thread's. */
static struct service {
	struct tnr_loop *loop;
	struct tnr_request *connecting;
	struct tnr_request *exiting;
	uint64_t retry_at;
	bool silenced;
} service;

static void disconnect(void)
{
	tnr_service_session = NULL;
	connected = joined = false;
}

static void port_fail(struct tnr_port *port tnr_unused)
{
	disconnect();
	tnr_memory_fail_all();
	tnr_inheritance_poll();
	tnr_file_fail_all();
}

static bool port_poll(struct tnr_port *port tnr_unused)
{
	bool served = tnr_request_serve_queued();

	return tnr_inheritance_poll() || served;
}

static void port_set_asleep(struct tnr_port *port tnr_unused, bool asleep)
{
	tnr_request_set_asleep(asleep);
}

static void publish_machine(const struct tnr_machine *original)
{
	struct tnr_machine *copy = tnr_zalloc(sizeof(*copy));

	*copy = *original;
	for (unsigned int i = 0; i < copy->text_count; i++) {
		struct tnr_text *text = &copy->texts[i];

		text->data = tnr_zalloc(text->size);
		memcpy(text->data, original->texts[i].data, text->size);
	}
	machine = copy;
}

static void port_arrived(struct tnr_port *port tnr_unused)
{
	publish_machine(tnr_session_machine(tnr_service_session));
}

static void port_joined(struct tnr_port *port tnr_unused)
{
	joined = true;
}

static const struct tnr_port_ops port_ops = {
	.caller_op = tnr_call_caller_op,
	.finish = tnr_call_finish,
	.memory_create = tnr_memory_create,
	.memory_destroy = tnr_memory_destroy,
	.arm = tnr_file_arm,
	.protect = tnr_memory_protect,
	.transfer = tnr_instant_transfer,
	.give_back = tnr_loan_give_back,
	.on_loss = tnr_memory_on_loss,
	.raise_event = tnr_file_raise_event,
	.fail = port_fail,
	.start_companion = tnr_companion_start,
	.arrived = port_arrived,
	.joined = port_joined,
	.poll = port_poll,
	.set_asleep = port_set_asleep,
};

static struct tnr_port port = { &port_ops };

static struct tnr_session *create_session(void)
{
	struct tnr_session_options options = { .server = server,
					       .pid = getpid(),
					       .pid_namespace =
						       tnr_pid_namespace() };
	struct tnr_session *session;

	if (key_file[0])
		options.key_file = key_file;
	if (!server[0])
		tnr_log("TNR_SERVER is not set: start this with tnr-vgpu run");
	else if (!tnr_session_create(&session, service.loop, &port, &options))
		return session;

	service.retry_at = tnr_now() + RETRY_DELAY;
	return NULL;
}

static void answer_connecting(int error)
{
	struct tnr_request *request;

	while ((request = service.connecting)) {
		service.connecting = request->next;
		tnr_request_complete(request, error);
	}
}

/*
 * The application's other threads run on until the process ends. They should
 * not see a lost GPU meanwhile, unless the end turns out to wait for them.
 */
static void linger_at_exit(void)
{
	tnr_request_complete(service.exiting, 0);
	service.exiting = NULL;
	sleep(1);
	tnr_request_set_paused(false);
}

static void run_session(void)
{
	struct tnr_session *session = create_session();

	if (!session) {
		answer_connecting(-ENXIO);
		return;
	}
	publish_machine(tnr_session_machine(session));
	tnr_service_session = session;
	connected = true;
	answer_connecting(0);

	if (!service.silenced)
		tnr_session_run(session);
	disconnect();
	tnr_session_destroy(session);
	if (service.exiting)
		linger_at_exit();
	port_fail(&port);
	tnr_memory_free_all();
}

static void idle(void)
{
	tnr_request_set_asleep(true);
	if (!tnr_request_serve_queued())
		tnr_loop_run(service.loop, TNR_FOREVER);
	tnr_request_set_asleep(false);
}

static void bell_silenced(void)
{
	tnr_debug("the application has closed all its descriptors");
	service.silenced = true;
	if (tnr_service_session)
		tnr_session_stop(tnr_service_session);
}

/* Keeps standard error, for the log, and @kept, whose new number it returns. */
static int unshare_descriptors(int kept)
{
	int fd;

	if (syscall(SYS_close_range, tnr_max(kept, STDERR_FILENO) + 1, ~0U,
		    CLOSE_RANGE_UNSHARE))
		return -errno;
	for (fd = 0; fd < kept; fd++)
		if (fd != STDERR_FILENO)
			close(fd);

	fd = fcntl(kept, F_DUPFD, STDERR_FILENO + 1);
	if (fd < 0)
		return -errno;
	close(kept);

	/* If it is closed, the log must not end up in the link. */
	if (fcntl(STDERR_FILENO, F_GETFD) < 0)
		dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
	return fd;
}

static int set_up(int bell_peer)
{
	int error;

	bell_peer = unshare_descriptors(bell_peer);
	if (bell_peer < 0)
		return bell_peer;

	service = (struct service){ .loop = tnr_loop_create() };
	error = tnr_file_init(service.loop) ?: tnr_memory_init(service.loop);
	if (error) {
		tnr_loop_destroy(service.loop);
		return error;
	}
	tnr_area_init();
	tnr_io_init();
	tnr_pin_init();
	tnr_loan_init();
	tnr_named_init();
	tnr_request_listen(service.loop, bell_peer, bell_silenced);
	return 0;
}

static void *serve(void *argument)
{
	struct launch *launch = argument;
	int error;

	tnr_thread_is_ours = true;
	pthread_setname_np(pthread_self(), "tnr-session");
	error = launch->error = set_up(launch->bell_peer);
	sem_post(&launch->done);
	if (error)
		return NULL;

	while (!service.silenced) {
		if (service.connecting)
			run_session();
		else
			idle();
	}

	/* The lock keeps a successor away from our state until we are done. */
	pthread_mutex_lock(&start_lock);
	tnr_request_stop_listening();
	answer_connecting(-ESHUTDOWN);
	tnr_mapping_forget_all();
	tnr_loop_destroy(service.loop);
	pthread_mutex_unlock(&start_lock);
	return NULL;
}

static int create_thread(struct launch *launch)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	int error;

	/* The threads that it starts may meet a heap page that it has hidden. */
	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setsigmask_np(&attributes, &all);
	error = pthread_create(&thread, &attributes, serve, launch);
	pthread_attr_destroy(&attributes);
	return -error;
}

static int launch_thread(void)
{
	struct launch launch = { .bell_peer = tnr_request_create_bell() };
	int error;

	if (launch.bell_peer < 0)
		return launch.bell_peer;

	sem_init(&launch.done, 0, 0);
	error = create_thread(&launch);
	while (!error && sem_wait(&launch.done))
		;
	sem_destroy(&launch.done);
	tnr_syscall(SYS_close, launch.bell_peer);
	return error ?: launch.error;
}

/* The parent's session is left in the heap: freeing it would speak for it. */
static void forget_parent(void)
{
	if (!started_in)
		return;
	started_in = 0;
	disconnect();
	tnr_request_forget_parent();
	tnr_mapping_reserve_holes();
	tnr_mapping_forget_all();
	tnr_pin_init();
	tnr_loan_init();
}

void tnr_service_before_fork(void)
{
	tnr_registration_note_fork();
	tnr_gate_enter();
}

void tnr_service_after_fork_in_parent(void)
{
	tnr_gate_leave();
	tnr_registration_note_fork();
}

void tnr_service_after_fork_in_child(void)
{
	tnr_inheritance_take();
	tnr_gate_reset();
	tnr_instant_sequence = 0;
	tnr_flight_forget_all();
	pthread_mutex_init(&start_lock, NULL);
	forget_parent();
}

static void read_environment(void)
{
	snprintf(server, sizeof(server), "%s", getenv("TNR_SERVER") ?: "");
	snprintf(key_file, sizeof(key_file), "%s",
		 getenv("TNR_KEY_FILE") ?: "");
	tnr_log_init("tnr-vgpu");
	tnr_companion_prepare();
}

static int start(void)
{
	int cancel_state, error = 0;

	if (tnr_request_is_served())
		return 0;

	/* Another library's constructor can get here before ours has run. */
	tnr_hook_resolve_all();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&start_lock);
	if (!tnr_request_is_served()) {
		if (started_in != getpid())
			forget_parent();
		started_in = getpid();
		read_environment();
		error = launch_thread();
	}
	if (error) {
		tnr_log("cannot start the session thread: %s",
			strerror(-error));
		tnr_request_forget_parent();
	}
	pthread_mutex_unlock(&start_lock);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

/* Connecting runs the loop, so it waits until the thread is outside of it. */
static void serve_connect(struct tnr_request *request)
{
	if (tnr_service_session && !service.silenced) {
		tnr_request_complete(request, 0);
	} else if (tnr_now() < service.retry_at) {
		tnr_request_complete(request, -ENXIO);
	} else {
		request->next = service.connecting;
		service.connecting = request;
	}
}

int tnr_service_connect(void)
{
	struct tnr_request request = { .serve = serve_connect };
	int error;

	tnr_segv_unblock();
	if (connected && tnr_request_bell_within(0, ~0U) >= 0)
		return 0;

	/* A thread whose bell is gone ends, which may be just now. */
	for (int tries = 0; tries < 100; tries++) {
		error = start() ?: tnr_request_run(&request);
		if (error != -ESHUTDOWN &&
		    (error || tnr_request_bell_within(0, ~0U) >= 0))
			break;
		usleep(1000);
	}
	tnr_segv_unblock();
	return error;
}

const struct tnr_machine *tnr_service_machine(void)
{
	if (!machine)
		tnr_service_connect();
	return machine;
}

static void serve_exit(struct tnr_request *request)
{
	if (!tnr_service_session) {
		tnr_request_complete(request, 0);
		return;
	}
	service.exiting = request;
	tnr_request_set_paused(true);
	tnr_session_stop(tnr_service_session);
}

/* Whoever waits for this process may count on its GPU memory being free. */
static void at_exit(int status tnr_unused, void *argument tnr_unused)
{
	struct tnr_request request = { .serve = serve_exit };

	if (!connected || tnr_thread_is_ours)
		return;
	tnr_request_run(&request);
	tnr_request_refuse_thread();
}

/* Python ends its children so. A child of vfork() has no session to end. */
TNR_HOOK(void, _exit, int status)
{
	if (joined && tnr_request_is_served())
		at_exit(status, NULL);
	tnr_syscall(SYS_exit_group, status);
}

TNR_HOOK_ALIAS(_Exit, _exit);

static __attribute__((constructor)) void initialise(void)
{
	tnr_hook_resolve_all();
	read_environment();
	pthread_atfork(tnr_service_before_fork,
		       tnr_service_after_fork_in_parent,
		       tnr_service_after_fork_in_child);
	/*
	 * Registered before the loader's own handler and tied to no library,
	 * this runs after every destructor.
	 */
	on_exit(at_exit, NULL);
}
