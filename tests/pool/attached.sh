#!/bin/bash
# SPDX-License-Identifier: MIT
# attach --gpus: steady nodes, and a lease from the first program to the last.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

# A guest is slow.
PATIENCE=120
export LD_LIBRARY_PATH=$TNR_BIN/tests/mock${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# leased HOST COUNT
leased() {
	same "$2" "$(operate "$1" | grep -c 'leased to alice/machine-')"
}

start_holder() {
	"$CLI" hold --config /etc/tnr-vgpu/client.conf &>>holder.log &
	HOST_PID[9]=$!
}

# take HOST: somebody else has its GPU, until "give HOST".
take() {
	SERVERS=${HOST[$1]} as alice lease create other --gpu 0 --out other.key
}

give() {
	SERVERS=${HOST[$1]} as alice lease end other
}

configure 1 'delegate = yes' && TNR_SIM_GPUS=4 start_host 1
configure 2 'delegate = yes' && TNR_SIM_GPUS=6 start_host 2
SERVERS=${HOST[1]},${HOST[2]}
mkdir bin && ln -s /bin/true bin/systemctl
check "a list of hosts needs a lease" complains 2 'takes one server' "$CLI" attach "$SERVERS" --no-start
PATH=$PWD/bin:$PATH "$CLI" attach "$SERVERS" --key-file alice --gpus 1 --no-start >/dev/null || exit
start_holder
TNR_CONFIG='' TNR_SERVER=$SERVERS forwarder-ctl restart || exit

check "the machine has a steady node" same /dev/nvidia0 "$(echo /dev/nvidia[0-9]*)"
take 1
check "nvidia-smi works without a lease" prints '^GPU 0: Simulated GPU' nvidia-smi -L
check "and takes none" leased 2 0
start_job job && does job work
check "the first program leases a free GPU" leased 2 1
check "which nvidia-smi then shows" prints "UUID: $(uuid 2 6)" nvidia-smi -L
stop_host 9 TERM
sed -i 's/^idle-release = 0/idle-release = 2/' /etc/tnr-vgpu/client.conf
start_holder
check "an idle program is parked, also by the next holder" soon grep -q 'is parked' holder.log
check "and its GPU goes back" soon leased 2 0
take 2
mkfifo nothing
"$TNR_BIN/tests/tenant" <nothing &>second.log &
exec {nothing}>nothing
check "a program waits while none is free" soon prints 'waiting for a GPU' "$CLI" status
tell job work
give 1
check "and starts once one is" soon grep -qx 'sees 0104@0' second.log
check "the parked one goes on there too" hears job ok
exec {nothing}>&-
kill_job job
check "the lease ends with the last program" soon leased 1 0
stop_host 9 TERM
rm -r /etc/tnr-vgpu
