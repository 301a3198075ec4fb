#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# The subcommands of tnr-vgpu that need neither the module nor root.
. "$(dirname "$0")/../lib.sh"

CLI=$TNR_BIN/tnr-vgpu
SAMPLE=$TEST_TOP/docs/examples/client.conf
VERSION=$TNR_SIM_VERSION
STORE=$TEST_TMP/cache/tnr-vgpu/driver
export XDG_CACHE_HOME=$TEST_TMP/cache
# From here on, only the server can find NVIDIA's files.
SERVER_PATH=$PATH SERVER_LIBRARIES=$TEST_TMP/host:$LD_LIBRARY_PATH
PATH=${PATH#"$TNR_NVIDIA_TOOLS/bin:"}
unset LD_LIBRARY_PATH
cd "$TEST_TMP" || exit

# refuses STATUS REGEX COMMAND...
refuses() {
	exits_with "$1" "${@:3}" &>said && matches "$2" "$(<said)"
}

fails_on_full_disk() {
	exits_with 1 "$@" 2>said >/dev/full && matches 'cannot write the output' "$(<said)"
}

start_server() {
	PATH=$SERVER_PATH LD_LIBRARY_PATH=$SERVER_LIBRARIES sim_start
}

# Any library will do for those that the simulator lacks.
make_driver_files() {
	local name

	mkdir host
	for name in "libcuda.so.$VERSION" libnvidia-nvvm70.so.4 libnvidia-nvvm.so.1.2.3 \
		"libunlisted.so.$VERSION"; do
		cp "$TNR_BIN/libtnr-preload.so" "host/$name"
	done
	ln -s libnvidia-nvvm.so.1.2.3 host/libnvidia-nvvm.so.4
	echo secret >"host/libnvidia-gpucomp.so.$VERSION"
}

json() {
	python3 -c "import json, sys; s = json.load(sys.stdin); print($1)"
}

install_libraries() {
	"$CLI" libs install --user "$@"
}

installs_the_list_only() {
	prints "^Installed .* $VERSION" install_libraries &&
		same "libcuda.so libcuda.so.1 libcuda.so.$VERSION libnvidia-ml.so libnvidia-ml.so.1 libnvidia-ml.so.$VERSION libnvidia-nvvm70.so.4" \
			"$(cd "$STORE/$VERSION/lib" && LC_ALL=C && echo *)" &&
		cmp "$TNR_NVIDIA_TOOLS/lib/libnvidia-ml.so.1" "$STORE/$VERSION/lib/libnvidia-ml.so.1" &&
		(cd "$STORE/$VERSION" && sha256sum --quiet -c SHA256SUMS)
}

has_one_copy() {
	same 1 "$(find "$STORE" -mindepth 1 -maxdepth 1 -type d | wc -l)"
}

replaces_a_copy() {
	local old

	old=$(readlink "$STORE/$VERSION")
	install_libraries --server "$TNR_SERVER" >/dev/null && [[ ! -e $STORE/$old ]] && has_one_copy
}

# survives FAULT REGEX: a transfer that goes wrong changes nothing.
survives() {
	local old port

	old=$(readlink "$STORE/$VERSION")
	read -r port < <("$TEST_TOP/tests/host/host_service.py" relay "$SIM_PORT" "$1")
	refuses 1 "$2" install_libraries --server "127.0.0.1:$port" &&
		same "$old" "$(readlink "$STORE/$VERSION")" && has_one_copy
}

waits_for_the_lock() {
	local old install

	old=$(readlink "$STORE/$VERSION")
	{
		flock 9
		install_libraries &>waiting 9>&- &
		install=$!
		wait_until 20 grep -qs 'waiting for another' waiting &&
			same "$old" "$(readlink "$STORE/$VERSION")"
	} 9<>"$STORE/.lock" && wait "$install" && [[ ! -e $STORE/$old ]]
}

draws_progress() {
	prints '\[#* *\] [0-9]+ of [0-9]+ MiB' \
		script -qec "$CLI libs install --user" /dev/null
}

removes_all() {
	prints ^Removed "$CLI" libs remove --user && same '' "$(ls cache)"
}

settings_take_turns() {
	printf '[client]\nserver = %s\n' "$TNR_SERVER" >good.conf
	printf '[client]\nserver = 127.0.0.1:0\n' >bad.conf
	env -u TNR_SERVER "$CLI" run --config good.conf true &&
		"$CLI" run --config bad.conf true
}

start_keyed_server() {
	"$CLI" keygen right.key && "$CLI" keygen wrong.key || return
	printf '[client one]\nkey-file = right.key\n' >gpud.conf
	GPUD_CONFIG=gpud.conf start_server
}

check "the sample is valid" prints '^server = gpu-host.example:7468$' "$CLI" --check-config "$SAMPLE"
check "the forwarder reads it alike" same "$("$CLI" check-config "$SAMPLE")" \
	"$("$TNR_BIN/tnr-forwarder" --check-config "$SAMPLE")"
check "settings that were not printed are a failure" fails_on_full_disk "$CLI" check-config "$SAMPLE"
check "for the forwarder too" fails_on_full_disk "$TNR_BIN/tnr-forwarder" --check-config "$SAMPLE"
check "and for gpud" fails_on_full_disk "$TNR_BIN/tnr-gpud-sim" --check-config /dev/null
check "a missing file is named" refuses 1 'cannot read nowhere' "$CLI" check-config nowhere
check "another command's option is refused" refuses 2 '^Usage: tnr-vgpu cdi' "$CLI" cdi --json
check "a stray argument is refused" refuses 2 "no use for 'now'" "$CLI" status now

make_driver_files
TNR_SIM_GPUS=5,3 start_server || exit
check "status shows a server" prints '^  round trip: [0-9]+ us$' "$CLI" --server "$TNR_SERVER"
check "status gives JSON" same "reachable $VERSION ['/dev/nvidia5', '/dev/nvidia3']" \
	"$("$CLI" status --json --server "$TNR_SERVER" |
		json 's["state"], s["driver_version"], [g["node"] for g in s["gpus"]]')"
check "doctor knows that run fetches what is missing" prints "^ok +NVML +'run' will fetch it" \
	"$CLI" doctor --server "$TNR_SERVER"

check "libs install takes listed files of the right version" installs_the_list_only
check "the environment beats the file" settings_take_turns
check "run uses them" prints '^GPU 0' "$CLI" run nvidia-smi -L
check "doctor then passes" prints ' bandwidth +[0-9]+ MB/s' "$CLI" doctor --server "$TNR_SERVER"
check "a second install replaces the first" replaces_a_copy
check "two installs do not mix" waits_for_the_lock
check "a terminal gets a progress bar" draws_progress
check "a damaged file is refused" survives damage 'arrived damaged'
check "a broken transfer is undone" survives cut 'the link is lost'
check "a file longer than announced is refused" survives repeat 'broke the protocol'
check "a version unfit for a path is refused" survives version "as its driver's version"
check "gpud refuses bad requests" "$TEST_TOP/tests/host/host_service.py" misuse "$SIM_PORT"

sim_stop TERM
check "doctor names the fix for a server that is down" refuses 1 'fix: check that tnr-gpud runs' \
	"$CLI" doctor --server "$TNR_SERVER"
TNR_SIM_VERSION=580.1.2 start_server || exit
check "run leaves another version's libraries alone" exits_with 1 "$CLI" run printenv LD_LIBRARY_PATH
check "a server without its libraries says so" refuses 1 'finds no libcuda.so of driver 580.1.2' \
	install_libraries
check "libs remove leaves nothing" removes_all

sim_stop TERM
start_keyed_server || exit
check "run stops at a wrong key" refuses 125 key "$CLI" run --key-file wrong.key true
check "doctor blames a wrong key" refuses 1 '^FAIL +key' \
	"$CLI" doctor --server "$TNR_SERVER" --key-file wrong.key
check "libs install works with a key" prints ^Installed install_libraries --key-file right.key
check "a program finds the key from any folder" prints '^GPU 0' \
	"$CLI" run --key-file right.key env -C / nvidia-smi -L
