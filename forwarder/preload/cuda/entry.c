// SPDX-License-Identifier: MIT
/*
 * CUDA's runtime, and most bindings, look their functions up with dlsym() or
 * cuGetProcAddress(). Those get ours for registering and for the copies. We export
 * no copy, so a program that is linked with libcuda uses libcuda's own buffers.
 */
#include "forwarder/preload/cuda/entry.h"
#include "forwarder/preload/cuda/copy.h"
#include "forwarder/preload/cuda/driver.h"
#include "forwarder/preload/cuda/register.h"
#include "forwarder/preload/hook.h"

#include <dlfcn.h>

/* A release in which each of these names had the meaning that it has here. */
#define KNOWN_VERSION 12000
#define PER_THREAD_FLAG 2

typedef int copy_call(uint64_t to, uint64_t from, size_t size, void *stream);
typedef int find_call(const char *name, void **found, int version,
		      uint64_t flags, void *status);

struct tnr_cuda tnr_cuda;

static find_call *_Atomic real_find, *_Atomic real_find_v2;

/* clang-format off */
#define COPIES(X)								\
	X(cuMemcpy, cuMemcpy, _ptds, TNR_COPY_EITHER, false)			\
	X(cuMemcpyAsync, cuMemcpyAsync, _ptsz, TNR_COPY_EITHER, true)		\
	X(cuMemcpyDtoH, cuMemcpyDtoH_v2, _ptds, TNR_COPY_DOWN, false)		\
	X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, _ptsz, TNR_COPY_DOWN, true)	\
	X(cuMemcpyHtoD, cuMemcpyHtoD_v2, _ptds, TNR_COPY_UP, false)		\
	X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, _ptsz, TNR_COPY_UP, true)

/* A call without a stream neither sets nor reads the fourth argument. */
#define DEFINE_ONE(symbol, fallback, way, async)				\
	static copy_call *real_##symbol;					\
	static int our_##symbol(uint64_t to, uint64_t from, size_t size,	\
				void *stream)					\
	{									\
		const struct tnr_copy copy = {					\
			to, from, size, async && stream ? stream : fallback,	\
			way, async };						\
		int result = tnr_copy_run(&copy);				\
										\
		return result == TNR_COPY_DECLINED ?				\
			real_##symbol(to, from, size, stream) : result;		\
	}
#define DEFINE(name, symbol, suffix, way, async)				\
	DEFINE_ONE(symbol, CU_STREAM_LEGACY, way, async)			\
	DEFINE_ONE(symbol##suffix, CU_STREAM_PER_THREAD, way, async)

#define LIST_ONE(name, symbol, per_thread)					\
	{ #name, #symbol, per_thread, our_##symbol, &real_##symbol },
#define LIST(name, symbol, suffix, way, async)					\
	LIST_ONE(name, symbol, false) LIST_ONE(name, symbol##suffix, true)

COPIES(DEFINE)

static const struct entry {
	/* For cuGetProcAddress(), and for dlsym(). */
	const char *name, *symbol;
	bool per_thread;
	copy_call *ours, **real;
} entries[] = { COPIES(LIST) };
/* clang-format on */

static int our_find(const char *name, void **found, int version,
		    uint64_t flags);
static int our_find_v2(const char *name, void **found, int version,
		       uint64_t flags, void *status);

static size_t copy_count(void)
{
	return tnr_env_is("TNR_HINTS", "0") ? 0 : ARRAY_SIZE(entries);
}

static void replace_if_known(const char *name, void **found, uint64_t flags,
			     void *ours)
{
	void *known = NULL;

	real_find_v2(name, &known, KNOWN_VERSION, flags, NULL);
	if (*found == known)
		*found = ours;
}

static void replace(const char *name, void **found, int version, uint64_t flags)
{
	if (!strcmp(name, "cuGetProcAddress") && version < KNOWN_VERSION)
		*found = our_find;
	else if (!strcmp(name, "cuGetProcAddress"))
		replace_if_known(name, found, flags, our_find_v2);
	if (!strcmp(name, "cuMemHostRegister"))
		replace_if_known(name, found, flags, tnr_cuda_register);
	for (size_t i = 0, count = copy_count(); i < count; i++)
		if (entries[i].per_thread == !!(flags & PER_THREAD_FLAG) &&
		    !strcmp(entries[i].name, name))
			replace_if_known(name, found, flags, entries[i].ours);
}

static int our_find_v2(const char *name, void **found, int version,
		       uint64_t flags, void *status)
{
	int result = real_find_v2(name, found, version, flags, status);

	if (!result && *found)
		replace(name, found, version, flags);
	return result;
}

static int our_find(const char *name, void **found, int version, uint64_t flags)
{
	int result = real_find(name, found, version, flags, NULL);

	if (!result && *found)
		replace(name, found, version, flags);
	return result;
}

static bool find_all(void *handle)
{
	tnr_dlsym_function *find = tnr_hook_next_dlsym();
	bool whole = true;

#define FIND(name, ...) whole = whole && (tnr_cuda.name = find(handle, #name));
	TNR_CUDA_CALLS(FIND)
	for (size_t i = 0; whole && i < ARRAY_SIZE(entries); i++)
		whole = (*entries[i].real = find(handle, entries[i].symbol));
	real_find = find(handle, "cuGetProcAddress");
	real_find_v2 = find(handle, "cuGetProcAddress_v2");
	/* What was missing is not the caller's error. */
	dlerror();
	return whole && real_find && real_find_v2;
}

/*
 * Serves the first libcuda that is asked, which then stays loaded. A thread that
 * finds another at it does the same work, since it may hold the loader's lock.
 */
static bool is_served(void *handle, void *function)
{
	static void *_Atomic chosen, *_Atomic base;
	void *none = NULL;
	Dl_info library;

	if (!dladdr(function, &library) ||
	    strncmp(basename(library.dli_fname), "libcuda.so",
		    strlen("libcuda.so")) != 0)
		return false;
	atomic_compare_exchange_strong(&chosen, &none, library.dli_fbase);
	if (!base && chosen == library.dli_fbase && find_all(handle) &&
	    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
		base = library.dli_fbase;
	return base == library.dli_fbase;
}

void *tnr_cuda_entry(void *handle, const char *name, void *found)
{
	void *ours = NULL;

	if (name[0] != 'c' || name[1] != 'u')
		return found;
	if (!strcmp(name, "cuGetProcAddress"))
		ours = our_find;
	if (!strcmp(name, "cuGetProcAddress_v2"))
		ours = our_find_v2;
	if (!strcmp(name, TNR_CUDA_REGISTER))
		ours = tnr_cuda_register;
	for (size_t i = 0, count = copy_count(); i < count; i++)
		if (!strcmp(name, entries[i].symbol))
			ours = entries[i].ours;
	return ours && is_served(handle, found) ? ours : found;
}
