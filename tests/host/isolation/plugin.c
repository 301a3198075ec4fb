// SPDX-License-Identifier: MIT
/* Only this library's own RUNPATH leads to the driver. */
#include "tests/host/isolation/library.h"

#include <dlfcn.h>

bool plugin_loads_remote(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_DEEPBIND);
	bool (*is_remote)(void) = driver ? dlsym(driver, "driver_is_remote") :
					   0;

	return is_remote && is_remote();
}
