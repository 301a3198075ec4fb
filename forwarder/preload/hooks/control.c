// SPDX-License-Identifier: MIT
/* Hooks that control or close a descriptor. */
#include "forwarder/preload/call.h"
#include "forwarder/preload/file.h"

#include <linux/close_range.h>
#include <sys/ioctl.h>

/*
 * Until a process has met a device, it looks for one only when the socket has
 * refused a request. Requests of the terminal's type include those that the
 * kernel serves for every file, such as FIOCLEX.
 */
TNR_HOOK(int, ioctl, int fd, unsigned long request, void *argument)
{
	bool look_first = tnr_descriptor_any_seen();
	struct tnr_identity identity;
	int result;

	if (_IOC_TYPE(request) == _IOC_TYPE(FIOCLEX))
		return TNR_NEXT(ioctl)(fd, request, argument);

	if (!look_first || !tnr_descriptor_identify(fd, &identity)) {
		result = TNR_NEXT(ioctl)(fd, request, argument);
		if (result >= 0 || look_first ||
		    !tnr_descriptor_identify(fd, &identity))
			return result;
	}
	return tnr_hook_return(
		tnr_call_ioctl(fd, &identity, request, (uintptr_t)argument));
}

static int bell_within(unsigned int first, unsigned int last)
{
	return tnr_thread_is_ours ? -1 : tnr_request_bell_within(first, last);
}

TNR_HOOK(int, close, int fd)
{
	struct tnr_identity identity;
	bool foreign = tnr_file_is_foreign(fd, &identity);
	int result;

	if (bell_within(fd, fd) >= 0)
		return tnr_hook_return(-EBADF);

	result = TNR_NEXT(close)(fd);
	if (foreign)
		tnr_file_closed(&identity);
	return result;
}

/* Returns whether tnr_file_closed() must follow. */
static bool prepare_to_replace(int fd, struct tnr_identity *identity)
{
	if (bell_within(fd, fd) >= 0)
		tnr_request_move_bell();
	return tnr_file_is_foreign(fd, identity);
}

TNR_HOOK(int, dup2, int from, int to)
{
	struct tnr_identity identity;
	bool foreign = prepare_to_replace(to, &identity);
	int result = TNR_NEXT(dup2)(from, to);

	if (foreign && result >= 0)
		tnr_file_closed(&identity);
	return result;
}

TNR_HOOK(int, dup3, int from, int to, int flags)
{
	struct tnr_identity identity;
	bool foreign = prepare_to_replace(to, &identity);
	int result = TNR_NEXT(dup3)(from, to, flags);

	if (foreign && result >= 0)
		tnr_file_closed(&identity);
	return result;
}

TNR_HOOK(int, close_range, unsigned int first, unsigned int last, int flags)
{
	int bell = bell_within(first, last);

	if (bell < 0 || flags & CLOSE_RANGE_CLOEXEC)
		return TNR_NEXT(close_range)(first, last, flags);

	if (first < (unsigned int)bell &&
	    TNR_NEXT(close_range)(first, bell - 1, flags))
		return -1;
	if (last > (unsigned int)bell)
		return TNR_NEXT(close_range)(bell + 1, last, flags);
	return 0;
}

TNR_HOOK(void, closefrom, int first)
{
	if (bell_within(first, ~0U) < 0 || hook_close_range(first, ~0U, 0))
		TNR_NEXT(closefrom)(first);
}
