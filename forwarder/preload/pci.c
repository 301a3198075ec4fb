// SPDX-License-Identifier: MIT
#include "forwarder/preload/pci.h"
#include "forwarder/preload/hook.h"
#include "lib/abi/pci.h"
#include "lib/base/text.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSFS "/sys"
#define DEVICES "/bus/pci/devices"
/* NCCL, which may be part of any library, asks for BUSES "0000:17/../../0000:17:00.0". */
#define BUSES "/sys/class/pci_bus/"
#define ABOVE_BUS "/../../"

static bool is_nvml(const void *code)
{
	Dl_info found;

	return dladdr(code, &found) &&
	       strstr(found.dli_fname, "libnvidia-ml.so");
}

/* @only_if_there leaves NCCL the other devices of this machine, such as its NICs. */
static char *redirect(const char *start, const char *rest, bool only_if_there)
{
	const char *folder = getenv(TNR_PCI_VARIABLE);
	char *path;

	if (!folder || !*folder)
		return NULL;
	path = tnr_format("%s%s%s", folder, start, rest);
	if (!only_if_there || !tnr_syscall(SYS_access, path, F_OK))
		return path;
	free(path);
	return NULL;
}

char *tnr_pci_redirect(const char *path, const void *calling_code)
{
	if (!path || tnr_thread_is_ours)
		return NULL;
	if (tnr_starts(path, SYSFS DEVICES) && is_nvml(calling_code))
		return redirect("", path + strlen(SYSFS), false);
	if (tnr_starts(path, BUSES) && strstr(path, ABOVE_BUS))
		return redirect(DEVICES "/",
				strstr(path, ABOVE_BUS) + strlen(ABOVE_BUS),
				true);
	if (!strcmp(path, TNR_NCCL_TOPOLOGY))
		return redirect("/", TNR_NCCL_FILE, true);
	return NULL;
}
