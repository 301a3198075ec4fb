/* SPDX-License-Identifier: MIT */
/*
 * Stands in for the socket and for the loop's waiting. Each frame lies in an
 * allocation of its own size, so that a read past its end is caught.
 */
#ifndef FUZZ_WIRE_H
#define FUZZ_WIRE_H

#include "lib/link/link.h"
#include "tests/fuzz/script.h"

/*
 * The frame that answers the oldest request: its error, and then a piece's
 * number, an offset and a value for each word that the driver changes.
 */
#define STEP_ANSWER 0x3ff

/* The link fails at the end of the script. */
void wire_start(struct tnr_link *link, struct tnr_loop *loop);
void wire_stop(void);

/* A client's tnr_dial() succeeds, with this machine. */
extern struct tnr_machine wire_machine;

/* Each target defines these. The first may change a frame before it arrives. */
void fuzz_adjust(uint32_t type, uint8_t *frame, size_t size);
void fuzz_act(const struct step *step);

#endif
