#!/bin/bash
# SPDX-License-Identifier: MIT
# NVIDIA's own nvidia-smi, against the simulator.
. "$(dirname "$0")/../lib.sh"

check "table" prints '\| +0 +Simulated GPU ' nvidia-smi
check "list" prints '^GPU 0: Simulated GPU \(UUID: GPU-5151' nvidia-smi -L
check "full query" prints 'Product Name +: Simulated GPU$' nvidia-smi -q
check "chosen fields" prints '^0, Simulated GPU, 16384 MiB, 00000000:40:00.0$' \
	nvidia-smi --query-gpu=index,name,memory.total,pci.bus_id --format=csv
