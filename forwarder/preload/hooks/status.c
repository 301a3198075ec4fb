// SPDX-License-Identifier: MIT
/* Hooks that ask about a path or a descriptor. */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/hooks/folder.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/pci.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>

/* Sets @entry if @fd, of which the kernel says @mode, stands for one of ours. */
static bool is_ours(int fd, mode_t mode, struct tnr_entry *entry)
{
	struct tnr_identity identity;

	if (S_ISDIR(mode))
		return !tnr_thread_is_ours && tnr_folder_identify(fd, entry);
	if (!S_ISSOCK(mode) || !tnr_descriptor_identify(fd, &identity))
		return false;
	tnr_tree_node_entry(identity.node, entry);
	return true;
}

static bool is_empty(const char *path)
{
	return !path || !*path;
}

TNR_HOOK(int, stat, const char *path, struct stat *status)
{
	struct tnr_entry entry;

	if (tnr_tree_find(AT_FDCWD, path, &entry))
		return tnr_hook_return(tnr_tree_stat(&entry, status));
	return TNR_NEXT(stat)(path, status);
}
TNR_HOOK_ALIAS(stat64, stat);

TNR_HOOK(int, lstat, const char *path, struct stat *status)
{
	struct tnr_entry entry;

	if (tnr_tree_find(AT_FDCWD, path, &entry))
		return tnr_hook_return(tnr_tree_stat(&entry, status));
	return TNR_NEXT(lstat)(path, status);
}
TNR_HOOK_ALIAS(lstat64, lstat);

TNR_HOOK(int, fstat, int fd, struct stat *status)
{
	int result = TNR_NEXT(fstat)(fd, status);
	struct tnr_entry entry;

	if (!result && is_ours(fd, status->st_mode, &entry))
		tnr_tree_stat(&entry, status);
	return result;
}
TNR_HOOK_ALIAS(fstat64, fstat);

TNR_HOOK(int, fstatat, int at, const char *path, struct stat *status, int flags)
{
	struct tnr_entry entry;
	int result;

	if (tnr_tree_find(at, path, &entry))
		return tnr_hook_return(tnr_tree_stat(&entry, status));

	result = TNR_NEXT(fstatat)(at, path, status, flags);
	if (!result && is_empty(path) && is_ours(at, status->st_mode, &entry))
		tnr_tree_stat(&entry, status);
	return result;
}
TNR_HOOK_ALIAS(fstatat64, fstatat);

/* Programs built for glibc before 2.33, as NVIDIA's are, call these instead. */
TNR_HOOK(int, __xstat, int version tnr_unused, const char *path,
	 struct stat *status)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);

	return hook_stat(other ?: path, status);
}
TNR_HOOK_ALIAS(__xstat64, __xstat);

TNR_HOOK(int, __lxstat, int version tnr_unused, const char *path,
	 struct stat *status)
{
	return hook_lstat(path, status);
}
TNR_HOOK_ALIAS(__lxstat64, __lxstat);

TNR_HOOK(int, __fxstat, int version tnr_unused, int fd, struct stat *status)
{
	return hook_fstat(fd, status);
}
TNR_HOOK_ALIAS(__fxstat64, __fxstat);

TNR_HOOK(int, __fxstatat, int version tnr_unused, int at, const char *path,
	 struct stat *status, int flags)
{
	return hook_fstatat(at, path, status, flags);
}
TNR_HOOK_ALIAS(__fxstatat64, __fxstatat);

static int extended_status(const struct tnr_entry *entry, struct statx *out)
{
	struct stat status;
	int error = tnr_tree_stat(entry, &status);

	if (error)
		return error;
	*out = (struct statx){ .stx_mask = STATX_BASIC_STATS,
			       .stx_blksize = status.st_blksize,
			       .stx_nlink = status.st_nlink,
			       .stx_mode = status.st_mode,
			       .stx_ino = status.st_ino,
			       .stx_rdev_major = major(status.st_rdev),
			       .stx_rdev_minor = minor(status.st_rdev),
			       .stx_dev_major = major(status.st_dev),
			       .stx_dev_minor = minor(status.st_dev) };
	return 0;
}

TNR_HOOK(int, statx, int at, const char *path, int flags, unsigned int mask,
	 struct statx *status)
{
	struct tnr_entry entry;
	int result;

	if (tnr_tree_find(at, path, &entry))
		return tnr_hook_return(extended_status(&entry, status));

	result = TNR_NEXT(statx)(at, path, flags, mask, status);
	if (!result && is_empty(path) && is_ours(at, status->stx_mode, &entry))
		extended_status(&entry, status);
	return result;
}

TNR_HOOK(int, access, const char *path, int mode)
{
	struct tnr_entry entry;

	if (tnr_tree_find(AT_FDCWD, path, &entry))
		return tnr_hook_return(tnr_tree_access(&entry, mode));
	return TNR_NEXT(access)(path, mode);
}

TNR_HOOK(int, euidaccess, const char *path, int mode)
{
	if (tnr_tree_covers(AT_FDCWD, path))
		return hook_access(path, mode);
	return TNR_NEXT(euidaccess)(path, mode);
}
TNR_HOOK_ALIAS(eaccess, euidaccess);

TNR_HOOK(int, faccessat, int at, const char *path, int mode, int flags)
{
	struct tnr_entry entry;

	if (tnr_tree_find(at, path, &entry))
		return tnr_hook_return(tnr_tree_access(&entry, mode));
	return TNR_NEXT(faccessat)(at, path, mode, flags);
}

/* Fails with @error if the entry exists. */
static int lacks(const struct tnr_entry *entry, int error)
{
	return tnr_hook_return(entry->kind == TNR_ENTRY_MISSING ? -ENOENT :
								  error);
}

TNR_HOOK(ssize_t, readlink, const char *path, char *target, size_t room)
{
	struct tnr_entry entry;
	ssize_t size;
	int fd;

	if (tnr_tree_find(AT_FDCWD, path, &entry))
		return lacks(&entry, -EINVAL);

	size = TNR_NEXT(readlink)(path, target, room);
	if (size > 0 && *target == 's' &&
	    sscanf(path, "/proc/self/fd/%d", &fd) == 1 &&
	    is_ours(fd, S_IFSOCK, &entry)) {
		memset(target, 0, size);
		size = tnr_min(room, strlen(entry.path));
		memcpy(target, entry.path, size);
	}
	return size;
}

char *__realpath_chk(const char *path, char *resolved, size_t room);

/* dlsym() may give the oldest realpath(), which does not allocate. This is the newest. */
TNR_HOOK(char *, realpath, const char *path, char *resolved)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);

	return __realpath_chk(other ?: path, resolved, PATH_MAX);
}

/* ls -l complains unless these agree that the path exists. */
#define HOOK_ATTRIBUTE(name, parameters, ...)              \
	TNR_HOOK(ssize_t, name, __VA_ARGS__)               \
	{                                                  \
		struct tnr_entry entry;                    \
                                                           \
		if (tnr_tree_find(AT_FDCWD, path, &entry)) \
			return lacks(&entry, -ENOTSUP);    \
		return TNR_NEXT(name) parameters;          \
	}

/* clang-format off */
HOOK_ATTRIBUTE(getxattr, (path, key, value, size),
	       const char *path, const char *key, void *value, size_t size)
HOOK_ATTRIBUTE(lgetxattr, (path, key, value, size),
	       const char *path, const char *key, void *value, size_t size)
HOOK_ATTRIBUTE(listxattr, (path, keys, size),
	       const char *path, char *keys, size_t size)
HOOK_ATTRIBUTE(llistxattr, (path, keys, size),
	       const char *path, char *keys, size_t size)
/* clang-format on */
