#version 450
// SPDX-License-Identifier: MIT
layout(location = 0) flat out int frame;

void main()
{
	frame = gl_InstanceIndex;
	gl_Position = vec4(gl_VertexIndex == 1 ? 1 : -1, gl_VertexIndex == 2 ? 1 : -1, 0, 1);
}
