#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016,SC2317 # Other shells expand; check calls.
# A user without root, from the operator's invitation to a notebook.
. "$(dirname "$0")/gpud/lib.sh"

CLI=$TEST_TMP/bin/tnr-vgpu
USER_HOME="$TEST_TMP/home of zoë"
STORE=$USER_HOME/.cache/tnr-vgpu/driver
SETTINGS=$USER_HOME/.config/tnr-vgpu
VERSION=$TNR_SIM_VERSION

# The user has none of NVIDIA's files, and no settings but a login.
as_user() {
	local become=()

	((EUID)) || become=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	"${become[@]}" env -i HOME="$USER_HOME" PATH="$TEST_TMP/bin:/usr/bin:/bin" "$@"
}

invite() {
	"$CLI" invite --config "$GPUD_CONFIG" --server "$TNR_SERVER" "$@"
}

# logs_in FORMAT: it has a %s for the invitation.
logs_in() {
	rm -rf "$SETTINGS"
	# shellcheck disable=SC2059 # That is the point.
	printf "$1" "$LINE" | prints '1 GPU for you' as_user tnr-vgpu login &&
		cmp alice.key "$SETTINGS/$TNR_SERVER.key"
}

# refuses_line REGEX TEXT: the earlier login stays, and no key is shown.
refuses_line() {
	local before

	before=$(cat "$SETTINGS"/*)
	complains 1 "$1" as_user tnr-vgpu login <<<"$2" &&
		same "$before" "$(cat "$SETTINGS"/*)" && ! grep -E '[0-9a-f]{16}' said
}

# changes_nothing STATUS REGEX COMMAND...
changes_nothing() {
	local before

	before=$(ls ./*.key && cat "$GPUD_CONFIG")
	complains "$@" && same "$before" "$(ls ./*.key && cat "$GPUD_CONFIG")"
}

invite_to_full_disk() {
	invite "$@" >/dev/full
}

leaves_no_new_configuration() {
	exits_with 1 "$CLI" invite bob --config fresh.conf &>/dev/full && [[ ! -e fresh.conf && ! -e bob.key ]]
}

invites_several_at_once() {
	local name pids=()

	for name in u1 u2 u3 u4; do
		invite "$name" >"$name.line" 2>/dev/null &
		pids+=($!)
	done
	wait "${pids[@]}"
	for name in u1 u2 u3 u4; do
		matches "/$(<"$name.key")\$" "$(<"$name.line")" && as "$name" true || return
	done
}

starts_a_new_host() {
	prints '^tnr-vgpu://gpu\.example:99/[0-9a-f]{64}$' \
		"$CLI" invite bob --config new/gpud.conf --server GPU.example:99 &&
		prints '^listen = 0.0.0.0:99$' "$TNR_BIN/tnr-gpud" --check-config new/gpud.conf &&
		prints "^tnr-vgpu://$(hostname):99/" "$CLI" invite carol --config new/gpud.conf &&
		prints '^tnr-vgpu://\[fd00::7\]:99/' "$CLI" invite dave --config new/gpud.conf --server fd00::7
}

fetches_once_for_all() {
	local i pids=()

	for i in {1..6}; do
		as_user tnr-vgpu run nvidia-smi -L >"out.$i" 2>"err.$i" &
		pids+=($!)
	done
	wait "${pids[@]}"
	same 6 "$(cat out.? | grep -c '^GPU 0')" && same 6 "$(cat out.? | wc -l)" &&
		same 1 "$(cat err.? | grep -c 'fetching the libraries')"
}

fetches_again() {
	rm "$STORE/$VERSION/lib/libnvidia-ml.so.$VERSION"
	prints '\[#* *\] [0-9]+ of [0-9]+ MiB' as_user script -qec 'tnr-vgpu run true' /dev/null &&
		prints '^GPU 0' as_user tnr-vgpu run nvidia-smi -L
}

follows_the_driver() {
	local library=libnvidia-ml.so.580.1.2

	mkdir newer && cp "$TNR_NVIDIA_TOOLS/lib/libnvidia-ml.so.1" "newer/$library" && sim_stop &&
		TNR_SIM_VERSION=580.1.2 LD_LIBRARY_PATH=$PWD/newer sim_start "$SIM_PORT" &&
		complains 125 "raise 'ulimit -f'" as_user prlimit --fsize=4096 tnr-vgpu run true &&
		prints "^$STORE/580.1.2/lib\$" as_user tnr-vgpu run printenv LD_LIBRARY_PATH &&
		cmp "newer/$library" "$STORE/580.1.2/lib/$library" && test -e "$STORE/$VERSION/SHA256SUMS"
}

# doctor_says STATUS REGEX
doctor_says() {
	exits_with "$1" as_user tnr-vgpu doctor &>report && matches "$2" "$(<report)" &&
		! grep -E 'sudo|module' report
}

chmod 755 "$TEST_TMP"
install -Dt bin "$TNR_BIN"/{tnr-vgpu,tnr-gpud,libtnr-preload.so} "$TEST_TOP/tests/host/notebook.py"
install -d -m 777 "$USER_HOME"
make_keys first
restart_with "$(client first)"
# An editor leaves another file, and maybe no line end.
printf %s "$(<"$GPUD_CONFIG")" >edited && mv edited "$GPUD_CONFIG"

check "doctor tells a new user to log in" doctor_says 1 "fix: run 'tnr-vgpu login'"
LINE=$(invite Alice 2>/dev/null)
check "invite prints one line, with the key" same "tnr-vgpu://$TNR_SERVER/$(<alice.key)" "$LINE"
check "gpud takes the key at once" logs_in '%s\n'
check "only the user can read the login" same '600 600' "$(stat -c %a "$SETTINGS"/* | xargs)"
check "a name is invited once" changes_nothing 1 'client alice. already' invite alice
check "a name is not a path" changes_nothing 2 'a name has' invite ../alice
check "a line that is lost adds no client" changes_nothing 1 'cannot write' invite_to_full_disk bob
check "and leaves no new configuration" leaves_no_new_configuration
check "invitations at the same time do not mix" invites_several_at_once
check "invite starts a new host's configuration" starts_a_new_host

check "a line from Windows is taken" logs_in '\xef\xbb\xbf%s\r\n'
check "so is one from a chat" logs_in 'Hi,\n\n  here: `%s`.\nBye'
check "a line that is cut is refused" refuses_line 'cut or wrapped' "${LINE%?}"
check "two invitations are refused" refuses_line several "$LINE $(<u1.line)"
check "a wrong key is refused" refuses_line key "${LINE%/*}/$("$CLI" keygen)"
check "other text is refused" refuses_line 'as .tnr-vgpu invite. prints' "$(<alice.key)"
check "the line is no argument" complains 2 history as_user tnr-vgpu login "$LINE"
check "a terminal is asked for the line" prints '1 GPU for you' as_user notebook.py paste <<<"$LINE"

check "status shows the login's server" prints "$TNR_SERVER" as_user tnr-vgpu status
check "doctor tries run" doctor_says 0 '^ok +run'
check "runs that start together fetch once, and keep their output clean" fetches_once_for_all
check "a later run says nothing" same '' "$(as_user tnr-vgpu run true 2>&1)"
check "a damaged copy is replaced, with a progress bar" fetches_again
check "shell has the GPU" prints '^GPU 0' as_user SHELL=/bin/bash tnr-vgpu shell <<<'nvidia-smi -L'
check "kernel names a Python that cannot be one" complains 1 'cannot run python0' \
	as_user tnr-vgpu kernel python0
check "kernel installs a kernel" prints '^Installed' as_user tnr-vgpu kernel
check "Jupyter's client finds the GPU in it" prints '^GPU 0' as_user notebook.py cell '!nvidia-smi -L'
check "run follows a change of driver" follows_the_driver
sim_stop
check "doctor names a server that is down" doctor_says 1 '^FAIL +server'
