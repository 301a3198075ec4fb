/* SPDX-License-Identifier: MIT */
/*
 * Interposing on libc. A hook runs on any thread, in signal handlers, inside
 * allocators, before our constructor and in a child of vfork(). So until it
 * knows that a call concerns a GPU it takes no lock and allocates nothing.
 */
#ifndef TNR_PRELOAD_HOOK_H
#define TNR_PRELOAD_HOOK_H

#include "lib/base/thread.h"
#include "lib/base/util.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/types.h>

struct tnr_hook {
	const char *name;
	void *ours;
	void *_Atomic next;
	/* libc's own, once its name there leads to ours: see hooks/deepbind.c. */
	void *_Atomic displaced;
};

extern struct tnr_hook __start_tnr_hooks[], __stop_tnr_hooks[];

#define tnr_for_each_hook(hook) \
	for (hook = __start_tnr_hooks; hook < __stop_tnr_hooks; hook++)

#define TNR_HOOK_ENTRY(symbol, function)                                    \
	static struct tnr_hook entry_##symbol                               \
		__attribute__((section("tnr_hooks"), used, aligned(8))) = { \
			.name = #symbol, .ours = function                   \
		}

/* Begins the definition of hook_@name(), which is exported as @name. */
#define TNR_HOOK(type, name, ...)                                             \
	static type hook_##name(__VA_ARGS__);                                 \
	type export_##name(__VA_ARGS__) __asm__(#name)                        \
		__attribute__((alias("hook_" #name), visibility("default"))); \
	TNR_HOOK_ENTRY(name, hook_##name);                                    \
	static type hook_##name(__VA_ARGS__)

/* Exports the hook @target as @name too: libc has two names for it. */
#define TNR_HOOK_ALIAS(name, target)                                       \
	typeof(hook_##target) export_##name __asm__(#name) __attribute__(( \
		alias("hook_" #target), visibility("default")));           \
	TNR_HOOK_ENTRY(name, hook_##target)

/* What @name would be without us. */
#define TNR_NEXT(name) ((typeof(&hook_##name))tnr_hook_next(&entry_##name))

typedef void *tnr_dlsym_function(void *handle, const char *name);

tnr_dlsym_function *tnr_hook_next_dlsym(void);
void *tnr_hook_resolve(struct tnr_hook *hook);
/* Afterwards no hook needs the loader's lock, which a caller might hold. */
void tnr_hook_resolve_all(void);

static inline void *tnr_hook_next(struct tnr_hook *hook)
{
	void *next = atomic_load_explicit(&hook->next, memory_order_relaxed);

	return next ? next : tnr_hook_resolve(hook);
}

/* Turns a result or negative errno into what libc would return. */
static inline long tnr_hook_return(long result)
{
	if (result >= 0)
		return result;
	errno = -result;
	return -1;
}

static inline long tnr_syscall6(long number, long a, long b, long c, long d,
				long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define TNR_SYSCALL6(number, a, b, c, d, e, f, ...)                      \
	tnr_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), \
		     (long)(e), (long)(f))

/*
 * A system call that passes no hook, leaves errno alone and is no cancellation
 * point. Returns a negative errno on failure.
 */
#define tnr_syscall(...) TNR_SYSCALL6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

#endif
