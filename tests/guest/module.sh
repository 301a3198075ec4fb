#!/bin/bash
# SPDX-License-Identifier: MIT
# The module and its port by themselves, with the puppet in place of the core.
. "$(dirname "$0")/../lib.sh"

CGROUP=/sys/fs/cgroup/application

start_puppet() {
	TNR_BIN=$TNR_BIN/tests/puppet TNR_SERVER=puppet forwarder-ctl restart
	TNR_FORWARDER_PID=$(forwarder-ctl pid)
}

run_cases() {
	"$TNR_BIN/tests/module-$1" "${@:2}" || not_ok "all of module-$*"
}

nodes_are_published() {
	same "$(printf '666 c3:%s\n' 0 f7 ff)" \
		"$(stat -c '%a %t:%T' /dev/nvidia{0,247,ctl})" &&
		matches "^$(stat -c %Hr /dev/nvidia-uvm) nvidia-uvm" "$(</proc/devices)"
}

texts_are_published() (
	cd /proc/driver/nvidia &&
		same $'./gpus/0000:00:06.0/information:first\n./version:puppet' \
			"$(grep -r . . | sort)" &&
		[[ -e gpus/0000:00:07.0/information && ! -e ../outside ]]
)

export TNR_FORWARDER_PID
start_puppet
check "nodes are published" nodes_are_published
check "texts are published, but not bad ones" texts_are_published
run_cases calls
run_cases memory memory
run_cases registration
run_cases misuse

echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir "$CGROUP"
echo 64M >"$CGROUP/memory.max"
run_cases memory cgroup
check "forwarder outlives a full cgroup" same "$TNR_FORWARDER_PID" "$(forwarder-ctl pid)"
rmdir "$CGROUP"

for signal in SIGINT SIGKILL; do
	start_puppet
	run_cases memory "loss write on $signal"
done
