// SPDX-License-Identifier: MIT
/*
 * The opener holds a file's peer: it sees the last close as a hang-up, and
 * raises an event by sending a byte. Any other process holds a copy of the
 * application's end for as long as the application does, and raises an event by
 * sending a byte to the opener, which sends it back.
 */
#include "forwarder/preload/file.h"
#include "forwarder/preload/service.h"
#include "lib/base/limit.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

struct foreign_request {
	struct tnr_request request;
	const struct tnr_identity *identity;
};

/* Written by the session thread, read by any. */
static _Atomic uint64_t our_opener;
static atomic_uint foreign_count;

static LIST_HEAD(, tnr_file) files;
static uint64_t last_id;
static struct tnr_loop *loop;
/* Watches the peers. One system call then tells of every close so far. */
static int peers;
static struct tnr_op peers_op;

static void peers_ready(struct tnr_op *op, int events tnr_unused)
{
	tnr_loop_poll(loop, op, peers, POLLIN);
	tnr_file_collect_closed();
}

int tnr_file_init(struct tnr_loop *session_loop)
{
	uint64_t opener;

	if (getrandom(&opener, sizeof(opener), 0) < 0)
		return -errno;
	peers = epoll_create1(EPOLL_CLOEXEC);
	if (peers < 0)
		return -errno;

	our_opener = opener;
	foreign_count = 0;
	LIST_INIT(&files);
	loop = session_loop;
	peers_op = (struct tnr_op){ .done = peers_ready };
	tnr_loop_poll(loop, &peers_op, peers, POLLIN);
	return 0;
}

static struct tnr_file *add(int fd)
{
	struct tnr_file *file = tnr_zalloc(sizeof(*file));

	file->id = ++last_id;
	file->fd = fd;
	LIST_INSERT_HEAD(&files, file, link);
	return file;
}

void tnr_file_discard(struct tnr_file *file)
{
	if (file->foreign)
		foreign_count--;
	else
		epoll_ctl(peers, EPOLL_CTL_DEL, file->fd, NULL);
	close(file->fd);
	LIST_REMOVE(file, link);
	free(file);
}

struct tnr_file *tnr_file_create(int peer, uint32_t node)
{
	struct tnr_file *file = add(peer);
	struct epoll_event event = { .events = EPOLLONESHOT, .data.ptr = file };

	file->identity.opener = our_opener;
	file->identity.serial = file->id;
	file->identity.node = node;
	file->opening = true;
	if (!epoll_ctl(peers, EPOLL_CTL_ADD, peer, &event))
		return file;

	tnr_file_discard(file);
	errno = ENFILE;
	return NULL;
}

void tnr_file_opened(struct tnr_file *file, const struct tnr_ticket *ticket)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = file };

	file->identity.ticket = *ticket;
	file->opening = false;
	epoll_ctl(peers, EPOLL_CTL_MOD, file->fd, &event);
}

static struct tnr_file *find_any(const struct tnr_identity *identity)
{
	struct tnr_file *file;

	LIST_FOREACH(file, &files, link)
		if (tnr_identity_equal(&file->identity, identity))
			return file;
	return NULL;
}

struct tnr_file *tnr_file_find(const struct tnr_identity *identity)
{
	struct tnr_file *file = find_any(identity);

	return file && !file->lost && tnr_service_session ? file : NULL;
}

static struct tnr_file *find_by_id(uint64_t id)
{
	struct tnr_file *file;

	LIST_FOREACH(file, &files, link)
		if (file->id == id)
			return file;
	return NULL;
}

struct tnr_file_name tnr_file_name(const struct tnr_file *file)
{
	return (struct tnr_file_name){ .id = file->id,
				       .node = file->identity.node,
				       .ticket = file->identity.ticket };
}

static void release(struct tnr_file *file)
{
	bool known = tnr_service_session && !file->lost;
	uint64_t id = file->id;

	if (file->armed)
		tnr_memory_put(file->armed);
	tnr_file_discard(file);
	if (known)
		tnr_session_release(tnr_service_session, id);
	tnr_memory_report_unmapped();
}

/* A full socket has an event pending already. */
static void send_event(const struct tnr_file *file)
{
	send(file->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void tnr_file_collect_closed(void)
{
	struct epoll_event event;
	char bytes[512];

	/* One at a time, as the core may discard any file when it is called. */
	while (epoll_wait(peers, &event, 1, 0) == 1) {
		struct tnr_file *file = event.data.ptr;

		/* Closed by another thread. We hear of it again once it is open. */
		if (file->opening)
			continue;
		if (recv(file->fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
			send_event(file);
		else
			release(file);
	}
}

void tnr_file_raise_event(struct tnr_port *port tnr_unused, uint64_t id)
{
	struct tnr_file *file = find_by_id(id);

	if (file)
		send_event(file);
}

int tnr_file_arm(struct tnr_port *port tnr_unused, uint64_t id,
		 struct tnr_memory *memory, uint64_t first, uint64_t count,
		 bool writable)
{
	struct tnr_pages *pages = tnr_pages_of(memory);
	struct tnr_file *file = find_by_id(id);

	if (!file)
		return -EBADF;
	if (file->armed)
		return -EBUSY;
	if (pages->pin || !tnr_fits(first, count, memory->pages))
		return -EINVAL;

	tnr_memory_get(pages);
	file->armed = pages;
	file->first = first;
	file->count = count;
	file->writable = writable;
	return 0;
}

void tnr_file_disarm_all(const struct tnr_pages *pages)
{
	struct tnr_file *file;

	LIST_FOREACH(file, &files, link)
		if (file->armed == pages)
			file->armed = NULL;
}

/* A foreign file is left as it is, since it still works for its opener. */
void tnr_file_fail_all(void)
{
	struct tnr_file *file;

	LIST_FOREACH(file, &files, link) {
		file->lost = true;
		if (!file->foreign)
			shutdown(file->fd, SHUT_WR);
	}
}

static void serve_introduce(struct tnr_request *request)
{
	const struct tnr_identity *identity =
		container_of(request, struct foreign_request, request)->identity;
	struct tnr_file *file;

	if (request->fd < 0) {
		tnr_request_complete(request, -tnr_limit_explain(EMFILE));
		return;
	}

	if (find_any(identity)) {
		close(request->fd);
	} else {
		file = add(request->fd);
		file->identity = *identity;
		file->foreign = true;
		foreign_count++;
	}
	tnr_request_complete(request, 0);
}

int tnr_file_introduce(int fd, const struct tnr_identity *identity)
{
	struct foreign_request call = { { .serve = serve_introduce },
					identity };

	if (identity->opener == our_opener && tnr_request_is_served())
		return 0;
	if (tnr_service_connect())
		return -EIO;
	return tnr_request_run_with_fd(&call.request, fd);
}

bool tnr_file_is_foreign(int fd, struct tnr_identity *identity)
{
	return foreign_count && tnr_descriptor_identify(fd, identity) &&
	       identity->opener != our_opener && tnr_request_is_served();
}

static void serve_closed(struct tnr_request *request)
{
	struct tnr_file *file =
		find_any(container_of(request, struct foreign_request, request)
				 ->identity);

	if (file)
		release(file);
	tnr_request_complete(request, 0);
}

void tnr_file_closed(const struct tnr_identity *identity)
{
	struct foreign_request call = { { .serve = serve_closed }, identity };

	if (!tnr_descriptor_is_open(identity))
		tnr_request_run(&call.request);
}
