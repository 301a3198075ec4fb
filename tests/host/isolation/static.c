// SPDX-License-Identifier: MIT
/* Linked statically. Prints what the kernel says to some calls on a file. */
#include "lib/abi/nvidia.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fb.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

static const char *answer(int fd, unsigned long request)
{
	char argument[256] = "";

	return ioctl(fd, request, argument) ? strerrorname_np(errno) : "0";
}

int main(int argc, char **argv)
{
	int fd = open(argv[argc - 1], O_RDWR);

	printf("%s %s %s\n",
	       answer(fd, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_ALLOC, char[48])),
	       answer(fd, UVM_INITIALIZE), answer(fd, FBIOGET_VSCREENINFO));
	return 0;
}
