#version 450
// SPDX-License-Identifier: MIT
layout(local_size_x = 256) in;
layout(binding = 0) buffer Data { uint words[]; };

void main()
{
	uint i = gl_GlobalInvocationID.x;

	words[i] = 3 * words[i] + i;
}
