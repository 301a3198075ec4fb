/* SPDX-License-Identifier: MIT */
/*
 * The preload port is tested with a puppet in place of the forwarder's core.
 * Each ioctl orders it to use one operation of the port.
 */
#ifndef PUPPET_H
#define PUPPET_H

#include "forwarder/port.h"

#include <sys/ioctl.h>

#define PUPPET_MINOR 3
#define PUPPET_SHAREABLE "memfd:shareable"
#define PUPPET_FAREWELL "the session is destroyed\n"

enum verb {
	/* Adds 1 to each of @count bytes at @address. */
	INCREMENT,
	/* Sets @value to the ticket of the descriptor @value. */
	NAME_FD,
	/* Sets @memory to @count new pages, and arms them; writable if @value. */
	CREATE,
	/* Registers @count bytes at @address; sets @memory, @first, @value. */
	REGISTER,
	DESTROY,
	/* And destroys it. */
	GIVE_BACK,
	/*
	 * At one instant, stores @value to each odd word of the pages @first and
	 * @count.
	 */
	STORE,
	/* At one instant, copies those; sets @first and @count to their word 1. */
	COPY_OUT,
	/* Sets the access @value, and then @value to what protect() returned. */
	PROTECT,
	/* The first word of page @first, through the view. */
	PEEK,
	POKE,
	/* Leaves @value to the first word of page @first. */
	ON_LOSS,
	RAISE_EVENT,
	FAIL_SESSION,
	/* Sets @value to the counter @value. */
	COUNT,
};

/* In @value after REGISTER, beside the kind. */
#define HAS_CONTENT 0x100

enum counter {
	FAULTS,
	RELEASES,
	UNMAPS,
	LAST_MAPPED,
	LAST_THREAD,
	COUNTERS
};

struct order {
	uint64_t verb, memory, first, count, address, value;
};

#define ORDER _IOWR('F', 1, struct order)

#endif
