// SPDX-License-Identifier: MIT
/*
 * Another preloaded library. For /dev/null it looks anew for what it replaces,
 * as others do at a first call. Its allocator takes back only its own blocks.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...);

#pragma GCC visibility push(default)

static char heap[64 << 20] __attribute__((aligned(16)));
static _Atomic size_t used;

int open(const char *path, int flags, int mode)
{
	typeof(open) *next;

	if (strcmp(path, "/dev/null"))
		return syscall(SYS_open, path, flags, mode);
	next = dlsym(RTLD_NEXT, "open");
	return next(path, flags, mode);
}

int access(const char *path, int mode)
{
	typeof(access) *next;

	if (strcmp(path, "/dev/null"))
		return syscall(SYS_access, path, mode);
	next = dlsym(dlopen("libc.so.6", RTLD_LAZY), "access");
	return next(path, mode);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	size_t room = size + alignment + 16;
	size_t at = (size_t)heap + atomic_fetch_add(&used, room);

	if (used > sizeof(heap))
		__builtin_trap();
	at = (at + 15 + alignment) & -alignment;
	((size_t *)at)[-1] = size;
	return (void *)at;
}

void *malloc(size_t size)
{
	return aligned_alloc(16, size);
}

void *calloc(size_t count, size_t size)
{
	return aligned_alloc(16, count * size);
}

size_t malloc_usable_size(void *block)
{
	if (block && (size_t)block - (size_t)heap >= sizeof(heap))
		__builtin_trap();
	return block ? ((size_t *)block)[-1] : 0;
}

void *realloc(void *old, size_t size)
{
	size_t kept = malloc_usable_size(old);
	void *new = malloc(size);

	return old ? memcpy(new, old, kept < size ? kept : size) : new;
}

void free(void *block)
{
	malloc_usable_size(block);
}
