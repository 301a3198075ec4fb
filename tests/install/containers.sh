#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls.
# Usage: containers.sh FOLDER
#
# Runs the images that dist.sh has unpacked in FOLDER, beside a gpud.conf and its
# key. It is for a guest, since not every machine can start containers. Podman's
# default seccomp profile refuses personality(), as Docker's does.
. "$(dirname "$0")/../lib.sh"

[[ -d /.guest/job ]] && cd "$1" || exit

podman() {
	command podman --root /run/images --storage-driver vfs --cgroup-manager cgroupfs \
		--events-backend none "$@"
}

container() {
	podman run --rm --cgroups disabled --network host --uts host "$@"
}

shows_gpu() {
	wait_until 120 grep -qs 'listening on' gpud.log &&
		prints '^GPU 0: ' container --volume "$PWD/first.key:/key:ro" --rootfs "$PWD/tnr-vgpu/rootfs" \
			tnr-vgpu run --key-file /key --server 127.0.0.1 nvidia-smi -L
}

check "images: gpud starts" prints '^listen = ' container --volume "$PWD:/etc/tnr-vgpu:ro" \
	--rootfs "$PWD/tnr-gpud/rootfs" tnr-gpud --check-config /etc/tnr-vgpu/gpud.conf

container --volume "$PWD:/etc/tnr-vgpu:ro" --volume "$TNR_NVIDIA_TOOLS:/usr/local/nvidia:ro" \
	--volume "$TNR_BIN/portable/tnr-gpud-sim:/usr/local/sbin/simulator:ro" \
	--env TNR_SIM_VERSION --env LD_LIBRARY_PATH=/usr/local/lib/tnr-gpud \
	--rootfs "$PWD/tnr-gpud/rootfs" simulator &>gpud.log &
check "images: the client's shows the GPU of gpud's" shows_gpu
check "images: gpud has its layout, and users for its workers" \
	same '' "$(grep -E 'personality|cannot' gpud.log)"
