// SPDX-License-Identifier: MIT
/*
 * The files that gpud has open for the application.
 *
 * libcuda opens a node afresh for each mapping and event, some fifty times for
 * one context. So while the application has a node open, gpud keeps one more
 * file of it ready, and the next open takes that without a round trip.
 */
#include "forwarder/core/rm/object.h"

#include <errno.h>
#include <stdlib.h>

struct remote_file {
	uint64_t port_id;
	uint32_t id, node;
};

/* Its id is also the tag of its OPEN. */
struct preopened {
	uint32_t id, node;
	bool ready;
};

static void close_remote(struct tnr_session *session, uint32_t id)
{
	struct tnr_wire_id close = { .id = id };

	tnr_link_send(&session->link, TNR_FRAME_CLOSE, &close, sizeof(close));
}

uint32_t tnr_remote_find(struct tnr_session *session, uint64_t port_id)
{
	const struct remote_file *file = tnr_map_get(&session->files, port_id);

	return file ? file->id : 0;
}

uint32_t tnr_remote_add(struct tnr_session *session,
			const struct tnr_file_name *name, uint32_t id)
{
	struct remote_file *file = tnr_map_get(&session->files, name->id);

	if (file) {
		/* Two threads have borrowed it at once. */
		close_remote(session, id);
		return file->id;
	}
	file = tnr_zalloc(sizeof(*file));
	*file = (struct remote_file){ name->id, id, name->node };
	tnr_map_put(&session->files, name->id, file);
	return id;
}

void tnr_remote_preopen(struct tnr_session *session, uint32_t node)
{
	struct tnr_wire_open open = { .node = node };
	struct preopened *preopened;

	/* UVM is opened twice, and never again. */
	if (node == TNR_NODE_UVM || tnr_map_get(&session->preopened, node))
		return;
	open.tag = open.file = tnr_session_new_id(session);
	tnr_link_send(&session->link, TNR_FRAME_OPEN, &open, sizeof(open));

	preopened = tnr_zalloc(sizeof(*preopened));
	*preopened = (struct preopened){ .id = open.file, .node = node };
	tnr_map_put(&session->preopened, node, preopened);
}

uint32_t tnr_remote_take_preopened(struct tnr_session *session, uint32_t node)
{
	struct preopened *preopened = tnr_map_get(&session->preopened, node);
	uint32_t id = preopened && preopened->ready ? preopened->id : 0;

	if (id)
		free(tnr_map_remove(&session->preopened, node));
	return id;
}

/* A file that nobody has asked for must not keep a GPU in use. */
static void drop_idle_preopened(struct tnr_session *session, uint32_t node)
{
	uint32_t id;

	for (size_t i = 0; i < session->files.count; i++) {
		struct remote_file *file = session->files.entries[i].value;

		if (file->node == node)
			return;
	}
	id = tnr_remote_take_preopened(session, node);
	if (id)
		close_remote(session, id);
}

int tnr_remote_preopened(struct tnr_session *session,
			 const struct tnr_wire_reply *reply)
{
	for (size_t i = 0; i < session->preopened.count; i++) {
		struct preopened *preopened =
			session->preopened.entries[i].value;

		if (preopened->id != reply->tag || preopened->ready)
			continue;
		preopened->ready = true;
		/* The application's own open will meet the error, if it lasts. */
		if (reply->error)
			tnr_remote_take_preopened(session, preopened->node);
		else
			drop_idle_preopened(session, preopened->node);
		return 0;
	}
	return -EPROTO;
}

int tnr_remote_event(struct tnr_session *session, struct tnr_reader *frame)
{
	const struct tnr_wire_id *event =
		tnr_reader_get(frame, struct tnr_wire_id);

	if (!event)
		return -EPROTO;
	for (size_t i = 0; i < session->files.count; i++) {
		struct remote_file *file = session->files.entries[i].value;

		if (file->id == event->id)
			session->port->ops->raise_event(session->port,
							file->port_id);
	}
	session->active = true;
	return 0;
}

void tnr_session_release(struct tnr_session *session, uint64_t file)
{
	struct remote_file *remote = tnr_map_remove(&session->files, file);

	if (!remote)
		return;
	tnr_prefetch_free(&session->answers);
	tnr_object_forget_file(session, remote->id);
	close_remote(session, remote->id);
	drop_idle_preopened(session, remote->node);
	free(remote);
	session->active = true;
}

static void free_with_values(struct tnr_map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(map->entries[i].value);
	tnr_map_free(map);
}

void tnr_remote_forget_all(struct tnr_session *session)
{
	free_with_values(&session->files);
	free_with_values(&session->preopened);
}
