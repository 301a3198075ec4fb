// SPDX-License-Identifier: MIT
#include "gpud/worker/sandbox.h"
#include "gpud/driver/driver.h"
#include "lib/base/log.h"
#include "lib/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define MAX_NODES (TNR_NODE_UVM + 1)

/* Thread stacks, queued requests, and the twins of the driver's memory. */
#define BASE_MEMORY (8ULL << 30)

#define LANDLOCK_FIRST_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

/* The device nodes that the worker may open, as O_PATH descriptors. */
struct nodes {
	int fds[MAX_NODES];
	unsigned int count;
};

void tnr_sandbox_prepare(void)
{
	/* A pagemap that was opened with it shows physical addresses. */
	tnr_keep_capabilities(~(1ULL << CAP_SYS_ADMIN));
}

static void find_nodes(struct nodes *nodes, const struct tnr_policy *policy)
{
	nodes->count = 0;
	for (uint32_t node = 0; node < MAX_NODES; node++) {
		char path[TNR_NODE_PATH_SIZE];
		int fd;

		if (tnr_policy_denies(policy, node) ||
		    !tnr_driver_node_path(node, path))
			continue;
		fd = open(path, O_PATH | O_CLOEXEC);
		if (fd >= 0)
			nodes->fds[nodes->count++] = fd;
	}
}

static uint64_t private_memory(void)
{
	unsigned long pages = 0;
	char text[256];

	tnr_read_file("/proc/self/statm", text, sizeof(text));
	/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote it. */
	sscanf(text, "%*s %*s %*s %*s %*s %lu", &pages);
	return pages * TNR_PAGE_SIZE;
}

/*
 * RLIMIT_AS would count managed memory, which applications map by the terabyte.
 * RLIMIT_DATA counts what is private and writable: the heap, and pinned memory
 * with its twins. What is mapped already may be a sanitizer's vast shadow.
 */
static int limit_memory(const struct tnr_policy *policy)
{
	uint64_t pinned = sysconf(_SC_PHYS_PAGES) * TNR_PAGE_SIZE;
	struct rlimit limit, none = { 0, 0 };

	if (policy->max_pinned_bytes)
		pinned = tnr_min(pinned, policy->max_pinned_bytes);
	if (getrlimit(RLIMIT_DATA, &limit))
		return -errno;
	limit.rlim_cur = limit.rlim_max = tnr_min(
		limit.rlim_cur, private_memory() + BASE_MEMORY + 2 * pinned);
	if (setrlimit(RLIMIT_DATA, &limit) || setrlimit(RLIMIT_CORE, &none))
		return -errno;
	return 0;
}

/* The only groups that a worker keeps are those without which a node is shut. */
static int join_groups(const struct nodes *nodes)
{
	const mode_t open_to_all = S_IROTH | S_IWOTH;
	gid_t groups[MAX_NODES];
	size_t count = 0;

	for (unsigned int i = 0; i < nodes->count; i++) {
		struct stat status;

		if (!fstat(nodes->fds[i], &status) &&
		    (status.st_mode & open_to_all) != open_to_all)
			groups[count++] = status.st_gid;
	}
	return setgroups(count, groups) ? -errno : 0;
}

static int change_user(const struct tnr_policy *policy,
		       const struct nodes *nodes)
{
	uint32_t id = policy->uid ?: NOBODY;

	if (policy->profiling && prctl(PR_SET_KEEPCAPS, 1))
		return -errno;
	if (!join_groups(nodes) && !setresgid(id, id, id) &&
	    !setresuid(id, id, id))
		return 0;
	/* Without the right, or with a user namespace that has only one user. */
	if (!policy->uid && (errno == EPERM || errno == EINVAL))
		return 0;
	return -errno;
}

static int confine_to(const struct nodes *nodes)
{
	struct landlock_ruleset_attr rights = { .handled_access_fs =
							LANDLOCK_FIRST_RIGHTS };
	int rules = (int)syscall(SYS_landlock_create_ruleset, &rights,
				 sizeof(rights), 0);
	int error = 0;

	if (rules < 0) {
		tnr_debug("Landlock is not available: %s", strerror(errno));
		return 0;
	}
	for (unsigned int i = 0; i < nodes->count && !error; i++) {
		struct landlock_path_beneath_attr rule = {
			.allowed_access = LANDLOCK_ACCESS_FS_READ_FILE |
					  LANDLOCK_ACCESS_FS_WRITE_FILE,
			.parent_fd = nodes->fds[i],
		};

		if (syscall(SYS_landlock_add_rule, rules,
			    LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
			error = -errno;
	}
	if (!error && syscall(SYS_landlock_restrict_self, rules, 0))
		error = -errno;
	close(rules);
	return error;
}

/*
 * By default the driver profiles only for a caller with CAP_PERFMON. The filter
 * allows no system call that would gain anything else from it.
 */
static int seal_process(const struct tnr_policy *policy)
{
	/* In this order, since a change of user resets the dumpable flag. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_DUMPABLE, 0))
		return -errno;
	return tnr_keep_capabilities(policy->profiling ? 1ULL << CAP_PERFMON :
							 0);
}

static int stage(const char *what, int error)
{
	if (error)
		tnr_log("the sandbox cannot %s: %s", what, strerror(-error));
	return error;
}

int tnr_sandbox_enter(const struct tnr_policy *policy)
{
	struct nodes nodes;
	int error;

	find_nodes(&nodes, policy);
	error = stage("limit memory", limit_memory(policy));
	if (!error)
		error = stage("change user", change_user(policy, &nodes));
	if (!error)
		error = stage("drop privileges", seal_process(policy));
	if (!error)
		error = stage("hide the file system", confine_to(&nodes));
	while (nodes.count)
		close(nodes.fds[--nodes.count]);
	return error ?: stage("filter system calls", tnr_seccomp_install());
}
