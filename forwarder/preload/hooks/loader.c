// SPDX-License-Identifier: MIT
/*
 * Hooks on the dynamic loader. It takes its caller from the return address, for
 * RTLD_NEXT, RUNPATH and $ORIGIN, so these only choose a function and jump to it.
 */
#include "forwarder/preload/cuda/entry.h"
#include "forwarder/preload/hooks/deepbind.h"
#include "forwarder/preload/hook.h"
#include "lib/base/log.h"

#include <dlfcn.h>
#include <link.h>

/* The stack of a call that is about to go on. The arguments may be changed. */
struct jump {
	void *arguments[3];
	void *caller;
};

/* Exports @name, and begins choose_@name(), which returns where it jumps to. */
/* clang-format off */
#define HOOK_JUMP(name)							\
	__asm__(".pushsection .text\n"					\
		".globl " #name ", jump_" #name "\n"			\
		".hidden jump_" #name "\n"				\
		".type " #name ", @function\n"				\
		#name ":\n"						\
		"jump_" #name ":\n"					\
		"	.cfi_startproc\n"				\
		"	endbr64\n"					\
		"	sub $24, %rsp\n"				\
		"	.cfi_adjust_cfa_offset 24\n"			\
		"	mov %rdi, (%rsp)\n"				\
		"	mov %rsi, 8(%rsp)\n"				\
		"	mov %rdx, 16(%rsp)\n"				\
		"	mov %rsp, %rdi\n"				\
		"	call choose_" #name "\n"			\
		"	mov (%rsp), %rdi\n"				\
		"	mov 8(%rsp), %rsi\n"				\
		"	mov 16(%rsp), %rdx\n"				\
		"	add $24, %rsp\n"				\
		"	.cfi_adjust_cfa_offset -24\n"			\
		"	jmp *%rax\n"					\
		"	.cfi_endproc\n"					\
		".size " #name ", . - " #name "\n"			\
		".popsection");						\
	static __attribute__((used)) void *choose_##name(struct jump *jump)
/* clang-format on */

void jump_dlopen(void);
void jump_dlmopen(void);
TNR_HOOK_ENTRY(dlopen, jump_dlopen);
TNR_HOOK_ENTRY(dlmopen, jump_dlmopen);

static bool is_ours(const struct link_map *handle)
{
	return handle->l_ld == _DYNAMIC;
}

/*
 * A lookup in libc's own handle would get past us. Only the very function that
 * a hook goes on to call is replaced, so a chain of interposers cannot loop.
 */
static void *dlsym_in_handle(void *handle, const char *name)
{
	void *found = tnr_hook_next_dlsym()(handle, name);
	struct tnr_hook *hook;

	/*
	 * Nsight Compute's library stands in for libcuda. It takes whichever
	 * defines dlopen() first for itself, and so hands out our handle.
	 */
	if (!found && is_ours(handle))
		found = tnr_hook_next_dlsym()(RTLD_NEXT, name);
	if (!found)
		return NULL;
	tnr_for_each_hook(hook)
		if (hook->next == found && !strcmp(hook->name, name))
			return hook->ours;
	return tnr_cuda_entry(handle, name, found);
}

static void *return_first(void *result)
{
	return result;
}

HOOK_JUMP(dlsym)
{
	void *handle = jump->arguments[0];
	void *displaced = tnr_deepbind_displaced(handle, jump->arguments[1],
						 jump->caller);

	if (displaced) {
		jump->arguments[0] = displaced;
		return return_first;
	}
	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return tnr_hook_next_dlsym();
	return dlsym_in_handle;
}

/* The loader fails on a path that cannot exist, and dlerror() then quotes it. */
#define REFUSAL(reason) "/dev/null/ (tnr-vgpu: " reason ")"

static void check_mode(void **path, const void *mode)
{
	int error = (long)mode & RTLD_DEEPBIND ? tnr_deepbind_prepare() : 0;

	if (!error)
		return;
	tnr_log("cannot change libc's symbols for RTLD_DEEPBIND: %s",
		strerror(-error));
	*path = REFUSAL("RTLD_DEEPBIND would get past the remote GPU");
}

HOOK_JUMP(dlopen)
{
	check_mode(&jump->arguments[0], jump->arguments[1]);
	return tnr_hook_next(&entry_dlopen);
}

static bool opens_devices(const char *path)
{
	const char *name = basename(path);

	return strstr(name, "libcuda.so") == name ||
	       strstr(name, "libnvidia-ml.so") == name;
}

/*
 * Another namespace has another libc, with its own errno, heap and threads,
 * which our hooks cannot serve. What gets there as a dependency meets the filter
 * of cli/fence.c.
 */
HOOK_JUMP(dlmopen)
{
	void **path = &jump->arguments[1];

	if ((Lmid_t)jump->arguments[0] == LM_ID_BASE) {
		check_mode(path, jump->arguments[2]);
	} else if (*path && opens_devices(*path)) {
		tnr_log("%s cannot reach the remote GPU from a namespace of dlmopen()",
			(char *)*path);
		*path = REFUSAL("a namespace of dlmopen() has no remote GPU");
	}
	return tnr_hook_next(&entry_dlmopen);
}
