// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * /proc/driver/nvidia. Its paths come from another host, and procfs answers a
 * bad or repeated name with a kernel warning, so they are checked here.
 */
#include <linux/ctype.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "mig.h"
#include "proc.h"
#include "uapi/tnr_netlink.h"

struct entry {
	struct list_head link;
	char path[TNR_NL_MAX_STRING];
	struct proc_dir_entry *file;
	bool is_folder;
	/* It has been added since the last trim. */
	bool wanted;
	size_t size;
	char text[];
};

/* Guards the three below. */
static DEFINE_MUTEX(entries_lock);
static LIST_HEAD(entries);
static unsigned int entry_count;
static struct proc_dir_entry *root;

static bool path_is_valid(const char *path)
{
	char last = '/';

	for (; *path; last = *path++) {
		if (!isascii(*path) ||
		    !(isalnum(*path) || strchr("_-:./", *path)))
			return false;
		if (last == '/' && (*path == '/' || *path == '.'))
			return false;
	}
	return last != '/';
}

static int entry_show(struct seq_file *file, void *unused)
{
	const struct entry *entry = file->private;

	seq_write(file, entry->text, entry->size);
	return 0;
}

static void entry_remove(struct entry *entry)
{
	proc_remove(entry->file);
	list_del(&entry->link);
	entry_count--;
	kvfree(entry);
}

static struct entry *entry_find(const char *path, size_t length)
{
	struct entry *entry;

	list_for_each_entry(entry, &entries, link) {
		if (!strncmp(entry->path, path, length) && !entry->path[length])
			return entry;
	}
	return NULL;
}

/* Adds the first @length characters of @path: as a folder, if there is more. */
static int entry_add(const char *path, size_t length, const void *text,
		     size_t size)
{
	struct entry *entry = entry_find(path, length);
	bool is_folder = path[length];
	struct proc_dir_entry *made;

	if (entry &&
	    (entry->is_folder != is_folder || (entry->wanted && !is_folder)))
		return -EEXIST;
	if (entry && entry->size == size && !memcmp(entry->text, text, size)) {
		entry->wanted = true;
		return 0;
	}
	if (entry)
		entry_remove(entry);
	if (entry_count == TNR_NL_MAX_PROC_ENTRIES)
		return -E2BIG;
	entry = kvzalloc(struct_size(entry, text, size), GFP_KERNEL);
	if (!entry)
		return -ENOMEM;

	memcpy(entry->path, path, length);
	entry->is_folder = is_folder;
	entry->size = size;
	memcpy(entry->text, text, size);
	if (is_folder)
		made = proc_mkdir(entry->path, root);
	else
		made = proc_create_single_data(entry->path, 0444, root,
					       entry_show, entry);
	if (!made) {
		kvfree(entry);
		return -ENOMEM;
	}
	entry->file = made;
	entry->wanted = true;
	list_add(&entry->link, &entries);
	entry_count++;
	return 0;
}

int tnr_proc_add(const char *path, const void *text, size_t size)
{
	const char *end;
	int error;

	if (!path_is_valid(path))
		return -EINVAL;

	mutex_lock(&entries_lock);
	if (!root)
		root = proc_mkdir("driver/nvidia", NULL);
	error = root ? 0 : -ENOMEM;
	for (end = path; !error && (end = strchr(end, '/')); end++)
		error = entry_add(path, end - path, "", 0);
	error = error ?: entry_add(path, strlen(path), text, size);
	error = error ?: tnr_mig_publish(path, text, size);
	mutex_unlock(&entries_lock);
	return error;
}

void tnr_proc_trim(void)
{
	struct entry *entry, *next;

	mutex_lock(&entries_lock);
	/* A folder is older than all that it holds, and so comes after them. */
	list_for_each_entry_safe(entry, next, &entries, link) {
		if (entry->wanted)
			entry->wanted = false;
		else
			entry_remove(entry);
	}
	mutex_unlock(&entries_lock);
}

void tnr_proc_withdraw(void)
{
	struct entry *entry, *next;

	mutex_lock(&entries_lock);
	tnr_mig_withdraw();
	proc_remove(root);
	root = NULL;
	list_for_each_entry_safe(entry, next, &entries, link)
		kvfree(entry);
	INIT_LIST_HEAD(&entries);
	entry_count = 0;
	mutex_unlock(&entries_lock);
}
