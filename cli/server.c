// SPDX-License-Identifier: MIT
#include "cli/server.h"
#include "lib/base/log.h"
#include "lib/io/net.h"
#include "lib/link/holder.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_FILE_SIZE (2ULL << 30)

#define ROUND_TRIPS 101
#define ROUND_TRIP_TIME (100 * TNR_MS)
#define BANDWIDTH_TIME (300 * TNR_MS)
#define BLOCK_SIZE (256U << 10)
#define BLOCKS_IN_FLIGHT 16

int tnr_server_dial(struct tnr_server *server, const char *address,
		    const char *key_file)
{
	struct tnr_loop *loop = tnr_loop_create();
	struct tnr_pass pass;
	int error;

	*server = (struct tnr_server){ 0 };
	tnr_pass_init(&pass, address, key_file);
	error = tnr_holder_dial(&server->link, loop, &pass, &server->machine,
				server->why);
	memcpy(server->address, pass.server, sizeof(server->address));
	tnr_pass_wipe(&pass);
	if (error) {
		tnr_loop_destroy(loop);
		return error;
	}
	/* It becomes part of paths, and has only digits and dots. */
	if (isdigit(*server->machine.driver_version))
		return 0;
	snprintf(server->why, sizeof(server->why),
		 "%s gives '%s' as its driver's version", address,
		 server->machine.driver_version);
	tnr_server_close(server);
	return -EPROTO;
}

int tnr_server_connect(struct tnr_server *server,
		       const struct tnr_client_config *config)
{
	struct tnr_servers servers;
	int error = -EDESTADDRREQ;

	if (!config->server) {
		tnr_log("name the GPU host with --server or TNR_SERVER, or run 'tnr-vgpu attach'");
		return error;
	}
	tnr_servers_split(&servers, config->server);
	for (size_t i = 0; error && i < servers.count; i++) {
		error = tnr_server_dial(server, servers.names[i],
					config->key_file);
		if (error && servers.count > 1)
			tnr_log(TNR_PASSED_OVER, servers.names[i], server->why);
		else if (error)
			tnr_log("%s", server->why);
	}
	tnr_servers_free(&servers);
	return error;
}

void tnr_server_close(struct tnr_server *server)
{
	struct tnr_loop *loop = server->link.loop;

	tnr_link_destroy(&server->link);
	tnr_loop_destroy(loop);
	tnr_machine_clear(&server->machine);
}

bool tnr_server_is_local(const struct tnr_server *server)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t size = sizeof(peer);

	return !getpeername(server->link.fd, (struct sockaddr *)&peer, &size) &&
	       tnr_net_is_loopback(&peer);
}

uint32_t tnr_server_next(struct tnr_server *server, struct tnr_reader *frame)
{
	struct tnr_link *link = &server->link;

	for (;;) {
		uint32_t type = tnr_link_next(link, frame);

		if (type == TNR_FRAME_FAREWELL) {
			snprintf(server->why, sizeof(server->why),
				 "gpud says: %.*s", (int)frame->left,
				 frame->next);
			return 0;
		}
		if (type)
			return type;
		if (link->error) {
			snprintf(server->why, sizeof(server->why),
				 "the link is lost: %s",
				 tnr_link_failure(link));
			return 0;
		}
		tnr_link_flush(link);
		tnr_loop_run(link->loop, TNR_SECOND);
		tnr_link_beat(link, tnr_now(),
			      TNR_CLIENT_PATIENCE_SECONDS * TNR_SECOND);
	}
}

uint32_t tnr_server_await(struct tnr_server *server, struct tnr_reader *frame)
{
	const uint32_t type = tnr_server_next(server, frame);

	if (!type)
		tnr_log("%s", server->why);
	return type;
}

int tnr_server_unexpected(uint32_t type)
{
	if (type)
		tnr_log("the server broke the protocol, with a frame of type %#x",
			type);
	return -EPROTO;
}

int tnr_server_list(struct tnr_server *server,
		    uint64_t sizes[TNR_DRIVER_FILE_COUNT])
{
	const struct tnr_host_file *file;
	struct tnr_reader frame;
	uint32_t type;

	tnr_link_send(&server->link, TNR_FRAME_LIST, NULL, 0);
	type = tnr_server_await(server, &frame);
	if (type != TNR_FRAME_FILES)
		return tnr_server_unexpected(type);

	memset(sizes, 0, TNR_DRIVER_FILE_COUNT * sizeof(*sizes));
	while ((file = tnr_reader_get(&frame, struct tnr_host_file))) {
		if (file->id >= TNR_DRIVER_FILE_COUNT)
			continue;
		if (file->size > MAX_FILE_SIZE)
			return tnr_server_unexpected(type);
		sizes[file->id] = file->size;
	}
	return 0;
}

static void send_echo(struct tnr_server *server, uint32_t up, uint32_t down)
{
	static uint8_t filler[BLOCK_SIZE];
	struct tnr_host_echo echo = { .size = down };

	tnr_link_begin(&server->link, TNR_FRAME_ECHO, &echo, sizeof(echo));
	tnr_buffer_put(&server->link.out, filler, up);
	tnr_link_end(&server->link);
}

static bool await_echo(struct tnr_server *server)
{
	struct tnr_reader frame;
	uint32_t type = tnr_server_await(server, &frame);

	return type == TNR_FRAME_ECHOED || !tnr_server_unexpected(type);
}

static int compare_times(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

uint64_t tnr_server_round_trip(struct tnr_server *server)
{
	uint64_t times[ROUND_TRIPS], deadline = tnr_now() + ROUND_TRIP_TIME;
	size_t count = 0;

	do {
		uint64_t start = tnr_now();

		send_echo(server, 0, 0);
		if (!await_echo(server))
			return 0;
		times[count++] = tnr_now() - start;
	} while (count < 3 || (count < ROUND_TRIPS && tnr_now() < deadline));

	qsort(times, count, sizeof(*times), compare_times);
	return times[count / 2];
}

uint64_t tnr_server_bandwidth(struct tnr_server *server, bool upwards)
{
	uint64_t start = tnr_now(), sent = 0, answered = 0;

	do {
		while (sent - answered < BLOCKS_IN_FLIGHT &&
		       (!sent || tnr_now() - start < BANDWIDTH_TIME)) {
			send_echo(server, upwards ? BLOCK_SIZE : 0,
				  upwards ? 0 : BLOCK_SIZE);
			sent++;
		}
		if (!await_echo(server))
			return 0;
	} while (++answered < sent);
	return answered * BLOCK_SIZE * TNR_SECOND / (tnr_now() - start);
}
