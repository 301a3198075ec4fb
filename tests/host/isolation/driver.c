// SPDX-License-Identifier: MIT
/* Stands for libcuda. Only the remote node is a device. */
#include "tests/host/isolation/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool was_remote;

static bool is_device(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && !close(fd) && S_ISCHR(status.st_mode);
}

bool driver_is_remote(void)
{
	return is_device(open("/dev/nvidiactl", O_RDWR));
}

static __attribute__((constructor)) void initialise(void)
{
	/* Through a pointer, which is not bound as a call is. */
	typeof(open64) *volatile pointer = open64;

	was_remote = is_device(pointer("/dev/nvidiactl", O_RDWR));
}

bool driver_was_remote(void)
{
	return was_remote;
}

bool driver_looks_up_remote(void)
{
	typeof(open) *found = dlsym(RTLD_DEFAULT, "open");

	return is_device(found("/dev/nvidiactl", O_RDWR));
}

bool is_driver(void)
{
	return true;
}

bool driver_uses_own_name(void)
{
	return is_driver();
}

bool driver_uses_heap(void)
{
	void *volatile block = malloc(1), *volatile larger = realloc(block, 99);

	free(larger ?: block);
	return true;
}
