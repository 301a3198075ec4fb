// SPDX-License-Identifier: MIT
#include "gpud/worker/service.h"
#include "gpud/worker/worker.h"
#include "lib/abi/driver_files.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_SIZE (256UL << 10)

/* Descriptors, or -1. */
static int files[TNR_DRIVER_FILE_COUNT];
static const EVP_MD *sha256;

/* The file that is being sent, unless @hash is NULL. */
static struct {
	EVP_MD_CTX *hash;
	int fd;
	off_t offset;
} transfer;

void tnr_service_prepare(const struct tnr_machine *machine)
{
	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++) {
		tnr_scoped char *path =
			tnr_driver_file_find(id, machine->driver_version);

		files[id] = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	}
	/* The first use of OpenSSL reads its configuration. */
	sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static int echo(struct tnr_link *link, struct tnr_reader *frame)
{
	const struct tnr_host_echo *request =
		tnr_reader_get(frame, struct tnr_host_echo);

	if (!request || request->reserved || request->size > TNR_MAX_ECHO_SIZE)
		return -EPROTO;
	tnr_link_begin(link, TNR_FRAME_ECHOED, NULL, 0);
	memset(tnr_buffer_reserve(&link->out, request->size), 0, request->size);
	link->out.size += request->size;
	tnr_link_end(link);
	return 0;
}

static int list_files(struct tnr_link *link)
{
	struct tnr_host_file list[TNR_DRIVER_FILE_COUNT];
	struct stat status;
	size_t count = 0;

	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++)
		if (files[id] >= 0 && !fstat(files[id], &status))
			list[count++] = (struct tnr_host_file){
				.id = id,
				.size = status.st_size,
			};
	tnr_link_send(link, TNR_FRAME_FILES, list, count * sizeof(*list));
	return 0;
}

static int begin_transfer(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_id *file =
		tnr_reader_get(frame, struct tnr_wire_id);

	if (!file || file->reserved || file->id >= TNR_DRIVER_FILE_COUNT ||
	    files[file->id] < 0 || transfer.hash)
		return -EPROTO;

	transfer.fd = files[file->id];
	transfer.offset = 0;
	transfer.hash = EVP_MD_CTX_new();
	if (!transfer.hash || !EVP_DigestInit(transfer.hash, sha256))
		tnr_worker_give_up(worker, "OpenSSL offers no SHA-256");
	return 0;
}

static void continue_transfer(struct tnr_worker *worker)
{
	static uint8_t chunk[CHUNK_SIZE];
	ssize_t size = pread(transfer.fd, chunk, CHUNK_SIZE, transfer.offset);
	struct tnr_host_digest digest;

	if (size < 0)
		tnr_worker_give_up(worker, "cannot read a file of the driver");
	if (size) {
		EVP_DigestUpdate(transfer.hash, chunk, size);
		tnr_link_send(&worker->link, TNR_FRAME_DATA, chunk, size);
		transfer.offset += size;
		return;
	}
	EVP_DigestFinal(transfer.hash, digest.sha256, NULL);
	EVP_MD_CTX_free(transfer.hash);
	transfer.hash = NULL;
	tnr_link_send(&worker->link, TNR_FRAME_DIGEST, &digest, sizeof(digest));
}

static void put_listing(struct tnr_buffer *out, int fd)
{
	struct stat status;

	if (!fstat(fd, &status) &&
	    pread(fd, tnr_buffer_reserve(out, status.st_size), status.st_size,
		  0) == status.st_size)
		out->size += status.st_size;
	close(fd);
}

/* The listener does the judging. */
static int relay(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_fleet_request *asked =
		tnr_reader_get(frame, struct tnr_fleet_request);
	struct tnr_broker_request request = { .kind = TNR_BROKER_FLEET };
	struct tnr_fleet_answer answer;
	int listing[TNR_ANSWER_FDS];

	if (!asked)
		return -EPROTO;
	request.fleet = *asked;
	/* This worker ends with its listener, and so waits for no other. */
	worker->control.patience = 0;
	if (tnr_control_ask(&worker->control, &request, &answer, sizeof(answer),
			    listing) != sizeof(answer))
		_exit(EXIT_FAILURE);
	tnr_link_begin(&worker->link, TNR_FRAME_ANSWER, &answer,
		       sizeof(answer));
	if (*listing >= 0)
		put_listing(&worker->link.out, *listing);
	tnr_link_end(&worker->link);
	explicit_bzero(&answer, sizeof(answer));
	return 0;
}

static int handle_frame(struct tnr_worker *worker, uint32_t type,
			struct tnr_reader *frame)
{
	switch (type) {
	case TNR_FRAME_ECHO:
		return echo(&worker->link, frame);
	case TNR_FRAME_LIST:
		return list_files(&worker->link);
	case TNR_FRAME_GET:
		return begin_transfer(worker, frame);
	case TNR_FRAME_REQUEST:
		return relay(worker, frame);
	default:
		return -EPROTO;
	}
}

static void run_one_turn(struct tnr_worker *worker)
{
	struct tnr_link *link = &worker->link;
	struct tnr_reader frame;
	uint32_t type;

	while (!tnr_link_congested(link) &&
	       (type = tnr_link_next(link, &frame)))
		if (handle_frame(worker, type, &frame))
			tnr_worker_give_up(
				worker,
				"a frame breaks the host service's protocol");
	/* Short of congestion, or the client's pings would go unread. */
	while (transfer.hash && link->out.size < 4 * CHUNK_SIZE)
		continue_transfer(worker);

	tnr_link_beat(link, tnr_now(),
		      TNR_SERVER_PATIENCE_SECONDS * TNR_SECOND);
	tnr_link_flush(link);
	tnr_loop_run(worker->loop, TNR_SECOND);
}

void tnr_service_serve(struct tnr_worker *worker)
{
	tnr_control_start(worker);
	while (!worker->link.error)
		run_one_turn(worker);
}
