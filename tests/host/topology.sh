#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# Under run, NVML and NCCL see the GPU host's PCI tree, and nothing else does.
. "$(dirname "$0")/../lib.sh"

export XDG_CACHE_HOME=$TEST_TMP/cache
cd "$TEST_TMP" || exit
. "$TEST_TOP/tests/sim/pci-tree.sh"

"$TNR_BIN/tnr-vgpu" keygen >all.key
"$TNR_BIN/tnr-vgpu" keygen >one.key
printf '%s\n' '[client all]' 'key-file = all.key' '[client one]' 'key-file = one.key' 'gpus = 2' >gpud.conf
GPUD_CONFIG=gpud.conf TNR_SIM_GPUS=0,1,2,3 TNR_SIM_SYSFS=$PWD/sys sim_start || exit
export TNR_KEY_FILE=$PWD/all.key

run() {
	"$TNR_BIN/tnr-vgpu" run -- "$@"
}

nccl_tree() {
	run python3 - <<'END'
from xml.etree import ElementTree

def show(node):
    words = [node.get(name) for name in ("numaid", "busid", "class", "link_speed", "link_width")]
    return f"({' '.join([*filter(None, words), *map(show, node)])})"

print(*map(show, ElementTree.parse("/var/run/nvidia-topologyd/virtualTopology.xml").getroot()))
END
}

# As NCCL finds the class at the other end of an NVLink.
nccl_class_of() {
	run python3 - "/sys/class/pci_bus/${1%:*}/../../$1" <<'END'
import ctypes, sys

realpath = ctypes.CDLL(None).realpath
realpath.restype = ctypes.c_char_p
found = realpath(sys.argv[1].encode(), None)
print(open(found + b"/class").read() if found else "none")
END
}

FAST="$GPU 32.0 GT/s PCIe 16" SLOW="(0000:42:00.0 $GPU 8.0 GT/s PCIe 4)"
check "NCCL gets switches, CPUs and the slower end of each link" same \
	"(0 (0000:3e:00.0 $BRIDGE 16.0 GT/s PCIe 16 (0000:40:00.0 $FAST) (0000:41:00.0 $FAST)) $SLOW) (1 (0000:43:00.0 $GPU 32.0 GT/s PCIe 0))" \
	"$(nccl_tree)"
check "a key gets only its own GPUs" same "(0 $SLOW)" "$(TNR_KEY_FILE=one.key nccl_tree)"
check "NCCL finds that a peer is a GPU" same $GPU "$(nccl_class_of 0000:41:00.0)"
check "and nothing where there is nothing" same none "$(nccl_class_of 0000:fe:1f.7)"
check "nvidia-smi knows how the GPUs are connected" same 'X PIX PHB SYS' \
	"$(run nvidia-smi topo -m | awk '$1 == "GPU0" { print $2, $3, $4, $5 }')"
check "lspci sees this machine" same "$(lspci 2>&1)" "$(run lspci 2>&1)"
check "without a cache a program still runs, and is told" complains 0 'will not see' \
	env XDG_CACHE_HOME=/dev/null/cache "$TNR_BIN/tnr-vgpu" run true
