// SPDX-License-Identifier: MIT
/*
 * Hooks that list a folder. The application always gets one of libc's streams,
 * to which a listing adds our entries.
 */
#include "forwarder/preload/hooks/folder.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/pci.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define MAX_LISTINGS 64

struct listing {
	struct tnr_entry folder;
	/* If not, the stream is a stand-in that gives only "." and "..". */
	bool is_real;
	int stand_in;
	unsigned int cursor;
	struct dirent entry;
};

/* Whoever sets a stream owns the listing of the same index. */
static DIR *_Atomic streams[MAX_LISTINGS];
static struct listing listings[MAX_LISTINGS];
static atomic_uint listing_count;

static int find_slot(const DIR *stream)
{
	for (int i = 0; listing_count && i < MAX_LISTINGS; i++)
		if (streams[i] == stream)
			return i;
	return -1;
}

bool tnr_folder_identify(int fd, struct tnr_entry *folder)
{
	for (int i = 0; listing_count && i < MAX_LISTINGS; i++)
		if (streams[i] && listings[i].stand_in == fd) {
			*folder = listings[i].folder;
			return true;
		}
	return false;
}

static bool add_listing(DIR *stream, const struct listing *model)
{
	for (int i = 0; i < MAX_LISTINGS; i++) {
		DIR *none = NULL;

		if (!atomic_compare_exchange_strong(&streams[i], &none, stream))
			continue;
		listings[i] = *model;
		listing_count++;
		return true;
	}
	return false;
}

TNR_HOOK(int, closedir, DIR *stream)
{
	int slot = stream ? find_slot(stream) : -1;

	if (slot >= 0) {
		listings[slot].stand_in = -1;
		streams[slot] = NULL;
		listing_count--;
	}
	return TNR_NEXT(closedir)(stream);
}

TNR_HOOK(DIR *, opendir, const char *path)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);
	struct listing listing;
	DIR *stream;

	listing.cursor = 0;
	listing.is_real = !tnr_tree_find(AT_FDCWD, path, &listing.folder);
	if (listing.is_real && !tnr_tree_extends(path, &listing.folder))
		return TNR_NEXT(opendir)(other ?: path);

	if (!listing.is_real && listing.folder.kind != TNR_ENTRY_FOLDER) {
		errno = listing.folder.kind == TNR_ENTRY_MISSING ? ENOENT :
								   ENOTDIR;
		return NULL;
	}
	stream = TNR_NEXT(opendir)(listing.is_real ? path : "/");
	if (!stream)
		return NULL;
	listing.stand_in = listing.is_real ? -1 : dirfd(stream);
	if (add_listing(stream, &listing))
		return stream;
	hook_closedir(stream);
	errno = EMFILE;
	return NULL;
}

TNR_HOOK(int, scandir, const char *path, struct dirent ***list, void *filter,
	 void *order)
{
	tnr_scoped char *other = TNR_PCI_REDIRECT(path);

	return TNR_NEXT(scandir)(other ?: path, list, filter, order);
}
TNR_HOOK_ALIAS(scandir64, scandir);

static bool is_shown(const struct listing *listing, const char *name)
{
	if (listing->is_real)
		return strncmp(name, "nvidia", strlen("nvidia"));
	return !strcmp(name, ".") || !strcmp(name, "..");
}

static struct dirent *next_of_ours(struct listing *listing)
{
	struct dirent *entry = &listing->entry;
	int saved_errno = errno;
	struct tnr_entry child;
	struct stat status;
	const char *name = tnr_tree_next_child(listing->folder.path,
					       &listing->cursor, &child);

	errno = saved_errno;
	if (!name || tnr_tree_stat(&child, &status))
		return NULL;
	*entry = (struct dirent){ .d_ino = status.st_ino,
				  .d_reclen = sizeof(*entry),
				  .d_type = IFTODT(status.st_mode) };
	snprintf(entry->d_name, sizeof(entry->d_name), "%s", name);
	return entry;
}

TNR_HOOK(struct dirent *, readdir, DIR *stream)
{
	int slot = find_slot(stream);
	struct dirent *entry;

	while ((entry = TNR_NEXT(readdir)(stream)))
		if (slot < 0 || is_shown(&listings[slot], entry->d_name))
			return entry;
	return slot < 0 ? NULL : next_of_ours(&listings[slot]);
}
TNR_HOOK_ALIAS(readdir64, readdir);

TNR_HOOK(void, rewinddir, DIR *stream)
{
	int slot = find_slot(stream);

	if (slot >= 0)
		listings[slot].cursor = 0;
	TNR_NEXT(rewinddir)(stream);
}
