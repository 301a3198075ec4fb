// SPDX-License-Identifier: MIT
/* The folder is named after its content, and never changes once it has that name. */
#include "cli/sysfs.h"
#include "cli/nccl.h"
#include "cli/smi.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define BRIDGE_CLASS 0x0604

static bool put_file(const char *folder, const char *name, const void *data,
		     size_t size)
{
	tnr_scoped char *path = tnr_format("%s/%s", folder, name);
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	bool done = fd >= 0 && tnr_write_all(fd, data, size);

	if (!done)
		tnr_cannot("write", path);
	if (fd >= 0)
		close(fd);
	return done;
}

static bool put_line(const char *folder, const char *name, const char *text)
{
	tnr_scoped char *line = tnr_format("%s\n", text);

	return put_file(folder, name, line, strlen(line));
}

/* As much as sysfs shows to a user, less the addresses. */
static bool put_config(const char *folder, const struct tnr_pci_device *device)
{
	const int *numbers = device->numbers;
	uint8_t config[PCI_STD_HEADER_SIZEOF] = { 0 };

	tnr_put32(config, PCI_VENDOR_ID,
		  (uint32_t)numbers[TNR_PCI_DEVICE] << 16 |
			  numbers[TNR_PCI_VENDOR]);
	tnr_put32(config, PCI_CLASS_REVISION,
		  (uint32_t)numbers[TNR_PCI_CLASS] << 8 |
			  numbers[TNR_PCI_REVISION]);
	if (numbers[TNR_PCI_CLASS] >> 8 == BRIDGE_CLASS) {
		config[PCI_HEADER_TYPE] = PCI_HEADER_TYPE_BRIDGE;
		config[PCI_PRIMARY_BUS] =
			strtoul(strchr(device->address, ':') + 1, NULL, 16);
		config[PCI_SECONDARY_BUS] = numbers[TNR_PCI_FIRST_BUS];
		config[PCI_SUBORDINATE_BUS] = numbers[TNR_PCI_LAST_BUS];
	} else {
		tnr_put32(config, PCI_SUBSYSTEM_VENDOR_ID,
			  (uint32_t)numbers[TNR_PCI_SUBSYSTEM_DEVICE] << 16 |
				  numbers[TNR_PCI_SUBSYSTEM_VENDOR]);
	}
	return put_file(folder, "config", config, sizeof(config));
}

/* @place is its folder below @top. */
static bool put_device(const char *top, const char *place,
		       const struct tnr_pci_device *device)
{
	tnr_scoped char *link =
		tnr_format("%s/bus/pci/devices/%s", top, device->address);
	tnr_scoped char *target = tnr_format("../../../%s", place);
	tnr_scoped char *folder = tnr_format("%s/%s", top, place);
	bool done = tnr_make_folders(folder);
	char number[16];

	for (int which = 0; done && which < TNR_PCI_NUMBERS; which++) {
		tnr_pci_spell(device, which, number);
		done = put_line(folder, tnr_pci_files[which].name, number);
	}
	return done && put_line(folder, "max_link_speed", device->link_speed) &&
	       put_line(folder, "resource", "0x0 0x0 0x0") &&
	       put_config(folder, device) &&
	       (!symlink(target, link) || errno == EEXIST ||
		tnr_cannot("link", link));
}

static bool put_path(const char *top, const struct tnr_pci_path *path)
{
	char place[32 + TNR_MAX_PCI_DEPTH * TNR_PCI_ADDRESS_SIZE];
	int size = sprintf(place, "devices/pci%.7s", path->devices[0].address);
	bool done = true;

	for (unsigned int i = 0; done && i < path->count; i++) {
		size += sprintf(place + size, "/%s", path->devices[i].address);
		done = put_device(top, place, &path->devices[i]);
	}
	return done;
}

static bool create(const char *folder, struct tnr_pci_path *paths,
		   unsigned int count)
{
	tnr_scoped char *draft = tnr_format("%s.%d.%llx", folder, getpid(),
					    (unsigned long long)tnr_now());
	tnr_scoped char *links = tnr_format("%s/bus/pci/devices", draft);
	tnr_scoped char *topology = tnr_format("%s/" TNR_NCCL_FILE, draft);
	bool done = tnr_make_folders(links);

	for (unsigned int i = 0; done && i < count; i++)
		done = put_path(draft, &paths[i]);
	if (done && tnr_nccl_write(topology, paths, count) &&
	    tnr_flush_to_disk(draft) && !rename(draft, folder))
		return true;
	if (tnr_exists(draft))
		tnr_remove_tree(draft);
	/* Another process may have been first. */
	return tnr_exists(folder);
}

static char *name_in(const char *parent, const struct tnr_pci_path *paths,
		     unsigned int count)
{
	return tnr_format(
		"%s/%016llx", parent,
		(unsigned long long)XXH3_64bits(paths, count * sizeof(*paths)));
}

void tnr_sysfs_use(const struct tnr_machine *machine)
{
	static struct tnr_pci_path paths[TNR_MAX_GPUS];
	const unsigned int count = tnr_pci_paths(machine, paths);
	tnr_scoped char *name = name_in("tnr-vgpu/pci", paths, count);
	tnr_scoped char *folder =
		tnr_user_path("XDG_CACHE_HOME", ".cache", name);
	const bool usable =
		count && folder &&
		(tnr_exists(folder) || create(folder, paths, count));

	if (count && !usable)
		tnr_log("NVML and NCCL will not see the GPU host's PCI tree: set XDG_CACHE_HOME to a folder that can be written");
	/* Not unset, or an outer "run" would put its own back. */
	setenv(TNR_PCI_VARIABLE, usable ? folder : "", true);
}

bool tnr_sysfs_update_system(const struct tnr_machine *machine)
{
	static struct tnr_pci_path paths[TNR_MAX_GPUS];
	const unsigned int count = tnr_pci_paths(machine, paths);
	tnr_scoped char *folder = name_in(TNR_SMI_TREES, paths, count);

	if (!tnr_nccl_update_system(machine))
		return false;
	if (!count)
		return !unlink(TNR_SMI_SYSFS) || errno == ENOENT ||
		       tnr_cannot("remove", TNR_SMI_SYSFS);
	return !tnr_exists(TNR_SYSTEM_STORE) ||
	       ((tnr_exists(folder) || create(folder, paths, count)) &&
		tnr_replace_link(TNR_SMI_SYSFS, strrchr(folder, '/') + 1));
}
