/* SPDX-License-Identifier: MIT */
/*
 * What a profile is made of. The oldest branch lists every row; each later one
 * lists only what differs from the branch before it.
 */
#ifndef TNR_ABI_PROFILE_H
#define TNR_ABI_PROFILE_H

#include "lib/abi/abi.h"

/* In ascending order of id. */
struct tnr_rows {
	const struct tnr_row *rows;
	size_t count;
};

struct tnr_abi {
	unsigned int branch;
	const struct tnr_abi *base;
	/* NULL for a table that has not changed. */
	const struct tnr_rows *tables[TNR_ABI_TABLES];
	/* 0 for what has not changed. */
	uint32_t layout[TNR_LAYOUTS];
};

extern const struct tnr_abi tnr_abi_r535, tnr_abi_r545, tnr_abi_r550,
	tnr_abi_r555, tnr_abi_r560, tnr_abi_r565, tnr_abi_r570, tnr_abi_r575,
	tnr_abi_r580, tnr_abi_r590, tnr_abi_r595, tnr_abi_r610;

/* Releases that came before their branch's ABI had settled. */
extern const struct tnr_abi tnr_abi_early_r535, tnr_abi_early_r550;

/* The tables of the oldest branch, each in a file of its own. */
extern const struct tnr_rows tnr_r535_escapes, tnr_r535_classes,
	tnr_r535_controls, tnr_r535_uvm;

#endif
