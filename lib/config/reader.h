/* SPDX-License-Identifier: MIT */
/*
 * Finding the daemon that reads a configuration file, however it was started. It
 * holds a shared lock on a byte of the file's folder, which outlasts an editor
 * that replaces the file, needs no right to write, and ends with the process.
 */
#ifndef TNR_CONFIG_READER_H
#define TNR_CONFIG_READER_H

#include <sys/types.h>

/* For as long as this process does not close a descriptor of that folder. */
void tnr_config_become_reader(const char *path);
/* Returns 0 if there is none that this process can see. */
pid_t tnr_config_find_reader(const char *path);

#endif
