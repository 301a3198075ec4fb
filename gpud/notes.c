// SPDX-License-Identifier: MIT
#include "gpud/notes.h"
#include "lib/base/process.h"
#include "uapi/tnr_wire.h"

#include <sys/mman.h>

static struct notes {
	/* Another worker may store anything here, at any time. */
	_Atomic uint64_t size;
	uint8_t bytes[TNR_MAX_NOTES_SIZE];
} * notes;

int tnr_notes_create(void)
{
	return tnr_create_shared_file("notes", sizeof(*notes));
}

void tnr_notes_attach(int fd)
{
	void *mapped = mmap(NULL, sizeof(*notes), PROT_READ | PROT_WRITE,
			    MAP_SHARED, fd, 0);

	notes = mapped == MAP_FAILED ? NULL : mapped;
}

struct tnr_reader tnr_notes_get(void)
{
	const uint64_t size = notes ? notes->size : 0;

	if (!size || size > TNR_MAX_NOTES_SIZE)
		return (struct tnr_reader){ 0 };
	return (struct tnr_reader){ notes->bytes, size };
}

bool tnr_notes_set(struct tnr_reader bytes)
{
	if (bytes.left > TNR_MAX_NOTES_SIZE)
		return false;
	if (notes) {
		memcpy(notes->bytes, bytes.next, bytes.left);
		notes->size = bytes.left;
	}
	return true;
}
