// SPDX-License-Identifier: MIT
/*
 * The guard of last resort: mprotect() and a SIGSEGV handler. Once it is in
 * use, the kernel keeps our handler, and the application's action for SIGSEGV
 * is only recorded: it gets each signal that is not about our memory.
 */
#include "forwarder/preload/lines.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/instant.h"
#include "lib/base/log.h"

#include <fnmatch.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* In the error code of an x86 page fault. */
#define FAULT_WRITE 2
#define FAULT_FETCH 16
/* For our handler, and for the application's, which ours calls. */
#define OTHER_STACK_SIZE (256UL << 10)

struct fault {
	struct tnr_request request;
	uint64_t address;
	bool write;
};

/*
 * A child has the kernel's actions to itself, but after vfork() not our record.
 * So it sets them as it likes, until it starts a session.
 */
static _Atomic pid_t installed_in;

/*
 * The application's action is theirs[current % ARRAY_SIZE(theirs)]. A writer
 * fills a slot before it names it, so a handler needs no lock.
 */
static struct sigaction theirs[16];
static atomic_uint current, last_slot;
/* A thread's stack may be hidden, and cannot take the signal's frame then. */
static atomic_int stack_flag;

static int real_sigaction(int number, const struct sigaction *action,
			  struct sigaction *old);
static void handle(int number, siginfo_t *info, void *context);

/* ---- The guard ---- */

static int set_prot(const struct tnr_mapping *mapping, uint64_t first,
		    uint64_t count, int prot)
{
	return tnr_syscall(SYS_mprotect, tnr_mapping_address(mapping, first),
			   count * TNR_PAGE_SIZE, prot & mapping->span.prot);
}

static int withdraw(const struct tnr_mapping *mapping)
{
	return tnr_syscall(SYS_mprotect, mapping->span.start,
			   tnr_mapping_size(mapping), PROT_NONE);
}

static void detach(const struct tnr_mapping *mapping)
{
	tnr_syscall(SYS_mprotect, mapping->span.start,
		    tnr_mapping_size(mapping), mapping->span.prot);
}

static void withdraw_everywhere(void)
{
	const struct tnr_mapping *mapping;
	uint64_t address = 0;

	while ((mapping = tnr_mapping_find(address, UINT64_MAX,
					   TNR_MAPPING_GUARDED))) {
		withdraw(mapping);
		address = mapping->span.end;
	}
}

static void grant(const struct tnr_mapping *mapping, uint64_t first,
		  uint64_t count, enum tnr_access access)
{
	int prot = access == TNR_ACCESS_WRITE ? PROT_READ | PROT_WRITE :
		   access == TNR_ACCESS_READ  ? PROT_READ :
						PROT_NONE;

	/* Each run of pages counts against vm.max_map_count. This joins them. */
	if (set_prot(mapping, first, count, prot)) {
		withdraw_everywhere();
		set_prot(mapping, first, count, prot);
	}
}

static void wake(uint64_t address tnr_unused, struct tnr_request *request)
{
	tnr_request_complete(request, 0);
}

/* ---- The handler ---- */

static struct sigaction their_action(void)
{
	return theirs[current % ARRAY_SIZE(theirs)];
}

/* A handler for stack overflows needs ours to run on its stack as well. */
static void set_their_action(const struct sigaction *action)
{
	struct sigaction ours = {
		.sa_sigaction = handle,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | stack_flag |
			    (action->sa_flags & SA_ONSTACK),
	};
	unsigned int slot = ++last_slot;

	theirs[slot % ARRAY_SIZE(theirs)] = *action;
	current = slot;
	real_sigaction(SIGSEGV, &ours, NULL);
}

static void pass_on(siginfo_t *info, void *context)
{
	const struct sigaction by_default = { .sa_handler = SIG_DFL };
	struct sigaction action = their_action();
	bool sent = info->si_code <= 0;

	if (action.sa_handler == SIG_IGN && sent)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		/* A fault comes again by itself, and the core file shows it. */
		real_sigaction(SIGSEGV, &by_default, NULL);
		if (sent)
			raise(SIGSEGV);
		return;
	}

	if (action.sa_flags & SA_RESETHAND)
		set_their_action(&by_default);
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&action.sa_mask, SIGSEGV);
	tnr_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &action.sa_mask, NULL,
		    sizeof(uint64_t));
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(SIGSEGV, info, context);
	else
		action.sa_handler(SIGSEGV);
}

static void serve_fault(struct tnr_request *request)
{
	struct fault *fault = container_of(request, struct fault, request);

	tnr_memory_fault(fault->address, fault->write, request);
}

/* Returns whether the access should be tried again. */
static bool resolve(uint64_t address, long code)
{
	static tnr_thread_local unsigned int last_generation;
	struct fault fault = { .request.serve = serve_fault,
			       .address = address,
			       .write = code & FAULT_WRITE };
	unsigned int generation = tnr_mapping_generation();
	struct tnr_span span;

	if (code & FAULT_FETCH)
		return false;
	if (tnr_mapping_peek(address, address + 1, TNR_MAPPING_GUARDED, &span))
		return span.prot & (fault.write ? PROT_WRITE : PROT_READ) &&
		       !tnr_request_run(&fault.request);

	/* It may have been ours at the time of the fault. */
	if (generation == last_generation)
		return false;
	last_generation = generation;
	return true;
}

/* Whether a page may have been hidden at the time of the fault. */
static bool was_hidden(unsigned int sequence)
{
	static tnr_thread_local unsigned int last_sequence;

	if (sequence == last_sequence)
		return false;
	last_sequence = sequence;
	return true;
}

static __attribute__((noinline)) void take(siginfo_t *info, void *context,
					   unsigned int sequence)
{
	const ucontext_t *state = context;

	if (info->si_code == SEGV_ACCERR && !tnr_thread_is_ours &&
	    resolve((uintptr_t)info->si_addr,
		    state->uc_mcontext.gregs[REG_ERR]))
		return;
	if (info->si_code <= 0 || !was_hidden(sequence))
		pass_on(info, context);
}

/* The hidden page may be the one with this thread's own data and canary. */
static __attribute__((no_stack_protector)) void
handle(int number tnr_unused, siginfo_t *info, void *context)
{
	take(info, context, tnr_instant_await());
}

void tnr_segv_install(void)
{
	struct sigaction action;

	if (installed_in == getpid())
		return;
	real_sigaction(SIGSEGV, NULL, &action);
	if (action.sa_sigaction != handle)
		set_their_action(&action);
	installed_in = getpid();

	/* The handlers that exist already may touch our memory too. */
	for (int number = 1; number < NSIG; number++)
		if (!real_sigaction(number, NULL, &action) &&
		    sigismember(&action.sa_mask, SIGSEGV)) {
			sigdelset(&action.sa_mask, SIGSEGV);
			real_sigaction(number, &action, NULL);
		}
}

static bool is_traced(void)
{
	struct tnr_lines lines;
	const char *line;
	bool traced = false;

	if (!tnr_lines_open(&lines, "/proc/self/status"))
		return false;
	while ((line = tnr_lines_next(&lines)))
		traced |= !fnmatch("TracerPid:\t[1-9]*", line, 0);
	tnr_lines_close(&lines);
	return traced;
}

const struct tnr_guard *tnr_segv_create(void)
{
	static const struct tnr_guard guard = {
		.attach = withdraw,
		.detach = detach,
		.freeze = withdraw,
		.change = grant,
		.grant = grant,
		.reprotect = withdraw,
		.wake = wake,
	};

	if (is_traced())
		tnr_log("without userfaultfd, page faults arrive as SIGSEGV: tell a debugger 'handle SIGSEGV nostop noprint'; to stop in a kernel, cuda-gdb needs userfaultfd (Linux 6.4) or the module");
	tnr_segv_install();
	return &guard;
}

static pthread_key_t stack_key;

static void drop_other_stack(void *start)
{
	const stack_t none = { .ss_flags = SS_DISABLE };
	stack_t stack;

	if (!sigaltstack(NULL, &stack) && stack.ss_sp == start)
		sigaltstack(&none, NULL);
	tnr_syscall(SYS_munmap, start, OTHER_STACK_SIZE);
}

static void use_other_stacks(void)
{
	struct sigaction action = their_action();

	pthread_key_create(&stack_key, drop_other_stack);
	stack_flag = SA_ONSTACK;
	set_their_action(&action);
}

void tnr_segv_use_other_stack(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	stack_t stack;
	long start;

	if (installed_in != getpid())
		return;
	pthread_once(&once, use_other_stacks);
	if (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE))
		return;
	start = tnr_syscall(SYS_mmap, NULL, OTHER_STACK_SIZE,
			    PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (start < 0)
		return;
	stack = (stack_t){ .ss_sp = (void *)start,
			   .ss_size = OTHER_STACK_SIZE };
	sigaltstack(&stack, NULL);
	pthread_setspecific(stack_key, stack.ss_sp);
}

/* ---- Hooks. A fault with SIGSEGV blocked would kill the process. ---- */

void tnr_segv_unblock(void)
{
	uint64_t set = 1ULL << (SIGSEGV - 1);

	if (installed_in)
		tnr_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &set, NULL,
			    sizeof(set));
}

static int exchange_action(const struct sigaction *action,
			   struct sigaction *old)
{
	struct sigaction before = their_action(), real;

	if (installed_in != getpid()) {
		if (real_sigaction(SIGSEGV, action, &real))
			return -1;
		if (real.sa_sigaction != handle)
			before = real;
	} else if (action) {
		set_their_action(action);
	}
	if (old)
		*old = before;
	return 0;
}

TNR_HOOK(int, sigaction, int number, const struct sigaction *action,
	 struct sigaction *old)
{
	struct sigaction copy;

	if (installed_in && number == SIGSEGV)
		return exchange_action(action, old);
	if (installed_in && action) {
		copy = *action;
		sigdelset(&copy.sa_mask, SIGSEGV);
		action = &copy;
	}
	return TNR_NEXT(sigaction)(number, action, old);
}
TNR_HOOK_ALIAS(__sigaction, sigaction);

static int real_sigaction(int number, const struct sigaction *action,
			  struct sigaction *old)
{
	return TNR_NEXT(sigaction)(number, action, old);
}

static sighandler_t exchange_handler(sighandler_t handler, int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct sigaction old;

	return exchange_action(&action, &old) ? SIG_ERR : old.sa_handler;
}

TNR_HOOK(sighandler_t, signal, int number, sighandler_t handler)
{
	if (installed_in && number == SIGSEGV)
		return exchange_handler(handler, SA_RESTART);
	return TNR_NEXT(signal)(number, handler);
}

/* What signal() becomes in strict ISO C. */
TNR_HOOK(sighandler_t, __sysv_signal, int number, sighandler_t handler)
{
	if (installed_in && number == SIGSEGV)
		return exchange_handler(handler, SA_RESETHAND | SA_NODEFER);
	return TNR_NEXT(__sysv_signal)(number, handler);
}

static const sigset_t *without_segv(int how, const sigset_t *set,
				    sigset_t *copy)
{
	if (!installed_in || !set || how == SIG_UNBLOCK)
		return set;
	*copy = *set;
	sigdelset(copy, SIGSEGV);
	return copy;
}

TNR_HOOK(int, sigprocmask, int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;

	return TNR_NEXT(sigprocmask)(how, without_segv(how, set, &copy), old);
}

TNR_HOOK(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;

	return TNR_NEXT(pthread_sigmask)(how, without_segv(how, set, &copy),
					 old);
}
