#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# On an attached machine, nvidia-smi sees the GPU host's PCI tree, and nothing else does.
. "$(dirname "$0")/../lib.sh"

# A copy that is root's, whoever has built it.
install -D -t /opt/topology "$TNR_BIN"/{tnr-vgpu,libtnr-preload.so} || exit
CLI=/opt/topology/tnr-vgpu
SMI=/usr/local/bin/nvidia-smi
CURRENT=/usr/local/lib/tnr-vgpu/driver/current
cd "$TEST_TMP" || exit
. "$TEST_TOP/tests/sim/pci-tree.sh"

# ldconfig would take a guest long.
libs() {
	PATH=$TEST_TMP/bin:/usr/local/bin "$CLI" libs "$@" &>/dev/null
}

# links COMMAND...: how the first GPU is connected to each.
links() {
	"$@" topo -m | awk '$1 == "GPU0" { print $2, $3, $4, $5 }'
}

identities() {
	"$@" --query-gpu=pci.bus_id,pci.device_id,pci.sub_device_id --format=csv,noheader
}

# spurns_a_users PATH: the library, or a folder above it.
spurns_a_users() {
	rm -rf own && install -D -t own/bin /opt/topology/* && chown 65534 "$1" &&
		CLI=own/bin/tnr-vgpu libs install && same '' "$(find /usr/local/lib/tnr-vgpu -lname '*/own/*')"
}

removes_all() {
	libs remove && [[ ! -L $SMI && ! -e /usr/local/lib/tnr-vgpu ]]
}

mkdir bin
ln -s /bin/true bin/ldconfig
devices=$(ls /sys/bus/pci/devices)
TNR_SIM_GPUS=0,1,2,3 TNR_SIM_SYSFS=$PWD/sys sim_start && forwarder-ctl restart || exit

# As release 0.1.0 left it.
ln -s $CURRENT/bin/nvidia-smi $SMI
check "libs install takes over the link of an older release" libs install
check "nvidia-smi knows how the GPUs are connected" same 'X PIX PHB SYS' "$(links $SMI)"
check "for any user" same 'X PIX PHB SYS' "$(LD_LIBRARY_PATH=$CURRENT/lib links as_nobody $SMI)"
check "it names the cards as under run" same "$(identities "$CLI" run nvidia-smi)" "$(identities $SMI)"
check "and so names all four" same 4 "$(identities $SMI | grep -c '^00000000:4[0-3]:00.0, 0x')"
check "it uses the module, whatever TNR_SERVER says" prints '^GPU 3' env TNR_SERVER=127.0.0.1:1 $SMI -L
check "sysfs has no new device" same "$devices" "$(ls /sys/bus/pci/devices)"
check "doctor finds the program behind the script" prints '^ok +nvidia-smi +/usr/local/lib/tnr-vgpu/' \
	env PATH=/usr/local/bin /bin/sh -c "$CLI doctor; true"
check "it loads no library that a user owns" spurns_a_users own/bin/libtnr-preload.so
check "nor one that a user could replace" spurns_a_users own

forwarder-ctl stop
check "under run, it uses that one's GPU host" same 'X PIX PHB SYS' "$(links "$CLI" run $SMI)"
check "libs remove takes the script away" removes_all
