#!/bin/bash
# SPDX-License-Identifier: MIT
# tnr-vgpu run on an attached machine, whose nodes may lead to another GPU host.
. "$(dirname "$0")/../lib.sh"

# An empty server takes nvidia-smi past the hooks, to the module's nodes.
past_hooks() {
	"$TNR_BIN/tnr-vgpu" run -- env LD_PRELOAD= TNR_SERVER= nvidia-smi -L
}

check "the nodes serve a run on the same host" prints '^GPU 0' past_hooks

TNR_SIM_VERSION=$(<"$TNR_NVIDIA_TOOLS/version") sim_start || exit
check "a run on another host gets that one's GPU" prints '^GPU 0' \
	"$TNR_BIN/tnr-vgpu" run -- nvidia-smi -L
check "and is kept from the nodes" matches 'GPU access blocked by the operating system' \
	"$(past_hooks 2>&1)"
