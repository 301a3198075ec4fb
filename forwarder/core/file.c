// SPDX-License-Identifier: MIT
/*
 * libcuda opens a node afresh for each mapping and event, some fifty times for
 * one context. So while the application has a node open, gpud keeps one more
 * file of it ready, and the next open takes that without a round trip.
 */
#include "forwarder/core/file.h"
#include "forwarder/libcuda/hints.h"

#include <errno.h>
#include <stdlib.h>

struct tnr_files {
	struct tnr_connection *connection;
	/* By the port's id; and by node. */
	struct tnr_map open, preopened;
};

struct remote_file {
	uint64_t port_id;
	uint32_t id, node;
};

/* Its id is also the tag of its OPEN. */
struct preopened {
	uint32_t id, node;
	bool ready;
};

static void close_remote(struct tnr_files *files, uint32_t id)
{
	struct tnr_wire_id close = { .id = id };

	tnr_link_send(&files->connection->link, TNR_FRAME_CLOSE, &close,
		      sizeof(close));
}

uint32_t tnr_files_find(struct tnr_files *files, uint64_t port_id)
{
	const struct remote_file *file = tnr_map_get(&files->open, port_id);

	return file ? file->id : 0;
}

uint32_t tnr_files_add(struct tnr_files *files,
		       const struct tnr_file_name *name, uint32_t id)
{
	struct remote_file *file = tnr_map_get(&files->open, name->id);

	if (file) {
		/* Two threads have borrowed it at once. */
		close_remote(files, id);
		return file->id;
	}
	file = tnr_zalloc(sizeof(*file));
	*file = (struct remote_file){ name->id, id, name->node };
	tnr_map_put(&files->open, name->id, file);
	return id;
}

void tnr_files_preopen(struct tnr_files *files, uint32_t node)
{
	struct tnr_wire_open open = { .node = node };
	struct preopened *preopened;

	if (!files->connection->hints || !tnr_hint_reopens(node) ||
	    tnr_map_get(&files->preopened, node))
		return;
	open.tag = open.file = tnr_new_id(files->connection);
	tnr_link_send(&files->connection->link, TNR_FRAME_OPEN, &open,
		      sizeof(open));

	preopened = tnr_zalloc(sizeof(*preopened));
	*preopened = (struct preopened){ .id = open.file, .node = node };
	tnr_map_put(&files->preopened, node, preopened);
}

uint32_t tnr_files_take_preopened(struct tnr_files *files, uint32_t node)
{
	struct preopened *preopened = tnr_map_get(&files->preopened, node);
	uint32_t id = preopened && preopened->ready ? preopened->id : 0;

	if (id)
		free(tnr_map_remove(&files->preopened, node));
	return id;
}

/* A file that nobody has asked for must not keep a GPU in use. */
static void drop_idle_preopened(struct tnr_files *files, uint32_t node)
{
	uint32_t id;

	for (size_t i = 0; i < files->open.count; i++) {
		struct remote_file *file = files->open.entries[i].value;

		if (file->node == node)
			return;
	}
	id = tnr_files_take_preopened(files, node);
	if (id)
		close_remote(files, id);
}

int tnr_files_preopened(struct tnr_files *files,
			const struct tnr_wire_reply *reply)
{
	for (size_t i = 0; i < files->preopened.count; i++) {
		struct preopened *preopened = files->preopened.entries[i].value;

		if (preopened->id != reply->tag || preopened->ready)
			continue;
		preopened->ready = true;
		/* The application's own open will meet the error, if it lasts. */
		if (reply->error)
			tnr_files_take_preopened(files, preopened->node);
		else
			drop_idle_preopened(files, preopened->node);
		return 0;
	}
	return -EPROTO;
}

int tnr_files_event(struct tnr_files *files, struct tnr_reader *frame)
{
	const struct tnr_wire_id *event =
		tnr_reader_get(frame, struct tnr_wire_id);

	if (!event)
		return -EPROTO;
	for (size_t i = 0; i < files->open.count; i++) {
		struct remote_file *file = files->open.entries[i].value;

		if (file->id == event->id)
			files->connection->port->ops->raise_event(
				files->connection->port, file->port_id);
	}
	files->connection->active = true;
	return 0;
}

void tnr_files_close(struct tnr_files *files, uint64_t port_id)
{
	struct remote_file *file = tnr_map_remove(&files->open, port_id);

	close_remote(files, file->id);
	drop_idle_preopened(files, file->node);
	free(file);
}

bool tnr_files_are_closed(const struct tnr_files *files)
{
	return !files->open.count && !files->preopened.count;
}

struct tnr_files *tnr_files_create(struct tnr_connection *connection)
{
	struct tnr_files *files = tnr_zalloc(sizeof(*files));

	files->connection = connection;
	return files;
}

void tnr_files_destroy(struct tnr_files *files)
{
	tnr_map_free_with_values(&files->open);
	tnr_map_free_with_values(&files->preopened);
	free(files);
}
