/* SPDX-License-Identifier: MIT */
/*
 * The files by which the loaders of Vulkan, EGL and OpenCL find a driver. They are
 * written here and never fetched, since one can name any library at all.
 */
#ifndef TNR_CLI_ICD_H
#define TNR_CLI_ICD_H

#include "lib/abi/driver_files.h"

struct tnr_icd {
	enum tnr_driver_file_id library;
	/* NVIDIA's name for it, and its content. */
	const char *name, *text;
	/* Where a copy has it; and every system, under @system_name. */
	const char *folder, *system_folder, *system_name;
	/* Where NVIDIA's own packages put it. */
	const char *nvidia_paths[4];
	/*
	 * The loader's variable, and the folder of a copy that goes into it. It has
	 * the default @usual_list; without one, it holds a single folder.
	 */
	const char *variable, *listed, *usual_list;
};

/* It ends with an entry that has no name. */
extern const struct tnr_icd tnr_icds[];

/* The caller frees it. */
char *tnr_icd_path(const struct tnr_icd *icd, const char *copy);
/* The path of NVIDIA's own, or NULL. */
const char *tnr_icd_of_nvidia(const struct tnr_icd *icd);
/* With a second, a loader would list each GPU twice. */
bool tnr_icd_is_on_system(const struct tnr_icd *icd);

/* These log why they fail. The first writes one for each library in @copy. */
bool tnr_icd_add_to_copy(const char *copy);
/* Leaves the system with those that @copy has, or with none for NULL. */
bool tnr_icd_update_system(const char *copy);

#endif
