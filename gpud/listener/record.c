// SPDX-License-Identifier: MIT
/*
 * A worker is not trusted to say whose it is. So it keeps the listener's word for
 * that, in a file that it can neither change nor make: one that is sealed, and
 * that the listener's user owns.
 */
#include "gpud/listener/listener.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

int tnr_record_write(const struct tnr_record *record)
{
	int fd = memfd_create("record", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || (write(fd, record, sizeof(*record)) == sizeof(*record) &&
		       !fcntl(fd, F_ADD_SEALS, SEALS)))
		return fd;
	close(fd);
	return -1;
}

bool tnr_record_read(struct tnr_record *record, int fd)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	return seals >= 0 && (seals & SEALS) == SEALS && !fstat(fd, &status) &&
	       status.st_uid == geteuid() &&
	       status.st_size == sizeof(*record) &&
	       pread(fd, record, sizeof(*record), 0) == sizeof(*record);
}

void tnr_record_update(const struct tnr_peer *peer)
{
	static const struct tnr_order order = { .kind = TNR_ORDER_RECORD };
	int fd = tnr_record_write(&peer->record);

	if (fd < 0)
		return;
	tnr_worker_order(peer, &order, fd);
	close(fd);
}

/* No connection has this transcript, since a challenge is random. */
void tnr_record_mark_key(const struct tnr_record *record,
			 const struct tnr_key *key, struct tnr_key *mark)
{
	const struct tnr_transcript transcript = { .hello = record->hello };

	tnr_key_derive_psk(key, &transcript, mark);
}
