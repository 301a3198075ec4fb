// SPDX-License-Identifier: MIT
/* Hooks that open a path. */
#include "forwarder/preload/hook.h"
#include "forwarder/preload/pci.h"
#include "forwarder/preload/tree.h"

#include <fcntl.h>
#include <stdio.h>

/* On x86-64 a variadic argument arrives just as a named one does. */
TNR_HOOK(int, open, const char *path, int flags, mode_t mode)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);
	struct tnr_entry entry;

	if (tnr_tree_find(AT_FDCWD, path, &entry))
		return tnr_hook_return(tnr_tree_open(&entry, flags));
	return TNR_NEXT(open)(other ?: path, flags, mode);
}
TNR_HOOK_ALIAS(open64, open);

TNR_HOOK(int, openat, int at, const char *path, int flags, mode_t mode)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);
	struct tnr_entry entry;

	if (tnr_tree_find(at, path, &entry))
		return tnr_hook_return(tnr_tree_open(&entry, flags));
	return TNR_NEXT(openat)(at, other ?: path, flags, mode);
}
TNR_HOOK_ALIAS(openat64, openat);

/* What _FORTIFY_SOURCE makes of an open without a mode. */
TNR_HOOK(int, __open_2, const char *path, int flags)
{
	if (tnr_tree_covers(AT_FDCWD, path))
		return hook_open(path, flags, 0);
	return TNR_NEXT(__open_2)(path, flags);
}
TNR_HOOK_ALIAS(__open64_2, __open_2);

TNR_HOOK(int, __openat_2, int at, const char *path, int flags)
{
	if (tnr_tree_covers(at, path))
		return hook_openat(at, path, flags, 0);
	return TNR_NEXT(__openat_2)(at, path, flags);
}
TNR_HOOK_ALIAS(__openat64_2, __openat_2);

TNR_HOOK(int, creat, const char *path, mode_t mode)
{
	if (tnr_tree_covers(AT_FDCWD, path))
		return hook_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
	return TNR_NEXT(creat)(path, mode);
}
TNR_HOOK_ALIAS(creat64, creat);

static int flags_of(const char *mode)
{
	int flags = strchr(mode, 'e') ? O_CLOEXEC : 0;

	if (*mode != 'r')
		flags |= O_CREAT;
	if (strchr(mode, '+'))
		return flags | O_RDWR;
	return flags | (*mode == 'r' ? O_RDONLY : O_WRONLY);
}

TNR_HOOK(FILE *, fopen, const char *path, const char *mode)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);
	FILE *stream;
	int fd;

	if (!tnr_tree_covers(AT_FDCWD, path))
		return TNR_NEXT(fopen)(other ?: path, mode);

	fd = hook_open(path, flags_of(mode), 0);
	if (fd < 0)
		return NULL;
	stream = fdopen(fd, mode);
	if (!stream)
		tnr_syscall(SYS_close, fd);
	return stream;
}
TNR_HOOK_ALIAS(fopen64, fopen);

/* libc opens the path where no hook sees it, so it can only be refused. */
TNR_HOOK(FILE *, freopen, const char *path, const char *mode, FILE *stream)
{
	if (!tnr_tree_covers(AT_FDCWD, path))
		return TNR_NEXT(freopen)(path, mode, stream);
	errno = EACCES;
	return NULL;
}
TNR_HOOK_ALIAS(freopen64, freopen);
