// SPDX-License-Identifier: MIT
#include "forwarder/preload/tree.h"
#include "forwarder/preload/call.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "forwarder/preload/service.h"
#include "lib/abi/mig.h"
#include "lib/abi/pci.h"
#include "lib/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define NVIDIA_MAJOR 195
/* Set aside for local use, so no driver of this machine was given it. */
#define UVM_MAJOR 120
#define MIG_MAJOR 121

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

#define DEVICES_HEADING "Character devices:"
#define SYS_MODULE "/sys/module/nvidia"

static const char *const covered_prefixes[] = {
	"/dev/nvidia",
	"/dev/char/" TEXT(NVIDIA_MAJOR) ":",
	"/dev/char/" TEXT(UVM_MAJOR) ":",
	"/dev/char/" TEXT(MIG_MAJOR) ":",
	"/proc/driver/nvidia",
	SYS_MODULE,
	"/usr/bin/nvidia-modprobe",
};

/* Without these, the libraries as root have modprobe load the real driver. */
static const char *const module_states[] = {
	SYS_MODULE "/initstate",
	SYS_MODULE "_uvm/initstate",
};

/* Older libraries look for the modules here instead. */
static const struct list {
	const char *path;
	const char *text;
} lists[] = {
	{ "/proc/modules",
	  "nvidia_uvm 0 0 - Live 0x0\nnvidia 0 0 - Live 0x0\n" },
	/* clang-format off */
	{ "/proc/devices", DEVICES_HEADING "\n"
			   TEXT(UVM_MAJOR) " nvidia-uvm\n"
			   TEXT(MIG_MAJOR) " nvidia-caps\n"
			   TEXT(NVIDIA_MAJOR) " nvidia\n"
			   TEXT(NVIDIA_MAJOR) " nvidiactl\n" },
	/* clang-format on */
};

static const struct list *find_list(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (!strcmp(lists[i].path, path))
			return &lists[i];
	return NULL;
}

/* ---- Paths ---- */

static long folder_path(int at, char *path)
{
	char link[48];

	if (at == AT_FDCWD)
		return tnr_syscall(SYS_getcwd, path, TNR_TREE_PATH_SIZE) - 1;
	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", at);
	return tnr_syscall(SYS_readlink, link, path, TNR_TREE_PATH_SIZE);
}

/* Follows no symbolic link. Fails for a path too long to be one of ours. */
static bool normalise(int at, const char *path, char *normal)
{
	long size = *path == '/' ? 0 : folder_path(at, normal);

	if (size < 0 || size >= TNR_TREE_PATH_SIZE)
		return false;
	if (size == 1)
		size = 0;

	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");

		if (length == 2 && tnr_starts(path, "..")) {
			while (size && normal[--size] != '/')
				;
		} else if (length != 1 || *path != '.') {
			if (size + 1 + length >= TNR_TREE_PATH_SIZE)
				return false;
			normal[size++] = '/';
			memcpy(normal + size, path, length);
			size += length;
		}
		path += length;
	}
	normal[size] = '\0';
	return true;
}

static bool is_wanted(void)
{
	return !tnr_env_is(TNR_PCI_ONLY_VARIABLE, "1");
}

static bool is_covered(int at, const char *path, char *normal)
{
	if (tnr_thread_is_ours || !path ||
	    !(strstr(path, "nvidia") || strstr(path, "proc/") ||
	      strstr(path, "char/")) ||
	    !is_wanted() || !normalise(at, path, normal))
		return false;

	for (size_t i = 0; i < ARRAY_SIZE(covered_prefixes); i++)
		if (tnr_starts(normal, covered_prefixes[i]))
			return true;
	return find_list(normal);
}

bool tnr_tree_covers(int at, const char *path)
{
	char normal[TNR_TREE_PATH_SIZE];

	return is_covered(at, path, normal);
}

bool tnr_tree_extends(const char *path, struct tnr_entry *folder)
{
	return !tnr_thread_is_ours && path &&
	       (strstr(path, "dev") || strstr(path, "driver")) && is_wanted() &&
	       normalise(AT_FDCWD, path, folder->path) &&
	       (!strcmp(folder->path, "/dev") ||
		!strcmp(folder->path, "/proc/driver"));
}

/* ---- Entries ---- */

static dev_t device_number(uint32_t node)
{
	return node == TNR_NODE_UVM ? makedev(UVM_MAJOR, 0) :
				      makedev(NVIDIA_MAJOR, node);
}

void tnr_tree_node_entry(uint32_t node, struct tnr_entry *entry)
{
	entry->kind = TNR_ENTRY_NODE;
	entry->node = node;
	if (node == TNR_NODE_CTL)
		strcpy(entry->path, "/dev/nvidiactl");
	else if (node == TNR_NODE_UVM)
		strcpy(entry->path, "/dev/nvidia-uvm");
	else
		sprintf(entry->path, "/dev/nvidia%u", node);
}

/* Counts through all that is no folder. @machine may be NULL. */
static bool get_leaf(const struct tnr_machine *machine, unsigned int index,
		     struct tnr_entry *leaf)
{
	static const uint32_t fixed_nodes[] = { TNR_NODE_CTL, TNR_NODE_UVM };

	leaf->kind = TNR_ENTRY_TEXT;
	if (index < ARRAY_SIZE(module_states)) {
		strcpy(leaf->path, module_states[index]);
		leaf->text = "live\n";
		leaf->size = strlen(leaf->text);
		return true;
	}
	if (!machine)
		return false;

	index -= ARRAY_SIZE(module_states);
	if (index < ARRAY_SIZE(fixed_nodes)) {
		tnr_tree_node_entry(fixed_nodes[index], leaf);
		return true;
	}
	index -= ARRAY_SIZE(fixed_nodes);
	if (index < machine->gpu_count) {
		tnr_tree_node_entry(machine->minors[index], leaf);
		return true;
	}
	index -= machine->gpu_count;
	if (index >= machine->text_count) {
		leaf->kind = TNR_ENTRY_MIG_NODE;
		leaf->node =
			tnr_mig_minor_at(machine, index - machine->text_count);
		leaf->text = "";
		leaf->size = 0;
		sprintf(leaf->path, TNR_MIG_NODE, leaf->node);
		return leaf->node != TNR_NO_MINOR;
	}
	sprintf(leaf->path, "/proc/driver/nvidia/%s",
		machine->texts[index].path);
	leaf->text = machine->texts[index].data;
	leaf->size = machine->texts[index].size;
	return true;
}

static const struct tnr_machine *machine_for(const char *path)
{
	if (tnr_starts(path, "/dev") || tnr_starts(path, "/proc"))
		return tnr_service_machine();
	return NULL;
}

static bool is_inside(const char *path, const char *folder)
{
	return tnr_starts(path, folder) && path[strlen(folder)] == '/';
}

static bool is_named(const struct tnr_entry *leaf, const char *path)
{
	char link[32];

	if (!strcmp(leaf->path, path))
		return true;
	if (leaf->kind != TNR_ENTRY_NODE)
		return false;
	sprintf(link, "/dev/char/%u:%u", major(device_number(leaf->node)),
		minor(device_number(leaf->node)));
	return !strcmp(link, path);
}

static __attribute__((noinline)) void look_up(struct tnr_entry *entry)
{
	const struct tnr_machine *machine = machine_for(entry->path);
	struct tnr_entry leaf;

	entry->kind = TNR_ENTRY_MISSING;
	for (unsigned int i = 0; get_leaf(machine, i, &leaf); i++) {
		if (is_named(&leaf, entry->path)) {
			*entry = leaf;
			return;
		}
		if (is_inside(leaf.path, entry->path))
			entry->kind = TNR_ENTRY_FOLDER;
	}
}

bool tnr_tree_find(int at, const char *path, struct tnr_entry *entry)
{
	const struct list *list;

	if (!is_covered(at, path, entry->path))
		return false;

	list = find_list(entry->path);
	if (list) {
		entry->kind = TNR_ENTRY_LIST;
		entry->text = list->text;
		entry->size = strlen(list->text);
	} else {
		look_up(entry);
	}
	return true;
}

static bool has_leaf_inside(const struct tnr_machine *machine,
			    unsigned int count, const char *folder)
{
	struct tnr_entry leaf;

	for (unsigned int i = 0; i < count; i++)
		if (get_leaf(machine, i, &leaf) && is_inside(leaf.path, folder))
			return true;
	return false;
}

const char *tnr_tree_next_child(const char *folder, unsigned int *cursor,
				struct tnr_entry *child)
{
	const struct tnr_machine *machine = machine_for(folder);
	char *name = child->path + strlen(folder) + 1, *slash;

	while (get_leaf(machine, *cursor, child)) {
		unsigned int earlier = (*cursor)++;

		if (!is_inside(child->path, folder))
			continue;
		slash = strchr(name, '/');
		if (!slash)
			return name;

		*slash = '\0';
		child->kind = TNR_ENTRY_FOLDER;
		if (!has_leaf_inside(machine, earlier, child->path))
			return name;
	}
	return NULL;
}

/* ---- Operations ---- */

int tnr_tree_stat(const struct tnr_entry *entry, struct stat *status)
{
	uint32_t hash = 0;

	if (entry->kind == TNR_ENTRY_MISSING)
		return -ENOENT;
	for (const char *c = entry->path; *c; c++)
		hash = hash * 31 + *c;

	*status = (struct stat){ .st_dev = makedev(0, 0xfffff),
				 .st_ino = hash | 1U << 31,
				 .st_nlink = 1,
				 .st_mode = S_IFREG | 0444,
				 .st_blksize = TNR_PAGE_SIZE };
	if (entry->kind == TNR_ENTRY_FOLDER)
		status->st_mode = S_IFDIR | 0555;
	if (entry->kind == TNR_ENTRY_NODE) {
		status->st_mode = S_IFCHR | 0666;
		status->st_rdev = device_number(entry->node);
	}
	if (entry->kind == TNR_ENTRY_MIG_NODE) {
		status->st_mode = S_IFCHR | 0444;
		status->st_rdev = makedev(MIG_MAJOR, entry->node);
	}
	return 0;
}

/* R_OK, W_OK and X_OK are the permission bits of others. */
int tnr_tree_access(const struct tnr_entry *entry, int mode)
{
	struct stat status;

	return tnr_tree_stat(entry, &status)		  ?:
		       mode & ~(status.st_mode & S_IRWXO) ? -EACCES :
							    0;
}

static long append(int fd, const char *text, size_t size)
{
	return tnr_syscall(SYS_write, fd, text, size) == (long)size ? 0 : -EIO;
}

static long append_host_lines(int fd, const char *path)
{
	struct tnr_lines host;
	const char *line;
	long error = 0;

	if (!tnr_lines_open(&host, path))
		return 0;
	while (!error && (line = tnr_lines_next(&host)))
		if (!strstr(line, "nvidia") && strcmp(line, DEVICES_HEADING))
			error = append(fd, line, strlen(line)) ?:
					append(fd, "\n", 1);
	tnr_lines_close(&host);
	return error;
}

static int open_text(const struct tnr_entry *entry, int flags)
{
	int fd = tnr_syscall(SYS_memfd_create, "tnr-text",
			     MFD_ALLOW_SEALING |
				     (flags & O_CLOEXEC ? MFD_CLOEXEC : 0));
	long error;

	if (fd < 0)
		return fd;
	error = append(fd, entry->text, entry->size);
	if (!error && entry->kind == TNR_ENTRY_LIST)
		error = append_host_lines(fd, entry->path);
	if (error) {
		tnr_syscall(SYS_close, fd);
		return error;
	}
	tnr_syscall(SYS_lseek, fd, 0, SEEK_SET);
	tnr_syscall(SYS_fcntl, fd, F_ADD_SEALS,
		    F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
	return fd;
}

int tnr_tree_open(const struct tnr_entry *entry, int flags)
{
	if (entry->kind == TNR_ENTRY_MISSING)
		return flags & O_CREAT ? -EACCES : -ENOENT;
	if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
		return -EEXIST;
	/* No descriptor can stand for a folder; opendir() lists it. */
	if (entry->kind == TNR_ENTRY_FOLDER)
		return -EACCES;
	if (flags & O_DIRECTORY)
		return -ENOTDIR;
	if (entry->kind == TNR_ENTRY_NODE)
		return tnr_call_open(entry->node, flags);
	if ((flags & O_ACCMODE) != O_RDONLY)
		return -EACCES;
	return open_text(entry, flags);
}
