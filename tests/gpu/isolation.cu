// SPDX-License-Identifier: MIT
/* Proof that the other cases reach the GPU through the network alone. */
#include <glob.h>

#include "pattern.h"

/*
 * Another process does the looking, without LD_PRELOAD, because the preload
 * port disguises its files as the devices.
 */
static bool holds_real_nodes(void)
{
	char command[256];
	int status;

	EXCHANGE(pinned_words(1024), 1024, 1);
	EXCHANGE(managed_words(1024), 1024, 3);
	snprintf(
		command, sizeof(command),
		"env -u LD_PRELOAD sh -c 'ls -l /proc/%d/fd; cat /proc/%d/maps' | grep ' /dev/nvidia'",
		getpid(), getpid());
	SYSTEM(status = system(command));
	return status == 0;
}

/* Run natively, to show that the next case can fail. */
static void real_nodes_show(void)
{
	EXPECT(holds_real_nodes(), "found no real node");
}

static void no_real_nodes(void)
{
	EXPECT(!holds_real_nodes(), "the nodes above are real");
}

static void no_pci_device(void)
{
	glob_t files;

	EXPECT(!getenv("LD_PRELOAD"), "a library is preloaded");
	EXPECT(!glob("/sys/bus/pci/devices/*/vendor", 0, NULL, &files),
	       "sysfs lists no PCI device at all");
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");
		unsigned int vendor;

		EXPECT(file && fscanf(file, "%x", &vendor) == 1,
		       "cannot read %s", files.gl_pathv[i]);
		printf("%s: %#x\n", files.gl_pathv[i], vendor);
		EXPECT(vendor != 0x10de, "that is NVIDIA");
		fclose(file);
	}
	globfree(&files);
}

MAIN(CASE(real_nodes_show), CASE(no_real_nodes), CASE(no_pci_device))
