#!/bin/bash
# SPDX-License-Identifier: MIT
# tnr-vgpu run on an attached machine, whose nodes may lead to another GPU host.
. "$(dirname "$0")/../lib.sh"

# An empty server takes nvidia-smi past the hooks, to the module's nodes.
past_hooks() {
	"$TNR_BIN/tnr-vgpu" run -- env LD_PRELOAD= TNR_SERVER= nvidia-smi -L
}

check "the nodes serve a run on the same host" prints '^GPU 0' past_hooks

# The end of an io_uring interrupts a wait with a time limit, and so does a stop.
ask_with_interruption() {
	local recvfrom=45 forwarder asker call=

	forwarder=$(forwarder-ctl pid)
	kill -STOP "$forwarder"
	"$TNR_BIN/tnr-vgpu" status >/dev/null &
	asker=$!
	while [[ $call != "$recvfrom" ]] && read -r call _ <"/proc/$asker/syscall"; do
		sleep 0.1
	done
	kill -STOP "$asker"
	sleep 0.2
	kill -CONT "$asker"
	sleep 0.2
	kill -CONT "$forwarder"
	wait "$asker"
}

check "an interrupted wait for the forwarder goes on" ask_with_interruption

TNR_SIM_VERSION=$(<"$TNR_NVIDIA_TOOLS/version") sim_start || exit
check "a run on another host gets that one's GPU" prints '^GPU 0' \
	"$TNR_BIN/tnr-vgpu" run -- nvidia-smi -L
check "and is kept from the nodes" matches 'GPU access blocked by the operating system' \
	"$(past_hooks 2>&1)"
