// SPDX-License-Identifier: MIT
#include "forwarder/preload/hook.h"

#include <dlfcn.h>

extern struct tnr_hook __start_tnr_hooks[], __stop_tnr_hooks[];

#define for_each_hook(hook) \
	for (hook = __start_tnr_hooks; hook < __stop_tnr_hooks; hook++)

typedef void *dlsym_function(void *handle, const char *name);

static dlsym_function *next_dlsym(void)
{
	static dlsym_function *_Atomic next;

	if (!next)
		next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	return next;
}

void *tnr_hook_resolve(struct tnr_hook *hook)
{
	int saved_errno = errno;

	hook->next = next_dlsym()(RTLD_NEXT, hook->name);
	errno = saved_errno;
	return hook->next;
}

void tnr_hook_resolve_all(void)
{
	static atomic_bool resolved;
	struct tnr_hook *hook;

	if (resolved)
		return;
	for_each_hook(hook) tnr_hook_next(hook);
	/* Some names are not in every libc, which is not the caller's error. */
	dlerror();
	resolved = true;
}

/*
 * A lookup in libc's own handle would get past us. Only the very function that
 * a hook goes on to call is replaced, so a chain of interposers cannot loop.
 */
static void *dlsym_in_handle(void *handle, const char *name)
{
	void *found = next_dlsym()(handle, name);
	struct tnr_hook *hook;

	if (!found)
		return NULL;
	for_each_hook(hook) if (hook->next == found &&
				!strcmp(hook->name, name)) return hook->ours;
	return found;
}

static __attribute__((used)) dlsym_function *choose_dlsym(void *handle)
{
	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return next_dlsym();
	return dlsym_in_handle;
}

/* RTLD_NEXT and RTLD_DEFAULT depend on the return address, so it must jump. */
__asm__(".pushsection .text\n"
	".globl dlsym\n"
	".type dlsym, @function\n"
	"dlsym:\n"
	"	.cfi_startproc\n"
	"	endbr64\n"
	"	sub $24, %rsp\n"
	"	.cfi_adjust_cfa_offset 24\n"
	"	mov %rdi, (%rsp)\n"
	"	mov %rsi, 8(%rsp)\n"
	"	call choose_dlsym\n"
	"	mov (%rsp), %rdi\n"
	"	mov 8(%rsp), %rsi\n"
	"	add $24, %rsp\n"
	"	.cfi_adjust_cfa_offset -24\n"
	"	jmp *%rax\n"
	"	.cfi_endproc\n"
	".size dlsym, . - dlsym\n"
	".popsection");
