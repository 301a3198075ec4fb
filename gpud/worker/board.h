/* SPDX-License-Identifier: MIT */
/*
 * A page on which workers that have the same host memory take turns: the GPUs of
 * any number of them may run, or else one's client may touch that memory. Who has
 * waited longest goes first. Nothing here waits, or needs the listener.
 *
 * Only the main thread uses it. All members have one key, and trust each other.
 */
#ifndef TNR_BOARD_H
#define TNR_BOARD_H

#include "lib/base/util.h"

enum tnr_party {
	TNR_PARTY_GPU,
	TNR_PARTY_CPU,
	TNR_PARTIES,
};

struct tnr_board;

/* Before the sandbox. Returns a file, or -1. */
int tnr_board_create(void);
/* For the process's life. Returns NULL if @file is no board, or a full one. */
struct tnr_board *tnr_board_join(int file, bool first);

/* Says since when our @party has waited, and whether it has its turn now. */
void tnr_board_post(struct tnr_board *board, enum tnr_party party,
		    uint64_t since, bool holds);
/* Whether another member is in its way, or has been asking since before @time. */
bool tnr_board_blocks(struct tnr_board *board, enum tnr_party party,
		      uint64_t time);
/* A member has died in its CPU's turn, and so may have lost stores. */
bool tnr_board_is_torn(const struct tnr_board *board);

#endif
