// SPDX-License-Identifier: MIT
/* Notes which bytes the application registers, on their way to libcuda. */
#include "forwarder/preload/cuda/register.h"
#include "forwarder/preload/cuda/driver.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/memory/named.h"

#include <dlfcn.h>

typedef int register_call(void *start, size_t size, unsigned int flags);

static int pass_on(register_call *call, void *start, size_t size,
		   unsigned int flags)
{
	const struct tnr_bytes outer = tnr_registering;
	int result;

	tnr_registering =
		(struct tnr_bytes){ (uintptr_t)start, (uintptr_t)start + size };
	result = call(start, size, flags);
	tnr_registering = outer;
	return result;
}

int tnr_cuda_register(void *start, size_t size, unsigned int flags)
{
	return pass_on(tnr_cuda.cuMemHostRegister_v2, start, size, flags);
}

/* A plugin that is linked with libcuda has it outside the scope of RTLD_NEXT. */
static register_call *find_next(void)
{
	tnr_dlsym_function *find = tnr_hook_next_dlsym();
	register_call *next = find(RTLD_NEXT, TNR_CUDA_REGISTER);
	void *library = next ? NULL :
			       dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

	/* Its absence there is not the caller's error. */
	dlerror();
	return library ? find(library, TNR_CUDA_REGISTER) : next;
}

/* For a program that is linked with libcuda. */
__attribute__((visibility("default"))) register_call cuMemHostRegister_v2;

int cuMemHostRegister_v2(void *start, size_t size, unsigned int flags)
{
	static register_call *_Atomic next;

	if (!next)
		next = find_next();
	return next ? pass_on(next, start, size, flags) :
		      CU_ERROR_NOT_INITIALIZED;
}
