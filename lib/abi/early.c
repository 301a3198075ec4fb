// SPDX-License-Identifier: MIT
/* The first releases of two branches, where they differ from the rest. */
#include "lib/abi/rows.h"

/* clang-format off */
static const struct tnr_row r535_classes[] = {
	CHANNEL(0xc36f, VOLTA_CHANNEL_GPFIFO_A, 304),
	CHANNEL(0xc46f, TURING_CHANNEL_GPFIFO_A, 304),
	CHANNEL(0xc56f, AMPERE_CHANNEL_GPFIFO_A, 304),
	CHANNEL(0xc86f, HOPPER_CHANNEL_GPFIFO_A, 304),
};

static const struct tnr_row r550_uvm[] = {
	UVM(33, UVM_MAP_EXTERNAL_ALLOCATION, 1200, 1196,
		FIELDS(FD(1184), CLIENT(1188))),
	UVM(68, UVM_ALLOC_SEMAPHORE_POOL, 1184, 1176),
};
/* clang-format on */

const struct tnr_abi tnr_abi_early_r535 = {
	.branch = 535,
	.base = &tnr_abi_r535,
	.tables[TNR_ABI_CLASS] = DELTA(r535_classes),
};

const struct tnr_abi tnr_abi_early_r550 = {
	.branch = 550,
	.base = &tnr_abi_r550,
	.tables[TNR_ABI_UVM] = DELTA(r550_uvm),
};
