#version 450
// SPDX-License-Identifier: MIT
layout(location = 0) flat in int frame;
layout(location = 0) out vec4 color;

void main()
{
	color = vec4(floor(gl_FragCoord.xy), frame, 255) / 255;
}
