// SPDX-License-Identifier: MIT
/*
 * tnr-ldconfig, the hook of the CDI spec. It runs inside a container as that
 * starts, so it has only the container's rights and may count on no C library.
 *
 * It runs the image's own ldconfig, and succeeds whatever comes of that. Otherwise
 * an image without one, a read-only root or a plain user would stop the container.
 */
#include <stddef.h>
#include <sys/syscall.h>

static long call(long number, long a, const void *b, const void *c)
{
	register long d __asm__("r10") = 0;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(d)
			 : "rcx", "r11", "memory");
	return number;
}

__attribute__((force_align_arg_pointer)) void start(void)
{
	/* Only the cache changes, and no link. */
	static const char *const words[] = { "/sbin/ldconfig", "-X", NULL };
	static const char *const environment[] = { NULL };
	long child = call(SYS_fork, 0, NULL, NULL);

	if (!child) {
		/* Its complaints are not the container's output. */
		call(SYS_close, 2, NULL, NULL);
		call(SYS_open, (long)"/dev/null", (void *)1, NULL);
		call(SYS_execve, (long)words[0], words, environment);
	} else if (child > 0) {
		call(SYS_wait4, child, NULL, NULL);
	}
	call(SYS_exit, 0, NULL, NULL);
}
