// SPDX-License-Identifier: MIT
#include "cli/store.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FOLDERS 8

char *tnr_user_store(void)
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

	if (cache && *cache == '/')
		return tnr_format("%s/tnr-vgpu/driver", cache);
	if (home && *home == '/')
		return tnr_format("%s/.cache/tnr-vgpu/driver", home);
	return NULL;
}

char *tnr_store_path(const char *copy, enum tnr_driver_file_id id,
		     const char *version)
{
	tnr_scoped char *name = tnr_driver_file_name(id, version);

	return tnr_format("%s/%s/%s", copy,
			  tnr_driver_files[id].program ? "bin" : "lib", name);
}

static void put_first(const char *variable, const char *folder,
		      const char *fallback)
{
	const char *rest = getenv(variable) ?: fallback;
	tnr_scoped char *list =
		tnr_format("%s%s%s", folder, *rest ? ":" : "", rest);

	setenv(variable, list, true);
}

void tnr_store_use_cached(const char *version)
{
	tnr_scoped char *store = tnr_user_store();
	tnr_scoped char *lib = tnr_format("%s/%s/lib", store ?: "", version);
	tnr_scoped char *bin = tnr_format("%s/%s/bin", store ?: "", version);

	if (!store || !tnr_exists(lib)) {
		/* Not unset, or an outer "run" would put its own back. */
		setenv("TNR_LIBRARY_PATH", "", true);
		return;
	}
	/* The preload library keeps this one in LD_LIBRARY_PATH. */
	setenv("TNR_LIBRARY_PATH", lib, true);
	put_first("LD_LIBRARY_PATH", lib, "");
	put_first("PATH", bin, "/usr/bin:/bin");
}

bool tnr_store_lock(const char *store)
{
	int fd;

	if (!tnr_make_folders(store))
		return false;
	fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB))
		return true;
	if (errno != EWOULDBLOCK)
		return tnr_cannot("lock", store);
	tnr_log("another 'tnr-vgpu libs' is changing %s: wait for it to end",
		store);
	return false;
}

char *tnr_store_new_copy(const char *store, const char *version)
{
	char *copy = tnr_format("%s/%s-XXXXXX", store, version);
	bool made = mkdtemp(copy) && !chmod(copy, 0755);
	tnr_scoped char *lib = tnr_format("%s/lib", copy);
	tnr_scoped char *bin = tnr_format("%s/bin", copy);

	if (made && !mkdir(lib, 0755) && !mkdir(bin, 0755))
		return copy;
	tnr_cannot("create a folder in", store);
	free(copy);
	return NULL;
}

static int remove_entry(const char *path, const struct stat *status tnr_unused,
			int type tnr_unused, struct FTW *place tnr_unused)
{
	return remove(path) && !tnr_cannot("remove", path);
}

static bool is_linked(const char *store, const char *name)
{
	DIR *folder = opendir(store);
	bool linked = !folder;
	char target[NAME_MAX + 1];
	struct dirent *entry;

	while (!linked && (entry = readdir(folder))) {
		ssize_t size = readlinkat(dirfd(folder), entry->d_name, target,
					  NAME_MAX);

		if (size < 0)
			continue;
		target[size] = '\0';
		linked = !strcmp(target, name) || !strcmp(entry->d_name, name);
	}
	if (folder)
		closedir(folder);
	return linked;
}

bool tnr_store_sweep(const char *store, bool all)
{
	DIR *folder = opendir(store);
	struct dirent *entry;
	bool swept = true;

	if (!folder)
		return tnr_cannot("read", store);
	while ((entry = readdir(folder))) {
		tnr_scoped char *path =
			tnr_format("%s/%s", store, entry->d_name);

		if (*entry->d_name != '.' &&
		    (all || !is_linked(store, entry->d_name)))
			swept &= !nftw(path, remove_entry, OPEN_FOLDERS,
				       FTW_DEPTH | FTW_PHYS);
	}
	closedir(folder);
	return swept;
}
