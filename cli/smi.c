// SPDX-License-Identifier: MIT
/*
 * NVML looks for the GPUs in sysfs, where the module must not put them: lspci and
 * the kernel's own drivers would take them for this machine's. So a script starts
 * nvidia-smi with the preload library, which there only shows the GPU host's tree.
 */
#include "cli/smi.h"
#include "cli/launch.h"
#include "cli/system.h"
#include "lib/abi/pci.h"
#include "lib/base/log.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM TNR_SYSTEM_COPY "/bin/nvidia-smi"
#define SCRIPT TNR_SMI_FOLDER "/nvidia-smi"
#define LIBRARY_LINK TNR_SMI_FOLDER "/" TNR_PRELOAD_LIBRARY

/* clang-format off */
static const char script[] =
	"#!/bin/sh\n"
	"# Shows nvidia-smi the GPU host's PCI tree, unless 'tnr-vgpu run' does.\n"
	"library=" LIBRARY_LINK " tree=" TNR_SMI_SYSFS "\n"
	"if [ -r $library ] && [ -d $tree ] && [ \"${LD_PRELOAD#*" TNR_PRELOAD_LIBRARY "}\" = \"$LD_PRELOAD\" ]; then\n"
	"\texport " TNR_PCI_ONLY_VARIABLE "=1 " TNR_PCI_VARIABLE "=$tree\n"
	"\texport LD_PRELOAD=\"$library${LD_PRELOAD:+:$LD_PRELOAD}\"\n"
	"fi\n"
	"exec " PROGRAM " \"$@\"\n";
/* clang-format on */

static bool link_is_ours(void)
{
	char start[sizeof(TNR_SYSTEM_STORE "/")] = "";

	return readlink(TNR_SMI_LINK, start, sizeof(start) - 1) > 0 &&
	       !strcmp(start, TNR_SYSTEM_STORE "/");
}

/* Who owns a folder on the way to @path could replace it. */
static bool is_roots(const char *path)
{
	tnr_scoped char *copy = realpath(path, NULL);
	struct stat status;

	for (char *part = copy; part; part = dirname(part)) {
		if (stat(part, &status) || status.st_uid)
			return false;
		if (!strcmp(part, "/"))
			return true;
	}
	return false;
}

/* Root runs the script too, so it loads nothing that a user could change. */
static bool link_library(void)
{
	tnr_scoped char *library =
		tnr_find_part(TNR_PRELOAD_LIBRARY, TNR_PARTS_FOLDER);

	if (library && is_roots(library))
		return tnr_replace_link(LIBRARY_LINK, library);
	tnr_log("nvidia-smi will not see the GPU host's PCI tree, since root has no " TNR_PRELOAD_LIBRARY
		" beside this program: install the package");
	return true;
}

static bool write_script(void)
{
	return tnr_replace_file(SCRIPT, script, strlen(script), 0755) &&
	       tnr_replace_link(SCRIPT TNR_WRAPPED_SUFFIX, PROGRAM) &&
	       link_library();
}

bool tnr_smi_show(void)
{
	if (!tnr_exists(PROGRAM))
		return true;
	if (!write_script() || !tnr_make_folders("/usr/local/bin"))
		return false;
	if (link_is_ours())
		return tnr_replace_link(TNR_SMI_LINK, SCRIPT);
	if (!symlink(SCRIPT, TNR_SMI_LINK))
		return true;
	if (errno != EEXIST)
		return tnr_cannot("link", TNR_SMI_LINK);
	tnr_log(TNR_SMI_LINK
		" is not ours, and stays; the server's is " SCRIPT);
	return true;
}

bool tnr_smi_hide(void)
{
	if (link_is_ours() && unlink(TNR_SMI_LINK))
		return tnr_cannot("remove", TNR_SMI_LINK);
	return !tnr_exists(TNR_SMI_FOLDER) || tnr_remove_tree(TNR_SMI_FOLDER);
}
