// SPDX-License-Identifier: MIT
#include "cli/store.h"
#include "cli/groups.h"
#include "cli/icd.h"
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

#define LOCK_FILE ".lock"
#define OPEN_FOLDERS 8

char *tnr_user_store(void)
{
	return tnr_user_path("XDG_CACHE_HOME", ".cache", "tnr-vgpu/driver");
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

	if (strcspn(rest, ":") != strlen(folder) ||
	    strncmp(rest, folder, strlen(folder)) != 0)
		setenv(variable, list, true);
}

static void show_icds(const char *copy)
{
	for (const struct tnr_icd *icd = tnr_icds; icd->name; icd++) {
		tnr_scoped char *path = tnr_icd_path(icd, copy);
		tnr_scoped char *folder =
			tnr_format("%s/%s", copy, icd->listed);

		if (!tnr_exists(path) || tnr_icd_is_on_system(icd))
			continue;
		if (icd->usual_list)
			put_first(icd->variable, folder, icd->usual_list);
		else
			setenv(icd->variable, folder, false);
	}
}

void tnr_store_use_cached(const char *version)
{
	tnr_scoped char *store = tnr_user_store();
	tnr_scoped char *copy = tnr_format("%s/%s", store ?: "", version);
	tnr_scoped char *lib = tnr_format("%s/lib", copy);
	tnr_scoped char *bin = tnr_format("%s/bin", copy);

	if (!store || !tnr_exists(lib)) {
		/* Not unset, or an outer "run" would put its own back. */
		setenv("TNR_LIBRARY_PATH", "", true);
		return;
	}
	/* The preload library keeps this one in LD_LIBRARY_PATH. */
	setenv("TNR_LIBRARY_PATH", lib, true);
	put_first("LD_LIBRARY_PATH", lib, "");
	put_first("PATH", bin, "/usr/bin:/bin");
	show_icds(copy);
}

static bool wait_for_lock(int fd, const char *store)
{
	if (!flock(fd, LOCK_EX | LOCK_NB))
		return true;
	if (errno != EWOULDBLOCK)
		return false;
	tnr_log("waiting for another tnr-vgpu, which is changing %s", store);
	return !flock(fd, LOCK_EX);
}

/* On NFS, only the lock of a file that is open for writing binds other machines. */
int tnr_store_lock(const char *store)
{
	tnr_scoped char *path = tnr_format("%s/" LOCK_FILE, store);
	struct stat status = { 0 };
	int fd = -1;

	/* Whoever had it may have removed the store. */
	while (!status.st_nlink && tnr_make_folders(store)) {
		if (fd >= 0)
			close(fd);
		fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (fd < 0 || !wait_for_lock(fd, store) || fstat(fd, &status)) {
			tnr_cannot("lock", store);
			break;
		}
	}
	if (status.st_nlink)
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

bool tnr_store_remove(const char *store)
{
	tnr_scoped char *lock = tnr_format("%s/" LOCK_FILE, store);

	return tnr_store_sweep(store, true) && tnr_groups_save(store, 0) &&
	       ((!unlink(lock) && !rmdir(store)) ||
		tnr_cannot("remove", store));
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

bool tnr_remove_tree(const char *path)
{
	return !nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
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
			swept &= tnr_remove_tree(path);
	}
	closedir(folder);
	return swept;
}
