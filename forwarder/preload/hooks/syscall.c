// SPDX-License-Identifier: MIT
/* syscall(), for the calls that would otherwise get past a hook. */
#include "forwarder/preload/hooks/async.h"
#include "forwarder/preload/hooks/environment.h"
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/memory/memory.h"
#include "forwarder/preload/tree.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_device(int fd)
{
	struct tnr_identity identity;

	return tnr_descriptor_any_seen() &&
	       tnr_descriptor_identify(fd, &identity);
}

/*
 * Only calls that concern us go to their hooks: a library behind us may define
 * mmap() by syscall().
 */
TNR_HOOK(long, syscall, long number, long a, long b, long c, long d, long e,
	 long f)
{
	void *address = (void *)a;

	switch (number) {
	case SYS_open:
		if (tnr_tree_covers(AT_FDCWD, address))
			return open(address, b, c);
		break;
	case SYS_openat:
		if (tnr_tree_covers(a, (char *)b))
			return openat(a, (char *)b, c, d);
		break;
	case SYS_ioctl:
		if (_IOC_TYPE(b) != _IOC_TYPE(FIOCLEX) && is_device(a))
			return ioctl(a, b, c);
		break;
	case SYS_mmap:
		if ((!(d & MAP_ANONYMOUS) && is_device(e)) ||
		    ((d & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED &&
		     tnr_mapping_touches(address, b, TNR_MAPPING_ANY) &&
		     tnr_request_is_served()))
			return (long)mmap(address, b, c, d, e, f);
		break;
	case SYS_munmap:
		if (tnr_mapping_touches(address, b, TNR_MAPPING_ANY) &&
		    tnr_request_is_served())
			return munmap(address, b);
		break;
	case SYS_execve:
		c = (long)tnr_environment_for_child((char **)c);
		break;
	case SYS_execveat:
		d = (long)tnr_environment_for_child((char **)d);
		break;
	case SYS_io_setup:
		return tnr_hook_return(tnr_async_set_up(a, b));
	case SYS_io_destroy:
		return tnr_hook_return(tnr_async_destroy(a));
	case SYS_io_submit:
		return tnr_hook_return(tnr_async_submit(a, b, c));
	case SYS_io_getevents:
	case SYS_io_pgetevents:
		return tnr_async_reaped(
			TNR_NEXT(syscall)(number, a, b, c, d, e, f), d);
	case SYS_madvise:
		if (tnr_mapping_touches(address, b, TNR_MAPPING_TAKEN) &&
		    tnr_request_is_served())
			return madvise(address, b, c);
		break;
	}
	return TNR_NEXT(syscall)(number, a, b, c, d, e, f);
}
