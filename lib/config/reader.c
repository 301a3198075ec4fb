// SPDX-License-Identifier: MIT
#include "lib/config/reader.h"
#include "lib/base/util.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Returns the folder's descriptor, and sets @lock to the file's byte. */
static int open_folder(const char *path, struct flock *lock)
{
	tnr_scoped char *real = realpath(path, NULL) ?: tnr_format("%s", path);
	const char *slash = strrchr(real, '/'),
		   *name = slash ? slash + 1 : real;

	lock->l_start = XXH32(name, strlen(name), 0);
	lock->l_len = 1;
	return open(dirname(real), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void tnr_config_become_reader(const char *path)
{
	struct flock lock = { .l_type = F_RDLCK };
	int fd = open_folder(path, &lock);

	if (fd >= 0 && fcntl(fd, F_SETLK, &lock))
		close(fd);
}

pid_t tnr_config_find_reader(const char *path)
{
	struct flock lock = { .l_type = F_WRLCK };
	int fd = open_folder(path, &lock);
	bool found;

	if (fd < 0)
		return 0;
	found = !fcntl(fd, F_GETLK, &lock) && lock.l_type != F_UNLCK;
	close(fd);
	return found && lock.l_pid > 0 ? lock.l_pid : 0;
}
