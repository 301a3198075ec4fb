// SPDX-License-Identifier: MIT
#include "cli/icd.h"
#include "cli/system.h"

#include <errno.h>
#include <unistd.h>

const struct tnr_icd tnr_icds[] = {
	{
		/* libGLX_nvidia would do too, but needs the libraries of X11. */
		.library = TNR_DRIVER_FILE_EGL,
		.name = "nvidia_icd.json",
		.text = "{\"file_format_version\": \"1.0.1\", \"ICD\": {\"library_path\": \"libEGL_nvidia.so.0\", \"api_version\": \"1.3.0\"}}\n",
		.folder = "share/vulkan/icd.d",
		.system_folder = "/etc/vulkan/icd.d",
		.system_name = "tnr-vgpu.json",
		.nvidia_paths = { "/etc/vulkan/icd.d/nvidia_icd.json",
				  "/usr/share/vulkan/icd.d/nvidia_icd.json",
				  "/usr/share/vulkan/icd.d/nvidia_icd.x86_64.json" },
		.variable = "XDG_DATA_DIRS",
		.listed = "share",
		.usual_list = "/usr/local/share:/usr/share",
	},
	{
		.library = TNR_DRIVER_FILE_EGL,
		.name = "10_nvidia.json",
		.text = "{\"file_format_version\": \"1.0.0\", \"ICD\": {\"library_path\": \"libEGL_nvidia.so.0\"}}\n",
		.folder = "share/glvnd/egl_vendor.d",
		.system_folder = "/etc/glvnd/egl_vendor.d",
		.system_name = "10_tnr-vgpu.json",
		.nvidia_paths = { "/etc/glvnd/egl_vendor.d/10_nvidia.json",
				  "/usr/share/glvnd/egl_vendor.d/10_nvidia.json" },
		.variable = "__EGL_VENDOR_LIBRARY_DIRS",
		.listed = "share/glvnd/egl_vendor.d",
		.usual_list =
			"/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d",
	},
	{
		.library = TNR_DRIVER_FILE_OPENCL,
		.name = "nvidia.icd",
		.text = "libnvidia-opencl.so.1\n",
		.folder = "share/OpenCL/vendors",
		.system_folder = "/etc/OpenCL/vendors",
		.system_name = "tnr-vgpu.icd",
		.nvidia_paths = { "/etc/OpenCL/vendors/nvidia.icd" },
		.variable = "OCL_ICD_VENDORS",
		/* Khronos's loader puts no slash before a file's name. */
		.listed = "share/OpenCL/vendors/",
	},
	{ .name = NULL },
};

char *tnr_icd_path(const struct tnr_icd *icd, const char *copy)
{
	return tnr_format("%s/%s/%s", copy, icd->folder, icd->name);
}

static char *system_path(const struct tnr_icd *icd)
{
	return tnr_format("%s/%s", icd->system_folder, icd->system_name);
}

const char *tnr_icd_of_nvidia(const struct tnr_icd *icd)
{
	const char *const *path = icd->nvidia_paths;

	while (*path && !tnr_exists(*path))
		path++;
	return *path;
}

bool tnr_icd_is_on_system(const struct tnr_icd *icd)
{
	tnr_scoped char *ours = system_path(icd);

	return tnr_exists(ours) || tnr_icd_of_nvidia(icd);
}

static bool write_icd(const struct tnr_icd *icd, const char *path)
{
	return tnr_replace_file(path, icd->text, strlen(icd->text), 0644);
}

static bool has_library(const struct tnr_icd *icd, const char *copy)
{
	tnr_scoped char *path = tnr_format(
		"%s/lib/%s", copy, tnr_driver_files[icd->library].links[0]);

	return tnr_exists(path);
}

bool tnr_icd_add_to_copy(const char *copy)
{
	for (const struct tnr_icd *icd = tnr_icds; icd->name; icd++) {
		tnr_scoped char *path = tnr_icd_path(icd, copy);

		if (has_library(icd, copy) && !write_icd(icd, path))
			return false;
	}
	return true;
}

/* NVIDIA's own names the same library, and so leads to ours. */
bool tnr_icd_update_system(const char *copy)
{
	for (const struct tnr_icd *icd = tnr_icds; icd->name; icd++) {
		tnr_scoped char *path = system_path(icd);

		if (copy && has_library(icd, copy) && !tnr_icd_of_nvidia(icd)) {
			if (!write_icd(icd, path))
				return false;
		} else if (unlink(path) && errno != ENOENT) {
			return tnr_cannot("remove", path);
		}
	}
	return true;
}
