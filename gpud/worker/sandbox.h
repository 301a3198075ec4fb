/* SPDX-License-Identifier: MIT */
/*
 * A worker sheds its privileges in two stages, both before it reads a frame.
 * Afterwards it can use the descriptors that it has, open the device nodes
 * that its key allows, and little else.
 */
#ifndef TNR_SANDBOX_H
#define TNR_SANDBOX_H

#include "gpud/policy.h"

/* Before the worker opens anything: a file remembers its opener's rights. */
void tnr_sandbox_prepare(void);

/* After tnr_driver_start(). Logs why it fails; the worker must then end. */
int tnr_sandbox_enter(const struct tnr_policy *policy);

/* seccomp.c, the last stage: binds every thread. */
int tnr_seccomp_install(void);

#endif
