// SPDX-License-Identifier: MIT
/* Branch 535, on which all the others build. */
#include "lib/abi/profile.h"

const struct tnr_abi tnr_abi_r535 = {
	.branch = 535,
	.tables[TNR_ABI_ESCAPE] = &tnr_r535_escapes,
	.tables[TNR_ABI_CLASS] = &tnr_r535_classes,
	.tables[TNR_ABI_CONTROL] = &tnr_r535_controls,
	.tables[TNR_ABI_UVM] = &tnr_r535_uvm,
	.layout[TNR_LAYOUT_USERD_MEMORY_AT] = 32,
	.layout[TNR_LAYOUT_USERD_OFFSET_AT] = 64,
	.layout[TNR_LAYOUT_SAMPLE_SIZE] = 472,
	.layout[TNR_LAYOUT_SAMPLE_ENGINES] = 4,
	.layout[TNR_LAYOUT_SAMPLE_ENGINE_SIZE] = 116,
	.layout[TNR_LAYOUT_UVM_NO_PAGEABLE] = 0x1,
};
