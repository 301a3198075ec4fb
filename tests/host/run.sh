#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016,SC2317 # Other shells expand; check calls.
# tnr-vgpu run, and what a program under it sees of the machine.
. "$(dirname "$0")/../lib.sh"

CLI=$TNR_BIN/tnr-vgpu
LIBRARY=$(readlink -f "$TNR_BIN/libtnr-preload.so")
tools=$("$TEST_TOP/scripts/nvidia-tools") || exit
export PATH=$tools/bin:$PATH LD_LIBRARY_PATH=$tools/lib

run() {
	"$CLI" run -- "$@"
}

finds_installed_library() {
	local prefix=$TEST_TMP/usr

	install -D "$CLI" "$prefix/bin/tnr-vgpu"
	complains 125 'is neither in' "$prefix/bin/tnr-vgpu" run true || return
	install -D "$LIBRARY" "$prefix/lib/tnr-vgpu/libtnr-preload.so"
	prints "^$prefix/lib/tnr-vgpu/" "$prefix/bin/tnr-vgpu" run printenv LD_PRELOAD
}

# A driver of this machine's own, in folders that only this shell sees. Its
# nodes are plain files: they need no privilege, and show any access.
pretend_local_driver() {
	local dev=$TEST_TMP/dev name

	mkdir "$dev" && mount -t tmpfs none "$dev" || return
	for name in null full urandom; do
		: >"$dev/$name" && mount --bind "/dev/$name" "$dev/$name" || return
	done
	mkdir "$dev/shm" "$dev/char" "$dev/nvidia-caps"
	for name in nvidiactl nvidia0 nvidia77 nvidia-uvm nvidia-uvm-tools nvidia-caps/nvidia-cap1; do
		echo local >"$dev/$name"
	done
	mount --rbind "$dev" /dev && mount -t tmpfs none /sys/module || return
	mkdir /sys/module/nvidia && echo local >/sys/module/nvidia/version
}

local_driver_state() {
	stat -c '%n %F %i %a %x %y %z' /dev/nvidia{ctl,0,77,-uvm,-uvm-tools,-caps/nvidia-cap1} /dev/char
}

leaves_local_driver_alone() {
	local before

	pretend_local_driver || return
	touch -d 2001-01-01 /dev/nvidia* /dev/nvidia-caps/*
	before=$(local_driver_state)

	prints 'GPU 0' run nvidia-smi -L &&
		same "$(run sh -c 'echo /dev/nvidia*')" '/dev/nvidia-uvm /dev/nvidia0 /dev/nvidiactl' &&
		same '' "$(run cat /dev/nvidia77 /dev/nvidia-caps/nvidia-cap1 /sys/module/nvidia/version 2>/dev/null)" ||
		return
	run sh -c 'cd /dev; chmod 600 nvidia0; rm -f nvidia77 nvidiactl; : >nvidia-uvm-tools
		ln -s ../nvidia0 char/195:0' 2>/dev/null
	same "$before" "$(local_driver_state)"
}

if [[ ${1-} == --in-namespace ]]; then
	leaves_local_driver_alone
	status=$?
	umount -l "$TEST_TMP/dev"
	exit "$status"
fi

keeps_faulthandler() {
	ulimit -c 0
	TNR_FAULTS=signal complains 139 'Fatal Python error: Segmentation fault' run python3 -c '
import ctypes, faulthandler, os
os.open("/dev/nvidiactl", os.O_RDWR)
faulthandler.enable()
ctypes.string_at(0)'
}

unset TNR_SERVER
check "help lists the commands" prints '^  run  ' "$CLI" help
check "help describes one" prints '^Usage: tnr-vgpu run ' "$CLI" run --help
check "an unknown command is refused" complains 2 'not a command' "$CLI" walk
check "a server must be named" complains 2 TNR_SERVER run true
check "a malformed server is refused" complains 125 'the port must' "$CLI" run --server 127.0.0.1:x true

sim_start || exit
check "a program must be named" complains 2 'name a program' run
check "a missing program is named" complains 127 no-such-program run no-such-program
check "the exit status is the program's" exits_with 7 run sh -c 'exit 7'
check "--server beats TNR_SERVER" prints "^$TNR_SERVER\$" \
	env TNR_SERVER=127.0.0.1:x "$CLI" run --server "$TNR_SERVER" printenv TNR_SERVER
check "LD_PRELOAD is kept, and grows once" same "$LIBRARY:libm.so.6" \
	"$(LD_PRELOAD=libm.so.6 run "$CLI" run printenv LD_PRELOAD)"
check "an installed library is found" finds_installed_library
check "the library exports only hooks" same '' \
	"$(nm -D --defined-only "$LIBRARY" | grep -E ' _*(tnr_|io_uring|start_|stop_)')"

check "nvidia-smi runs in a child" prints 'GPU 0' run sh -c 'nvidia-smi -L; true'
check "nodes have NVIDIA's numbers" prints '^crw-rw-rw- .* 195, 255 ' run ls -l /dev/nvidiactl
check "/proc/devices agrees with the UVM node" prints \
	"^ *$(run stat -c %Hr /dev/nvidia-uvm) nvidia-uvm\$" run cat /proc/devices
check "/proc has the driver's text" prints '^NVRM version' run cat /proc/driver/nvidia/version
check "/proc can be listed" prints '^information$' run ls -R /proc/driver/nvidia
check "Python's faulthandler sees a real fault" keeps_faulthandler
check "a local driver is left alone" unshare --user --map-root-user --mount "$0" --in-namespace

sim_stop TERM
check "an unreachable server is named at once" complains 125 "cannot connect to $TNR_SERVER" run true
check "a program that needs no GPU never connects" same '' \
	"$(LD_PRELOAD=$LIBRARY sh -c 'ls / /proc/devices >/dev/null' 2>&1)"
check "without its server a program finds no node" complains 1 'cannot connect' \
	env LD_PRELOAD="$LIBRARY" cat /dev/nvidiactl
