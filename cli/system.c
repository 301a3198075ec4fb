// SPDX-License-Identifier: MIT
#include "cli/system.h"
#include "lib/base/limit.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void tnr_print_hex(char *text, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

void tnr_spell_key(char text[TNR_KEY_TEXT_SIZE], const struct tnr_key *key)
{
	tnr_print_hex(text, key, sizeof(*key));
	text[TNR_KEY_TEXT_SIZE - 1] = '\n';
}

int tnr_create_key_file(const char *path, const struct tnr_key *key)
{
	int error,
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	char text[TNR_KEY_TEXT_SIZE];

	if (fd < 0)
		return -errno;
	tnr_spell_key(text, key);
	error = tnr_write_all(fd, text, sizeof(text)) && !fsync(fd) ? 0 :
								      -errno;
	explicit_bzero(text, sizeof(text));
	close(fd);
	if (error)
		unlink(path);
	return error;
}

char *tnr_user_path(const char *variable, const char *usual, const char *name)
{
	const char *folder = getenv(variable), *home = getenv("HOME");

	if (folder && *folder == '/')
		return tnr_format("%s/%s", folder, name);
	if (home && *home == '/')
		return tnr_format("%s/%s/%s", home, usual, name);
	return NULL;
}

char *tnr_own_path(void)
{
	static const char gone[] = " (deleted)";
	char path[PATH_MAX];
	ssize_t size = readlink("/proc/self/exe", path, sizeof(path));
	const ssize_t rest = size - strlen(gone);

	if (rest > 0 && !memcmp(path + rest, gone, strlen(gone)))
		size = rest;
	return size > 0 ? tnr_format("%.*s", (int)size, path) : NULL;
}

char *tnr_find_part(const char *name, const char *folder)
{
	tnr_scoped char *self = tnr_own_path();
	const char *folders[] = { ".", folder };
	const char *home = self ? dirname(self) : NULL;

	for (size_t i = 0; home && i < ARRAY_SIZE(folders); i++) {
		tnr_scoped char *path =
			tnr_format("%s/%s/%s", home, folders[i], name);

		if (!access(path, R_OK))
			return realpath(path, NULL);
	}
	return NULL;
}

bool tnr_exists(const char *path)
{
	return !access(path, F_OK);
}

bool tnr_cannot(const char *verb, const char *path)
{
	tnr_log("cannot %s %s: %s", verb, path,
		strerror(tnr_limit_explain(errno)));
	return false;
}

bool tnr_needs_root(const char *command)
{
	if (!geteuid())
		return false;
	tnr_log("%s needs root: run it with sudo", command);
	return true;
}

static bool execute(char **words, const posix_spawn_file_actions_t *actions)
{
	const char *program = words[0];
	tnr_scoped char *in_sbin = tnr_format("/sbin/%s", program);
	int status;
	pid_t pid;

	fflush(stdout);
	errno = posix_spawnp(&pid, program, actions, NULL, words, environ);
	/* su leaves a user's PATH in place. */
	if (errno == ENOENT)
		errno = posix_spawn(&pid, in_sbin, actions, NULL, words,
				    environ);
	if (errno || waitpid(pid, &status, 0) < 0)
		return tnr_cannot("run", program);
	return !status;
}

bool tnr_execute_words(char **words)
{
	return execute(words, NULL);
}

char *tnr_output_of(char **words)
{
	int fd = memfd_create("output", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	struct stat status;
	char *text = NULL;

	if (fd < 0) {
		tnr_cannot("run", words[0]);
		return NULL;
	}
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
	if (execute(words, &actions) && !fstat(fd, &status)) {
		text = tnr_zalloc(status.st_size + 1);
		if (pread(fd, text, status.st_size, 0) < 0)
			tnr_cannot("read the output of", words[0]);
	}
	posix_spawn_file_actions_destroy(&actions);
	close(fd);
	return text;
}

const char *tnr_module_advice(void)
{
	if (tnr_exists("/sys/module/nvidia/version"))
		return "NVIDIA's own module is loaded: unload it, or use 'tnr-vgpu run', which works beside it";
	return "as root: if 'modprobe tnr_vgpu' finds no module, install this kernel's headers and run 'dkms autoinstall'; if its key is rejected, enrol DKMS's key with mokutil";
}

bool tnr_make_folders(const char *path)
{
	tnr_scoped char *part = tnr_format("%s/", path);

	for (char *end = part; (end = strchr(end + 1, '/')); *end = '/') {
		*end = '\0';
		if (!tnr_exists(part) && mkdir(part, 0755) && errno != EEXIST)
			return tnr_cannot("create", part);
	}
	return true;
}

bool tnr_write_all(int fd, const void *data, size_t size)
{
	for (const char *next = data; size;) {
		ssize_t written = write(fd, next, size);

		if (written < 0)
			return false;
		next += written;
		size -= written;
	}
	return true;
}

bool tnr_flush_to_disk(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool flushed = (fd >= 0 && !syncfs(fd)) || tnr_cannot("write", path);

	if (fd >= 0)
		close(fd);
	return flushed;
}

bool tnr_replace_file(const char *path, const void *data, size_t size,
		      mode_t mode)
{
	tnr_scoped char *draft = tnr_format("%s.XXXXXX", path);
	tnr_scoped char *copy = tnr_format("%s", path);
	struct stat status;
	bool done;
	int fd;

	if (!stat(path, &status) && !S_ISREG(status.st_mode)) {
		tnr_log("cannot replace %s: it is not a regular file", path);
		return false;
	}
	if (!tnr_make_folders(dirname(copy)))
		return false;
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return tnr_cannot("write", path);

	done = tnr_write_all(fd, data, size) && !fchmod(fd, mode) &&
	       !fsync(fd) && !rename(draft, path);
	if (!done) {
		tnr_cannot("write", path);
		unlink(draft);
	}
	close(fd);
	return done;
}

bool tnr_replace_key_file(const char *path, const struct tnr_key *key)
{
	char text[TNR_KEY_TEXT_SIZE];
	bool done;

	tnr_spell_key(text, key);
	done = tnr_replace_file(path, text, sizeof(text), 0600);
	explicit_bzero(text, sizeof(text));
	return done;
}

bool tnr_replace_link(const char *path, const char *target)
{
	tnr_scoped char *draft = tnr_format("%s.new", path);

	unlink(draft);
	return (!symlink(target, draft) && !rename(draft, path)) ||
	       tnr_cannot("link", path);
}
