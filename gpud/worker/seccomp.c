// SPDX-License-Identifier: MIT
/*
 * The system calls that a worker may make. Any other fails with ENOSYS and is
 * logged by number, once, so that one run shows all that a new C library wants.
 * The log is for operators: the kernel refuses the call whatever the handler
 * does.
 */
#include "gpud/driver/driver.h"
#include "gpud/worker/sandbox.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define IOCTL_TYPE_MASK 0xff00
#define UVM_COMMAND_MASK 0xcffff800

#define THREAD_FLAGS \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)
#define NAMESPACE_FLAGS                                                \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | \
	 CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

/* clang-format off */
static const int free_calls[] = {
	/* Descriptors that the worker has. */
	SYS_accept4, SYS_close, SYS_eventfd2, SYS_fstat, SYS_getsockopt, SYS_io_uring_enter,
	SYS_lseek, SYS_poll, SYS_ppoll, SYS_pread64, SYS_read, SYS_recvfrom,
	SYS_recvmsg, SYS_sendmsg, SYS_sendto, SYS_setsockopt, SYS_shutdown,
	SYS_write, SYS_writev,
	/* Memory. */
	SYS_brk, SYS_madvise, SYS_mremap, SYS_munmap,
	/* Threads. */
	SYS_exit, SYS_exit_group, SYS_futex, SYS_getcpu, SYS_gettid, SYS_rseq,
	SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sched_yield,
	SYS_set_robust_list,
	/* Signals, and time. */
	SYS_restart_syscall, SYS_rt_sigaction, SYS_rt_sigprocmask,
	SYS_rt_sigreturn, SYS_sigaltstack, SYS_clock_gettime,
	SYS_clock_nanosleep, SYS_gettimeofday, SYS_nanosleep, SYS_time,
	/* OpenSSL's random numbers, and glibc's qsort(). */
	SYS_getpid, SYS_getrandom, SYS_getrusage, SYS_sysinfo,
	-1
};

/* Allowed if the bits @mask of one argument are @value. */
static const struct narrow_call {
	int number;
	unsigned int argument;
	uint64_t mask, value;
} narrow_calls[] = {
	{ SYS_ioctl, 1, IOCTL_TYPE_MASK, NV_IOCTL_MAGIC << 8 },
	{ SYS_ioctl, 1, UVM_COMMAND_MASK, 0 },
	{ SYS_ioctl, 1, UINT32_MAX, FIONREAD },
	{ SYS_ioctl, 1, UINT32_MAX, TIOCOUTQ },
	{ SYS_mmap, 2, PROT_EXEC, 0 },
	{ SYS_mprotect, 2, PROT_EXEC, 0 },
	{ SYS_clone, 0, THREAD_FLAGS | NAMESPACE_FLAGS, THREAD_FLAGS },
	{ SYS_fcntl, 1, UINT32_MAX, F_GETFL },
	{ SYS_fcntl, 1, UINT32_MAX, F_SETFL },
	{ SYS_prctl, 0, UINT32_MAX, PR_SET_NAME },
	{ SYS_prctl, 0, UINT32_MAX, PR_SET_TIMERSLACK },
	{ SYS_prlimit64, 2, UINT64_MAX, 0 },
	/* glibc 2.36 makes fstat() of this. */
	{ SYS_newfstatat, 3, UINT32_MAX, AT_EMPTY_PATH },
	/* The broker's answers. A datagram socket could send to any name. */
	{ SYS_socketpair, 1, UINT32_MAX, SOCK_SEQPACKET | SOCK_CLOEXEC },
	/* Without Landlock, this still shuts all that the user cannot write. */
	{ SYS_openat, 2, UINT32_MAX, O_RDWR | O_CLOEXEC },
};
/* clang-format on */

static void report(int signal tnr_unused, siginfo_t *info, void *context)
{
	static atomic_bool reported[512];
	ucontext_t *caller = context;

	if (!atomic_exchange(&reported[info->si_syscall % ARRAY_SIZE(reported)],
			     true))
		tnr_log("the sandbox refused system call %d", info->si_syscall);
	caller->uc_mcontext.gregs[REG_RAX] = -ENOSYS;
}

static int allow_all(scmp_filter_ctx filter, const int *numbers)
{
	int error = 0;

	for (; *numbers >= 0 && !error; numbers++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, *numbers, 0);
	return error;
}

static int allow_narrow(scmp_filter_ctx filter)
{
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(narrow_calls) && !error; i++) {
		const struct narrow_call *call = &narrow_calls[i];

		error = seccomp_rule_add(
			filter, SCMP_ACT_ALLOW, call->number, 1,
			SCMP_CMP(call->argument, SCMP_CMP_MASKED_EQ, call->mask,
				 call->value));
	}
	return error;
}

/* What glibc tries in passing, and does well without: not worth a log line. */
static int refuse_quietly(scmp_filter_ctx filter)
{
	/* A filter cannot read its flags. glibc then falls back to clone(). */
	int error =
		seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0);

	if (error)
		return error;
	/* malloc() looks up the number of CPUs and the overcommit mode. */
	return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SYS_openat, 1,
				SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE,
					O_RDONLY));
}

static int build(scmp_filter_ctx filter)
{
	int error = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);

	if (!error)
		error = allow_all(filter, free_calls);
	if (!error)
		error = allow_all(filter, tnr_driver_system_calls);
	if (!error)
		error = allow_narrow(filter);
	if (!error)
		error = refuse_quietly(filter);
	if (error)
		return error;
	/* abort() signals its own process. */
	return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_tgkill, 1,
				SCMP_A0(SCMP_CMP_EQ, getpid()));
}

int tnr_seccomp_install(void)
{
	struct sigaction action = { .sa_sigaction = report,
				    .sa_flags = SA_SIGINFO };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
	int error;

	if (!filter)
		return -ENOMEM;
	sigaction(SIGSYS, &action, NULL);
	/* Older kernels would slow every thread down with SSBD otherwise. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	error = build(filter);
	if (!error)
		error = seccomp_load(filter);
	seccomp_release(filter);
	return error;
}
