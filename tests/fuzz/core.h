/* SPDX-License-Identifier: MIT */
/*
 * The actions in a script for the forwarder's core. Memories are numbered as
 * they were made, also in gpud's frames, whose ids are hard to guess.
 */
#ifndef FUZZ_CORE_H
#define FUZZ_CORE_H

#include "tests/fuzz/wire.h"

/* Where the bytes of a STEP_IOCTL lie, after its arguments. */
#define ARGUMENT_ADDRESS 0x10000

enum {
	STEP_OPEN = STEP_WAIT + 1, /* file */
	STEP_CLOSE, /* file */
	STEP_IOCTL, /* file, request */
	STEP_MAP_UVM, /* pages, address */
	STEP_UNMAP, /* memory */
	STEP_FAULT, /* memory, page, whether it writes */
	STEP_STORE, /* memory, offset, words */
};

/* A file's number is its descriptor too. All above these are of the GPU. */
enum {
	FILE_CTL = 1,
	FILE_UVM,
	FILE_GPU
};

#endif
