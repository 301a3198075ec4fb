/* SPDX-License-Identifier: MIT */
/*
 * Large copies between ordinary memory and the GPU. libcuda passes those through
 * 2 MiB of pinned memory, and so moves no more than that in a round trip. This
 * does the same with a longer ring, by documented calls alone. Whatever it
 * declines, libcuda does: nothing but speed depends on it.
 */
#ifndef TNR_PRELOAD_CUDA_COPY_H
#define TNR_PRELOAD_CUDA_COPY_H

#include "lib/base/util.h"

struct tnr_copy {
	uint64_t to, from;
	size_t size;
	/* Never NULL. */
	void *stream;
	enum {
		TNR_COPY_EITHER,
		TNR_COPY_UP,
		TNR_COPY_DOWN
	} way;
	bool async;
};

#define TNR_COPY_DECLINED (-1)

/* Returns that, having copied nothing; or else CUDA's result. */
int tnr_copy_run(const struct tnr_copy *copy);

#endif
