/* SPDX-License-Identifier: MIT */
/*
 * The puppet stands in for the forwarder's core, and does what the application
 * tells it to in ioctls. So one test program plays both sides of port.h, and can
 * put the module into any state, with no GPU and no coherence in the way.
 */
#ifndef PUPPET_H
#define PUPPET_H

#include <sys/ioctl.h>

#include "forwarder/port.h"

#define PUPPET_SHAREABLE "shareable."

enum puppet_verb {
	/* Answers with the puppet_report alone, as every verb does besides. */
	PUPPET_REPORT,
	/* Reads @size bytes at @address, and writes them inverted to @value. */
	PUPPET_INVERT,
	/* Never finishes, until a later PUPPET_RESUME reads and finishes it. */
	PUPPET_HANG,
	PUPPET_RESUME,
	/* Makes the next open hang in the same way. */
	PUPPET_HANG_OPEN,
	/* Sets @value to the number of the file behind @fd. */
	PUPPET_NAME,
	PUPPET_RAISE,
	PUPPET_FAIL,

	/* Sets @memory to new memory of @count pages. */
	PUPPET_CREATE,
	/* Sets @memory, @first, and @value to the kind. @value says read-only. */
	PUPPET_REGISTER,
	/* Makes faults wait if @value, else get the access that they lack. */
	PUPPET_IGNORE_FAULTS,

	/* The rest act on @memory. */
	PUPPET_DESTROY,
	/* Arms @fd with @first and @count. @value says writable. */
	PUPPET_ARM,
	/* Sets the access @value to @first and @count, and @value to the result. */
	PUPPET_PROTECT,
	/* The same, but sets @value to whether the first word then changes. */
	PUPPET_FREEZE,
	/* The word at offset @address of the view. */
	PUPPET_PEEK,
	PUPPET_POKE,
	/* Sets @value to the sum of the first words of @first and @count. */
	PUPPET_SUM,
	/* Leaves @value, twice, as the loss write for offset @address. */
	PUPPET_ON_LOSS,
	/* Gives it back, and destroys it. */
	PUPPET_GIVE_BACK,
	/*
	 * One transfer for @count pages from @first, in steps of @size pages.
	 * It stores the bytes of @value that the mask @address has to the first
	 * word of each. Without a mask, it sets @value to that word of the first
	 * page less that of the last.
	 */
	PUPPET_TRANSFER,
};

struct puppet_report {
	/* Counts of the sessions of the whole forwarder. */
	uint64_t session, sessions_alive;
	uint64_t pid, thread;
	/* Counts of what the session has heard. */
	uint64_t faults, releases, mapped, unmapped, hanging;
	uint64_t fault_page, fault_write;
	uint64_t mapped_memory, mapped_address, unmapped_before_mapped;
	/* The file of the call, and the one that its ticket was made for. */
	uint64_t file, ticket;
	int64_t resume_error;
};

struct puppet_order {
	uint64_t verb;
	uint64_t memory, first, count;
	uint64_t address, size, value;
	int64_t fd;
	bool has_content;
	struct puppet_report report;
};

#define PUPPET_IOCTL _IOWR('P', 1, struct puppet_order)

#endif
