// SPDX-License-Identifier: MIT
#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "forwarder/module/privilege.h"

/* The module asks for these anew with each process. */
#define FOR_MODULE (CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN))
/* Each connection reads the key, which may be another user's. */
#define FOR_KEY CAP_TO_MASK(CAP_DAC_READ_SEARCH)
/* Without it, each process's io_uring counts against RLIMIT_MEMLOCK. */
#define FOR_RINGS CAP_TO_MASK(CAP_IPC_LOCK)

int tnr_privilege_drop(void)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3
	};
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
	struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, held))
		return -errno;
	kept[0].permitted = kept[0].effective =
		held[0].permitted & (FOR_MODULE | FOR_KEY | FOR_RINGS);

	/* Otherwise root would get them all back with an exec. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_capset, &header, kept))
		return -errno;
	return 0;
}
