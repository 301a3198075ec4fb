/* SPDX-License-Identifier: MIT */
/*
 * Open device files. Each is a datagram socket, bound to an abstract name that
 * holds its serial number. That gives what the kernel gives the real driver:
 * any worker that gets the descriptor knows which file it is, any worker can
 * make it readable, and the name vanishes with the last reference, however
 * that was dropped.
 */
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/sim/sim.h"

struct socket_name {
	sa_family_t family;
	char abstract[6];
	uint64_t identity, serial;
};

uint64_t sim_worker_file;

/* Sends events, and asks whether names exist. */
static int messenger;

static struct socket_name name_of(uint64_t serial)
{
	return (struct socket_name){ AF_UNIX, "\0tnr", sim_host->identity,
				     serial };
}

static int create_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	return fd < 0 ? -errno : fd;
}

static struct sim_file *free_slot(void)
{
	struct sim_file *file = sim_file_find(0);

	if (!file && sim_host->file_end < SIM_MAX_FILES)
		file = &sim_host->files[sim_host->file_end++];
	return file;
}

int sim_file_open(uint32_t node)
{
	struct socket_name name = name_of(++sim_host->last_serial);
	struct sim_file *file = free_slot();
	int fd = file ? create_socket() : -ENFILE;

	if (fd < 0)
		return fd;
	if (bind(fd, (struct sockaddr *)&name, sizeof(name)))
		sim_die("cannot name a file: %m");

	*file = (struct sim_file){ .node = node };
	__atomic_store_n(&file->serial, name.serial, __ATOMIC_RELEASE);
	return fd;
}

int sim_files_start(void)
{
	int fd;

	messenger = create_socket();
	if (messenger < 0)
		return messenger;
	sim_files_reap();

	fd = sim_file_open(SIM_NODE_WORKER);
	if (fd < 0)
		return fd;
	sim_worker_file = sim_file_of(fd)->serial;
	return 0;
}

struct sim_file *sim_file_find(uint64_t serial)
{
	for (unsigned int i = 0; i < sim_host->file_end; i++)
		if (sim_host->files[i].serial == serial)
			return &sim_host->files[i];
	return NULL;
}

struct sim_file *sim_file_of(int fd)
{
	struct socket_name name = { 0 };
	socklen_t size = sizeof(name);

	if (fd < 0)
		return NULL;
	if (getsockname(fd, (struct sockaddr *)&name, &size) ||
	    size != sizeof(name) || name.identity != sim_host->identity)
		sim_die("descriptor %d is not a device file of the worker", fd);
	return sim_file_find(name.serial);
}

static bool is_in_use(const struct sim_file *file)
{
	struct socket_name name = name_of(file->serial);

	if (!connect(messenger, (struct sockaddr *)&name, sizeof(name)))
		return true;
	for (unsigned int i = 0; i < sim_host->file_end; i++)
		if (sim_host->files[i].serial &&
		    sim_host->files[i].ctl_serial == file->serial)
			return true;
	return false;
}

void sim_file_reap(struct sim_file *file)
{
	if (!file || !file->serial || is_in_use(file))
		return;

	sim_for_each_object(object)
		if (object->file == file->serial)
			sim_object_free(object);
	file->serial = 0;
	if (file->ctl_serial)
		sim_file_reap(sim_file_find(file->ctl_serial));
}

void sim_files_reap(void)
{
	for (unsigned int i = 0; i < sim_host->file_end; i++)
		sim_file_reap(&sim_host->files[i]);
}

void sim_file_raise(struct sim_file *file)
{
	struct socket_name name = name_of(file->serial);

	if (file->event_pending)
		return;
	file->event_pending = sendto(messenger, "", 1, 0,
				     (struct sockaddr *)&name,
				     sizeof(name)) > 0;
}

bool sim_file_take_event(struct sim_file *file, int fd)
{
	char byte;

	file->event_pending = false;
	return recv(fd, &byte, 1, MSG_DONTWAIT) > 0;
}
