// SPDX-License-Identifier: MIT
/* Ways to load a library that would get past the hooks. See ../isolation.sh. */
#include "lib/base/util.h"
#include "tests/client/case.h"
#include "tests/host/isolation/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

/* This program's RUNPATH has the plugins, but not the driver. */
#define DRIVER "$ORIGIN/isolation/driver/libcuda.so.1"

bool is_driver(void)
{
	return false;
}

static bool ask(void *library, const char *name)
{
	bool (*function)(void);

	if (!library)
		FAIL("%s", dlerror());
	function = dlsym(library, name);
	CHECK(function);
	return function();
}

static void check_deep(void *library)
{
	CHECK(ask(library, "driver_is_remote"));
	CHECK(ask(library, "driver_was_remote"));
	CHECK(ask(library, "driver_looks_up_remote"));
	CHECK(ask(library, "driver_uses_own_name"));
	CHECK(ask(library, "driver_uses_heap"));
	/* These go on to interposer.c, which must not be led back to the hooks. */
	CHECK(open("/dev/null", O_RDONLY) >= 0);
	CHECK(!access("/dev/null", R_OK));
}

static void deep(int binding)
{
	check_deep(dlopen(DRIVER, binding | RTLD_DEEPBIND));
}

static void dependency(int variant tnr_unused)
{
	check_deep(dlopen("liblinked.so", RTLD_NOW | RTLD_DEEPBIND));
}

static void by_plugin(int mode)
{
	CHECK(ask(dlopen("libplugin.so", RTLD_NOW | mode),
		  "plugin_loads_remote"));
}

static void found_in_libc(int variant tnr_unused)
{
	typeof(dlopen) *load = dlsym(dlopen("libc.so.6", RTLD_NOW), "dlopen");

	check_deep(load(DRIVER, RTLD_NOW | RTLD_DEEPBIND));
}

static void shallow(int variant tnr_unused)
{
	CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
	CHECK(dlopen("libplugin.so", RTLD_NOW | RTLD_DEEPBIND) && !dlerror());
	CHECK(ask(dlopen(DRIVER, RTLD_NOW), "driver_is_remote"));
	CHECK(!ask(dlopen(DRIVER, RTLD_NOW), "driver_uses_own_name"));
}

static void base_namespace(int variant tnr_unused)
{
	check_deep(dlmopen(LM_ID_BASE, DRIVER, RTLD_NOW | RTLD_DEEPBIND));
}

static void new_namespace(int variant tnr_unused)
{
	CHECK(!dlmopen(LM_ID_NEWLM, DRIVER, RTLD_NOW));
	CHECK(strstr(dlerror(), "dlmopen() has no remote GPU"));
	CHECK(dlmopen(LM_ID_NEWLM, "libplugin.so", RTLD_NOW));
}

const struct test_case test_cases[] = {
	{ "deepbind-now", deep, RTLD_NOW },
	{ "deepbind-lazy", deep, RTLD_LAZY },
	{ "deepbind-dependency", dependency, 0 },
	{ "deepbind-by-plugin", by_plugin, 0 },
	{ "deepbind-by-deep-plugin", by_plugin, RTLD_DEEPBIND },
	{ "deepbind-by-dlopen-from-libc", found_in_libc, 0 },
	{ "deepbind-leaves-others-alone", shallow, 0 },
	{ "dlmopen-base", base_namespace, 0 },
	{ "dlmopen-new", new_namespace, 0 },
	{ 0 },
};
