#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016,SC2317 # Other shells expand; check calls.
# Under tnr-vgpu run, nothing reaches a driver of this machine's own.
[[ ${1-} == --in-namespace ]] ||
	exec unshare --user --map-root-user --mount "$0" --in-namespace
. "$(dirname "$0")/../lib.sh"

CLI=$TNR_BIN/tnr-vgpu
LIBRARY=$(readlink -f "$TNR_BIN/libtnr-preload.so")
PROGRAM=$TNR_BIN/tests/isolation
tools=$("$TEST_TOP/scripts/nvidia-tools") || exit
ASAN=$(ldd "$PROGRAM-asan" | awk '/libasan/ { print $3 }')
export XDG_CACHE_HOME=$TEST_TMP/cache
STORE=$XDG_CACHE_HOME/tnr-vgpu/driver/$(<"$tools/version")
unset LD_LIBRARY_PATH
export TNR_TEST_CASE_TIMEOUT=20

run() {
	"$CLI" run -- "$@"
}

# cases PROGRAM [REMARK]: a name then ends with the remark.
cases() {
	run "$PROGRAM-$1" | sed -E "/^(not )?ok /s/\$/${2:+ ($2)}/"
	((PIPESTATUS[0] == 0)) || not_ok "all cases of $*"
}

# A /dev that only this script sees, as yet without NVIDIA's nodes.
replace_dev() {
	local dev=$TEST_TMP/dev name

	mkdir "$dev" && mount -t tmpfs none "$dev" || return
	for name in null urandom; do
		: >"$dev/$name" && mount --bind "/dev/$name" "$dev/$name" || return
	done
	mkdir "$dev/shm" && mount --rbind "$dev" /dev && umount -l "$dev"
}

# child_has NAME VALUE [SETTING...]: in a child that is given only the settings.
child_has() {
	same "$2" "$(run env -i "${@:3}" printenv "$1")"
}

# Prints the fields of /proc/self/status that a filter changes.
confinement() {
	"$@" grep -E '^(NoNewPrivs|Seccomp_filters):' /proc/self/status | xargs
}

without_privilege() {
	setpriv --bounding-set -sys_admin "$@"
}

replace_dev || exit
TNR_SIM_VERSION=${STORE##*/} sim_start || exit

if [[ -e /proc/driver/nvidia/version ]]; then
	ok "without a local driver, nothing is confined # SKIP: there is one"
else
	check "without a local driver, nothing is confined" same "$(confinement env)" \
		"$(confinement without_privilege "$CLI" run)"
	check "nor by a nested run" same "$(confinement env)" "$(confinement run "$CLI" run)"
fi

# A plain file, to tell it from the remote node, and mounted, or NVML removes it.
: >/dev/nvidiactl && mount --bind /dev/nvidiactl /dev/nvidiactl || exit

cases children
cases loader
LD_PRELOAD=$PROGRAM/libinterposer.so cases children "with another library"
LD_PRELOAD=$PROGRAM/libinterposer.so cases loader "with another library"
ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$ASAN cases asan "with ASan first"
check "a child with ASan starts" prints '^ok itself' run env -i "$PROGRAM-asan" itself

check "a child gets the settings" same 1 "$(TNR_HELPERS=1 run env -i printenv TNR_HELPERS)"
check "a child gets nothing else" same '' "$(run env -i env | grep -vE '^(TNR_|LD_PRELOAD=)')"
check "a child keeps its own server" child_has TNR_SERVER 127.0.0.1:1 TNR_SERVER=127.0.0.1:1
check "a child keeps its own preloads" child_has LD_PRELOAD "$LIBRARY:libm.so.6" LD_PRELOAD=libm.so.6
check "ASan stays first" child_has LD_PRELOAD "$ASAN:$LIBRARY libm.so.6" \
	"LD_PRELOAD=$ASAN libm.so.6" ASAN_OPTIONS=detect_leaks=0
check "a whole environment is left alone" same "$(run env | grep -v ^_=)" "$(run env env | grep -v ^_=)"
check "an empty server leaves run" same TNR_SERVER= "$(run env -i TNR_SERVER= env)"

mkdir -p "$STORE" && ln -s "$tools/lib" "$STORE/lib"
check "a child finds NVIDIA's libraries" prints '^GPU 0' run env -i "$tools/bin/nvidia-smi" -L
check "a child keeps its own folders" child_has LD_LIBRARY_PATH "$STORE/lib:/opt" LD_LIBRARY_PATH=/opt
check "Python's children get the GPU" prints '^GPU 0' run python3 -c \
	'import subprocess, sys; subprocess.run(sys.argv[1:], env={})' "$tools/bin/nvidia-smi" -L
check "NVML works with RTLD_DEEPBIND" run python3 -c '
import ctypes, os, sys
sys.exit(ctypes.CDLL("libnvidia-ml.so.1", os.RTLD_DEEPBIND).nvmlInit_v2())'

check "a static program reaches the local node by itself" same 'ENOTTY ENOTTY ENOTTY' \
	"$("$PROGRAM-static" /dev/nvidiactl)"
check "under run, NVIDIA's calls alone are refused" same 'EPERM EPERM ENOTTY' \
	"$(run "$PROGRAM-static" /dev/nvidiactl)"
check "also without privilege" same 'EPERM EPERM ENOTTY' \
	"$(without_privilege "$CLI" run "$PROGRAM-static" /dev/nvidiactl)"
check "with privilege, setuid still works" same "$(grep NoNewPrivs /proc/self/status)" \
	"$(run grep NoNewPrivs /proc/self/status)"

first_server=$TNR_SERVER first_pid=$SIM_PID
TNR_SIM_GPUS=5 TNR_SIM_VERSION=580.1.2 sim_start || exit
nested=("$CLI" run --server "$first_server" env -i "XDG_CACHE_HOME=$XDG_CACHE_HOME"
	"$CLI" run --server "$TNR_SERVER" env -i)
check "a nested run has its own server" "${nested[@]}" test -c /dev/nvidia5
check "and not the outer one's libraries" exits_with 1 "${nested[@]}" printenv LD_LIBRARY_PATH
kill "$first_pid"
