/* SPDX-License-Identifier: MIT */
/* The user-space half of NVIDIA's driver, and where a machine keeps it. */
#ifndef TNR_DRIVER_FILES_H
#define TNR_DRIVER_FILES_H

#include "lib/base/util.h"
#include "uapi/tnr_host.h"

#define TNR_DRIVER_DATA_FOLDER "/usr/share/nvidia"
/* A script that starts a program has a link to it, by its own name with this. */
#define TNR_WRAPPED_SUFFIX ".wrapped"

/* Files that are large, and that few need. */
#define TNR_GROUP_GRAPHICS 0x1
#define TNR_GROUP_OPENCL 0x2
#define TNR_GROUP_OPTIX 0x4

struct tnr_driver_file {
	/* If @versioned, the file's name goes on with '.' and the version. */
	const char *name;
	bool versioned;
	/* Otherwise it is a library. */
	bool program, data;
	/* Any of these TNR_GROUP_* brings it. With none, it always comes. */
	unsigned int groups;
	/* Other names that the loader is asked for. The first is the soname. */
	const char *links[3];
};

extern const struct tnr_driver_file tnr_driver_files[TNR_DRIVER_FILE_COUNT];

/* Each of these returns text to free, and all but the first may return NULL. */
char *tnr_driver_file_name(enum tnr_driver_file_id id, const char *version);

/* The real path of a copy that belongs to @version, wherever it is. */
char *tnr_driver_file_find(enum tnr_driver_file_id id, const char *version);

/*
 * The real path of the copy that the loader or the shell would pick, whatever
 * its version. A library must have a soname.
 */
char *tnr_driver_file_in_use(enum tnr_driver_file_id id);

/* Whether the real path @path is that file, for x86-64 and of @version. */
bool tnr_driver_file_matches(enum tnr_driver_file_id id, const char *path,
			     const char *version);

#endif
