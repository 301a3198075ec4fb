// SPDX-License-Identifier: MIT
/* Proof that the other cases reach the GPU through the network alone. */
#include <dlfcn.h>
#include <glob.h>

#include "pattern.h"

/*
 * Another process does the looking, because the preload port disguises its files
 * as the devices. An empty TNR_SERVER keeps LD_PRELOAD from coming back.
 */
static bool holds_real_nodes(void)
{
	char command[256];
	int status;

	EXCHANGE(pinned_words(1024), 1024, 1);
	EXCHANGE(managed_words(1024), 1024, 3);
	snprintf(
		command, sizeof(command),
		"env -u LD_PRELOAD TNR_SERVER= sh -c 'ls -l /proc/%d/fd; cat /proc/%d/maps' | grep ' /dev/nvidia'",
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

/* Keeps only the folders that this host may need to find libcuda, and @setting. */
static void become_case(const char *name, const char *setting)
{
	const char *folders = getenv("LD_LIBRARY_PATH");
	char path[4096];
	const char *environment[] = { path, setting, NULL };

	snprintf(path, sizeof(path), "LD_LIBRARY_PATH=%s",
		 folders ? folders : "");
	SYSTEM(execle("/proc/self/exe", "isolation", name, NULL, environment));
}

static void empty_environment(void)
{
	become_case("no_real_nodes", NULL);
}

static void cleared_environment(void)
{
	SYSTEM(clearenv());
	no_real_nodes();
}

/* This file calls only the runtime, which will find libcuda loaded. */
static void deepbind(void)
{
	EXPECT(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD),
	       "libcuda is loaded already");
	EXPECT(dlopen("libcuda.so.1", RTLD_NOW | RTLD_DEEPBIND), "%s",
	       dlerror());
	no_real_nodes();
}

/* As for a program that Go starts with an environment of its own. */
static void past_the_hooks(void)
{
	cudaError_t error;

	if (getenv("LD_PRELOAD"))
		become_case("past_the_hooks", "TNR_SERVER=");
	error = cudaFree(NULL);
	printf("%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
	EXPECT(error != cudaSuccess, "this is the local GPU");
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

MAIN(CASE(real_nodes_show), CASE(no_real_nodes), CASE(empty_environment),
     CASE(cleared_environment), CASE(deepbind), CASE(past_the_hooks),
     CASE(no_pci_device))
