/* SPDX-License-Identifier: MIT */
/* Changing this machine. Each function logs why it fails. */
#ifndef TNR_CLI_SYSTEM_H
#define TNR_CLI_SYSTEM_H

#include "lib/link/key.h"

#define TNR_MODULE_FOLDER "/sys/module/tnr_vgpu"
/* From the folder of an installed tnr-vgpu. */
#define TNR_PARTS_FOLDER "../lib/tnr-vgpu"
#define TNR_KEY_TEXT_SIZE (2 * TNR_KEY_SIZE + 1)

/* @text gets two digits for each byte, and a zero. */
void tnr_print_hex(char *text, const void *bytes, size_t size);
/* As a key file holds it: a line, and no zero. */
void tnr_spell_key(char text[TNR_KEY_TEXT_SIZE], const struct tnr_key *key);
/* Only for its owner, and never over another file. Returns 0 or a negative errno. */
int tnr_create_key_file(const char *path, const struct tnr_key *key);

/* These three return a path to free, or else NULL, and log nothing. */
/* This program's, also once an upgrade has replaced it. */
char *tnr_own_path(void);
/* @name in the folder of $@variable, whose default is ~/@usual. */
char *tnr_user_path(const char *variable, const char *usual, const char *name);
/* @name beside this program, as it is built, or in @folder from there. */
char *tnr_find_part(const char *name, const char *folder);

bool tnr_exists(const char *path);
/* Logs "cannot @verb @path" and errno. Returns false. */
bool tnr_cannot(const char *verb, const char *path);
bool tnr_needs_root(const char *command);

/* Runs a program from PATH or /sbin. Returns whether it succeeded. */
#define tnr_execute(...) tnr_execute_words((char *[]){ __VA_ARGS__, NULL })
bool tnr_execute_words(char **words);
/* The same, but returns its output, to be freed, or NULL. */
char *tnr_output_of(char **words);

/* What to do about a module that is not loaded. */
const char *tnr_module_advice(void);

bool tnr_make_folders(const char *path);
bool tnr_write_all(int fd, const void *data, size_t size);
/* Flushes the whole file system that holds @path. */
bool tnr_flush_to_disk(const char *path);
/* A reader sees the old or the new, also after a crash. */
bool tnr_replace_file(const char *path, const void *data, size_t size,
		      mode_t mode);
bool tnr_replace_key_file(const char *path, const struct tnr_key *key);
bool tnr_replace_link(const char *path, const char *target);

#endif
