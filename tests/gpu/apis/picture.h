/* SPDX-License-Identifier: MIT */
/* The frame that both graphics APIs draw: a triangle over half of the picture. */
#ifndef TNR_GPU_PICTURE_H
#define TNR_GPU_PICTURE_H

#include "tests/gpu/case.h"

#define SIDE 256
#define PICTURE_BYTES (sizeof(uint32_t) * SIDE * SIDE)
#define BACKGROUND 0xffff0000u

/* A pixel of the triangle holds its own place and the frame's number. */
static inline uint32_t check_picture(const uint32_t *pixels, uint32_t frame)
{
	uint32_t sum = 0;

	for (uint32_t i = 0; i < SIDE * SIDE; i++) {
		uint32_t x = i % SIDE, y = i / SIDE;
		uint32_t drawn = 0xff000000u | frame << 16 | y << 8 | x;
		uint32_t right = x + y < SIDE ? drawn : BACKGROUND;

		sum = sum * 31 + pixels[i];
		/* The APIs leave open whose the pixels on the edge are. */
		if (x + y == SIDE - 1 && pixels[i] == BACKGROUND)
			continue;
		EXPECT(pixels[i] == right,
		       "frame %u has %#x at %u, %u, and not %#x", frame,
		       pixels[i], x, y, right);
	}
	return sum;
}

static inline void expect_picture(const uint32_t *pixels, uint32_t frame)
{
	printf("result frame %u: %#x\n", frame, check_picture(pixels, frame));
}

#endif
