// SPDX-License-Identifier: MIT
#include "dist/portable/glibc.h"
#include "lib/base/thread.h"
#include "lib/base/util.h"

#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_MASK_SIZE 8

static tnr_thread_local const pthread_attr_t *masked;
static tnr_thread_local uint64_t next_mask;

pid_t tnr_glibc_gettid(void)
{
	return syscall(SYS_gettid);
}

int tnr_glibc_close_range(unsigned int first, unsigned int last, int flags)
{
	return syscall(SYS_close_range, first, last, flags);
}

int tnr_glibc_set_mask(pthread_attr_t *attributes, const sigset_t *mask)
{
	masked = attributes;
	memcpy(&next_mask, mask, KERNEL_MASK_SIZE);
	return 0;
}

/* A thread inherits its creator's mask. pthread_sigmask() may be a hook. */
int tnr_glibc_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
			    void *(*run)(void *), void *argument)
{
	bool has_mask = attributes && attributes == masked;
	uint64_t own;
	int error;

	if (has_mask) {
		masked = NULL;
		syscall(SYS_rt_sigprocmask, SIG_SETMASK, &next_mask, &own,
			KERNEL_MASK_SIZE);
	}
	error = (pthread_create)(thread, attributes, run, argument);
	if (has_mask)
		syscall(SYS_rt_sigprocmask, SIG_SETMASK, &own, NULL,
			KERNEL_MASK_SIZE);
	return error;
}

struct timespec *tnr_glibc_convert_time(struct timespec *wall, clockid_t clock,
					const struct timespec *time)
{
	const long second = TNR_SECOND;
	struct timespec now;

	clock_gettime(clock, &now);
	clock_gettime(CLOCK_REALTIME, wall);
	wall->tv_nsec += time->tv_nsec - now.tv_nsec + second;
	wall->tv_sec += time->tv_sec - now.tv_sec - 1 + wall->tv_nsec / second;
	wall->tv_nsec %= second;
	return wall;
}
