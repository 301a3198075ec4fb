// SPDX-License-Identifier: MIT
#include "cli/download.h"
#include "cli/icd.h"
#include "cli/store.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/link/crypto.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <signal.h>
#include <unistd.h>

#define MIB (1024.0 * 1024)
#define BAR "########################################"
#define BAR_WIDTH ((int)sizeof(BAR) - 1)
#define DRAW_PERIOD (100 * TNR_MS)

struct download {
	struct tnr_server *server;
	const char *copy;
	FILE *listing;
	EVP_MD_CTX *hash;
	/* The lines of SHA256SUMS. */
	struct tnr_buffer sums;
	uint64_t done, total;
	uint64_t started_at, drawn_at;
};

static void draw_progress(struct download *download)
{
	uint64_t now = tnr_now();

	if (now < download->drawn_at + DRAW_PERIOD || !isatty(STDERR_FILENO))
		return;
	download->drawn_at = now;
	/* The cursor goes back, so that any message starts at the margin. */
	fprintf(stderr, "[%-*.*s] %.0f of %.0f MiB, %.0f MiB/s\033[K\r",
		BAR_WIDTH, (int)(BAR_WIDTH * download->done / download->total),
		BAR, download->done / MIB, download->total / MIB,
		download->done / MIB * TNR_SECOND /
			(now - download->started_at));
}

static void erase_progress(const struct download *download)
{
	if (download->drawn_at)
		fputs("\033[K", stderr);
}

static bool check_digest(struct download *download, struct tnr_reader *frame,
			 const char *path)
{
	const struct tnr_host_digest *theirs =
		tnr_reader_get(frame, struct tnr_host_digest);
	const char *name = path + strlen(download->copy) + 1;
	tnr_scoped char *line = NULL;
	struct tnr_host_digest ours;
	char hex[2 * sizeof(ours) + 1];

	if (!theirs || !EVP_DigestFinal(download->hash, ours.sha256, NULL) ||
	    memcmp(theirs, &ours, sizeof(ours))) {
		tnr_log("%s arrived damaged: its SHA-256 is not the server's",
			name);
		return false;
	}
	tnr_print_hex(hex, &ours, sizeof(ours));
	line = tnr_format("%s  %s\n", hex, name);
	tnr_buffer_put(&download->sums, line, strlen(line));
	return true;
}

static bool receive(struct download *download, int fd, const char *path,
		    uint64_t left)
{
	struct tnr_reader frame;
	uint32_t type;

	while ((type = tnr_server_await(download->server, &frame)) ==
		       TNR_FRAME_DATA &&
	       frame.left <= left) {
		if (!tnr_write_all(fd, frame.next, frame.left)) {
			erase_progress(download);
			return tnr_cannot("write", path);
		}
		EVP_DigestUpdate(download->hash, frame.next, frame.left);
		left -= frame.left;
		download->done += frame.left;
		draw_progress(download);
	}
	erase_progress(download);
	if (type != TNR_FRAME_DIGEST || left)
		return !tnr_server_unexpected(type);
	return check_digest(download, &frame, path);
}

static bool add_links(const char *copy, enum tnr_driver_file_id id,
		      const char *name)
{
	for (const char *const *link = tnr_driver_files[id].links; *link;
	     link++) {
		tnr_scoped char *path = tnr_format("%s/lib/%s", copy, *link);

		if (symlink(name, path))
			return tnr_cannot("link", path);
	}
	return true;
}

static bool fetch(struct download *download, enum tnr_driver_file_id id,
		  uint64_t size)
{
	struct tnr_server *server = download->server;
	tnr_scoped char *path = tnr_store_path(download->copy, id,
					       server->machine.driver_version);
	const char *name = strrchr(path, '/') + 1;
	struct tnr_wire_id wanted = { .id = id };
	bool received;
	int fd;

	if (!EVP_DigestInit(download->hash, EVP_sha256())) {
		tnr_log("OpenSSL offers no SHA-256");
		return false;
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
	if (fd < 0)
		return tnr_cannot("create", path);
	tnr_link_send(&server->link, TNR_FRAME_GET, &wanted, sizeof(wanted));
	received = receive(download, fd, path, size);
	close(fd);
	if (!received || !add_links(download->copy, id, name))
		return false;

	if (download->listing) {
		fprintf(download->listing, "%7.1f MiB  %s\n", size / MIB, name);
		fflush(download->listing);
	}
	return true;
}

bool tnr_download(struct tnr_server *server,
		  const uint64_t sizes[TNR_DRIVER_FILE_COUNT], const char *copy,
		  FILE *listing)
{
	tnr_scoped char *sums = tnr_format("%s/SHA256SUMS", copy);
	struct download download = { .server = server,
				     .copy = copy,
				     .listing = listing,
				     .hash = EVP_MD_CTX_new(),
				     .started_at = tnr_now() };
	/* So that a low 'ulimit -f' gives a message, and leaves no half copy. */
	sighandler_t on_size_limit = signal(SIGXFSZ, SIG_IGN);
	bool done = download.hash;

	/* A link without a key has not told OpenSSL to ignore its configuration. */
	tnr_crypto_leave(tnr_crypto_enter());
	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++)
		download.total += sizes[id];
	for (int id = 0; done && id < TNR_DRIVER_FILE_COUNT; id++)
		done = !sizes[id] || fetch(&download, id, sizes[id]);
	done = done &&
	       tnr_replace_file(sums, download.sums.data, download.sums.size,
				0644) &&
	       tnr_icd_add_to_copy(copy);

	signal(SIGXFSZ, on_size_limit);
	EVP_MD_CTX_free(download.hash);
	tnr_buffer_free(&download.sums);
	return done;
}
