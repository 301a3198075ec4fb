#!/bin/bash
# SPDX-License-Identifier: MIT
# Coherence through the preload port on a host that has no userfaultfd.
. "$(dirname "$0")/../lib.sh"

export TNR_FAULTS=signal

sim_start || exit

# A system call raises no signal, so the cases of file I/O are not for this way.
client_cases memory kind old-values register managed
client_cases submit copy ring threads event-wakes
client_cases order gpu-semaphore gpu-wide cpu-semaphore cpu-wide put-pinned first-touch
client_cases merge alternate-pinned crossing-pinned
client_cases turns cross-pinned cross-in-a-fill
client_cases progress storm-pinned storm-across-pages bulk-pinned
client_cases identity reuse-mixed
client_cases idle launch cpu-store-pinned

check "a debugger's user is told what SIGSEGV means for it" \
	complains 0 'cuda-gdb needs userfaultfd' client_cases debugger traced
check "and nobody else is" same '' "$(client_cases debugger one-part 2>&1 >/dev/null)"
