// SPDX-License-Identifier: MIT
/*
 * Some programs get past the preload library: static and setuid ones, and those
 * that make system calls themselves. They must not compute on a local GPU
 * unnoticed. The hooks never need the kernel to take an ioctl of NVIDIA's, so a
 * seccomp filter refuses all that lead to a GPU.
 *
 * Hiding the nodes would take a user namespace, in which all other users' files
 * change owner. Landlock would forbid mounts, and tracing processes outside.
 */
#include "cli/fence.h"
#include "cli/forwarder.h"
#include "cli/system.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NVML words it as "GPU access blocked by the operating system". */
#define REFUSAL SCMP_ACT_ERRNO(EPERM)

/*
 * Escapes with this bit only ask about the driver or serve an RM client. They
 * pass, or NVML would blame a version mismatch. But one of them can wrap any
 * other: NV_ESC_IOCTL_XFER_CMD, in nv-ioctl-numbers.h.
 */
#define NOT_RM 0x80
#define XFER_CMD 0xd3

/* Past the hooks of an outer "run", which show the remote machine. */
static bool really_exists(const char *path)
{
	return !syscall(SYS_access, path, F_OK);
}

/* Our module's nodes are harmless if they lead to the same place. */
static bool is_attached_to(const struct tnr_client_config *config)
{
	struct tnr_forwarder forwarder;
	bool same;

	if (!tnr_exists(TNR_MODULE_FOLDER) || tnr_forwarder_ask(&forwarder))
		return false;
	same = !strcmp(forwarder.config.server, config->server) &&
	       !strcmp(forwarder.config.key_file ?: "", config->key_file ?: "");
	tnr_forwarder_forget(&forwarder);
	return same;
}

static int refuse(scmp_filter_ctx filter, uint32_t mask, uint32_t request)
{
	return seccomp_rule_add(filter, REFUSAL, SCMP_SYS(ioctl), 1,
				SCMP_A1(SCMP_CMP_MASKED_EQ, mask, request));
}

static int add_rules(scmp_filter_ctx filter)
{
	/* Frame buffers have that type too, but use no call in both directions. */
	const uint32_t both = _IOC_READ | _IOC_WRITE;
	const uint32_t mask = _IOC(both, _IOC_TYPEMASK, 0, 0);
	const uint32_t escape = _IOC(both, NV_IOCTL_MAGIC, 0, 0);
	int error = seccomp_arch_add(filter, SCMP_ARCH_X86);

	if (!error)
		error = seccomp_arch_add(filter, SCMP_ARCH_X32);
	if (!error)
		error = refuse(filter, mask | NOT_RM, escape);
	if (!error)
		error = refuse(filter, mask | _IOC_NRMASK, escape | XFER_CMD);
	return error ?: refuse(filter, UINT32_MAX, UVM_INITIALIZE);
}

static int load_filter(bool no_new_privileges)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int error;

	if (!filter)
		return -ENOMEM;
	seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	/* Before Linux 5.16, a filter would also turn speculation off. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, no_new_privileges);
	error = add_rules(filter) ?: seccomp_load(filter);
	seccomp_release(filter);
	return error;
}

bool tnr_fence_local_gpus(const struct tnr_client_config *config)
{
	int error;

	/* NVIDIA's libraries create the nodes of a driver that has none yet. */
	if ((!really_exists("/dev/nvidiactl") &&
	     !really_exists("/proc/driver/nvidia/version")) ||
	    is_attached_to(config))
		return true;

	/* Without CAP_SYS_ADMIN, the price is that setuid has no effect. */
	error = load_filter(false);
	if (error)
		error = load_filter(true);
	if (error)
		tnr_log("cannot keep the program from this machine's own GPUs: seccomp: %s",
			strerror(-error));
	return !error;
}
