#!/bin/bash
# SPDX-License-Identifier: MIT
# Coherence through the preload port on a host that has no userfaultfd.
. "$(dirname "$0")/../lib.sh"

export TNR_FAULTS=signal

cases() {
	"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- \
		"$TNR_BIN/tests/client-$1" "${@:2}" || not_ok "all cases of $1"
}

sim_start || exit

# A system call raises no signal, so the cases of file I/O are not for this way.
cases memory kind old-values register managed
cases submit copy ring threads event-wakes
cases order gpu-semaphore gpu-wide cpu-semaphore cpu-wide put-pinned first-touch
cases merge alternate-pinned crossing-pinned
cases progress storm-pinned storm-across-pages bulk-pinned
cases identity reuse-mixed
cases idle launch cpu-store-pinned
