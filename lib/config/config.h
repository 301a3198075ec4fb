/* SPDX-License-Identifier: MIT */
/*
 * INI files, read into a struct as a table describes it.
 *
 * Line ends, a byte-order mark, spaces and quotes around a value mean nothing,
 * and nor does the case of anything but a text or a path. A comment starts with
 * '#' or ';', on its own line or after a space.
 */
#ifndef TNR_CONFIG_H
#define TNR_CONFIG_H

#include "lib/config/gpus.h"

#include <stdio.h>

enum tnr_config_type {
	/* char *, which is NULL for an empty value. */
	TNR_CONFIG_TEXT,
	TNR_CONFIG_PATH, /* a relative one starts at the file's folder, or at ~ */
	TNR_CONFIG_ENDPOINT, /* as in lib/io/net.h */
	TNR_CONFIG_ENDPOINTS, /* as in lib/config/servers.h */
	TNR_CONFIG_LAST_TEXT = TNR_CONFIG_ENDPOINTS,
	/* uint64_t */
	TNR_CONFIG_NUMBER, /* decimal, or hexadecimal after 0x */
	TNR_CONFIG_SIZE, /* bytes, or with a unit such as G, Gi, GiB or GB */
	TNR_CONFIG_SECONDS, /* or with s, m or h */
	TNR_CONFIG_SWITCH, /* 1 for yes, on or true; 0 for no, off or false */
	/* struct tnr_config_gpus */
	TNR_CONFIG_GPUS,
	/* struct tnr_config_paths. The key may be repeated, once for each. */
	TNR_CONFIG_PATHS,
};

struct tnr_config_paths {
	char **values;
	size_t count;
};

struct tnr_config_key {
	const char *name;
	enum tnr_config_type type;
	/* In the settings, or in the item of a named section. */
	size_t offset;
	/* The default, as a file would give it. Without one it is all zeros. */
	const char *fallback;
	/* Of each number, and of a text's length. A @max of 0 is no limit. */
	uint64_t min, max;
	/* Only in a named section. */
	bool required;
};

/* The items of [SECTION NAME]. Each starts with its name, a char *. */
struct tnr_config_items {
	void *items;
	size_t count;
};

/* Tables end with an entry that has no name. A section has at most 64 keys. */
struct tnr_config_section {
	const char *name;
	const struct tnr_config_key *keys;
	/* Named sections: an item's size, and where the settings list them. */
	size_t item_size, items_offset;
};

/*
 * Fills the zeroed @settings from the defaults, and then from @path unless that
 * is NULL. Returns 0, or logs what is wrong and where, and returns a negative
 * errno. Call tnr_config_free() in either case.
 */
int tnr_config_read(const struct tnr_config_section *sections, void *settings,
		    const char *path);

/*
 * Prints every setting, as a file that gives the same result. A flag or a
 * folder's name can give a value that no file can hold: then it logs which, and
 * returns false.
 */
bool tnr_config_print(const struct tnr_config_section *sections,
		      const void *settings, FILE *out);
void tnr_config_free(const struct tnr_config_section *sections, void *settings);

/*
 * Replaces one value in @base, or adds one of TNR_CONFIG_PATHS. Returns 0,
 * or logs what is valid after "@origin: " and returns -EINVAL. A relative path
 * starts at @folder, or stays as it is if that is NULL.
 */
int tnr_config_set(const struct tnr_config_key *key, void *base,
		   const char *text, const char *folder, const char *origin);
/* Whether the flag --@name, which gave @old or NULL, now gives another. Logs so. */
bool tnr_config_flag_clashes(const char *name, const char *old,
			     const char *new);
/* Whether @spelling, after a key's '=' in a file, gives exactly @text. */
bool tnr_config_spells(const char *spelling, const char *text);
/* tnr_config_print() for the lines of one key. */
bool tnr_config_print_key(const struct tnr_config_key *key, const void *base,
			  FILE *out);

#endif
