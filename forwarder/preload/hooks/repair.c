// SPDX-License-Identifier: MIT
/*
 * NVIDIA's libraries remove and create device nodes that do not look right. The
 * paths that we cover may be a real driver's, so nothing may change them. The
 * libraries carry on, as they do for a user who is not root.
 */
#include "forwarder/preload/hook.h"
#include "forwarder/preload/tree.h"

#include <fcntl.h>

#define HOOK_REFUSED(name, at, arguments, ...)          \
	TNR_HOOK(int, name, __VA_ARGS__)                \
	{                                               \
		if (tnr_tree_covers(at, path))          \
			return tnr_hook_return(-EPERM); \
		return TNR_NEXT(name) arguments;        \
	}

/* clang-format off */
HOOK_REFUSED(mknod, AT_FDCWD, (path, mode, device),
	     const char *path, mode_t mode, dev_t device)
HOOK_REFUSED(mknodat, at, (at, path, mode, device),
	     int at, const char *path, mode_t mode, dev_t device)
HOOK_REFUSED(mkdir, AT_FDCWD, (path, mode),
	     const char *path, mode_t mode)
HOOK_REFUSED(mkdirat, at, (at, path, mode),
	     int at, const char *path, mode_t mode)
HOOK_REFUSED(symlink, AT_FDCWD, (target, path),
	     const char *target, const char *path)
HOOK_REFUSED(symlinkat, at, (target, at, path),
	     const char *target, int at, const char *path)
HOOK_REFUSED(chmod, AT_FDCWD, (path, mode),
	     const char *path, mode_t mode)
HOOK_REFUSED(fchmodat, at, (at, path, mode, flags),
	     int at, const char *path, mode_t mode, int flags)
HOOK_REFUSED(chown, AT_FDCWD, (path, user, group),
	     const char *path, uid_t user, gid_t group)
HOOK_REFUSED(lchown, AT_FDCWD, (path, user, group),
	     const char *path, uid_t user, gid_t group)
HOOK_REFUSED(fchownat, at, (at, path, user, group, flags),
	     int at, const char *path, uid_t user, gid_t group, int flags)
HOOK_REFUSED(unlink, AT_FDCWD, (path), const char *path)
HOOK_REFUSED(unlinkat, at, (at, path, flags),
	     int at, const char *path, int flags)
HOOK_REFUSED(remove, AT_FDCWD, (path), const char *path)
HOOK_REFUSED(rmdir, AT_FDCWD, (path), const char *path)
/* clang-format on */

/* Programs built for glibc before 2.33 call these instead. */
TNR_HOOK(int, __xmknod, int version tnr_unused, const char *path, mode_t mode,
	 dev_t *device)
{
	return hook_mknod(path, mode, *device);
}

TNR_HOOK(int, __xmknodat, int version tnr_unused, int at, const char *path,
	 mode_t mode, dev_t *device)
{
	return hook_mknodat(at, path, mode, *device);
}
