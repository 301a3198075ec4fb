/* SPDX-License-Identifier: MIT */
/*
 * The paths that belong to NVIDIA's driver. They show the GPU host's nodes and
 * /proc text, and nothing of a driver that this machine may have.
 */
#ifndef TNR_PRELOAD_TREE_H
#define TNR_PRELOAD_TREE_H

#include "lib/abi/machine.h"

#include <sys/stat.h>

#define TNR_TREE_PATH_SIZE 512

enum tnr_entry_kind {
	TNR_ENTRY_MISSING,
	TNR_ENTRY_NODE,
	/* A MIG instance's node, with its minor in @node. It opens as no text. */
	TNR_ENTRY_MIG_NODE,
	TNR_ENTRY_TEXT,
	TNR_ENTRY_FOLDER,
	/* The text, and then the real file's lines that are not NVIDIA's. */
	TNR_ENTRY_LIST,
};

struct tnr_entry {
	enum tnr_entry_kind kind;
	uint32_t node;
	const char *text;
	size_t size;
	char path[TNR_TREE_PATH_SIZE];
};

/* Whether @path, from the folder @at, is ours to answer for. Never connects. */
bool tnr_tree_covers(int at, const char *path);
/* The same, and sets @entry if so. May connect. */
bool tnr_tree_find(int at, const char *path, struct tnr_entry *entry);

void tnr_tree_node_entry(uint32_t node, struct tnr_entry *entry);

/* These return as the system calls do, or a negative errno. */
int tnr_tree_open(const struct tnr_entry *entry, int flags);
int tnr_tree_stat(const struct tnr_entry *entry, struct stat *status);
int tnr_tree_access(const struct tnr_entry *entry, int mode);

/* Sets @folder, and returns whether @path is a real folder that we add to. */
bool tnr_tree_extends(const char *path, struct tnr_entry *folder);
/*
 * Sets @child to the next of our entries in @folder, and returns its name; or
 * NULL after the last. @cursor starts at 0.
 */
const char *tnr_tree_next_child(const char *folder, unsigned int *cursor,
				struct tnr_entry *child);

#endif
