#!/bin/bash
# SPDX-License-Identifier: MIT
# Keys cannot reach each other, nor pass their limits; workers are confined.
. "$(dirname "$0")/../lib.sh"

cd "$TEST_TMP" || exit
for name in free other small narrow; do
	"$TNR_BIN/tnr-vgpu" keygen >"$name.key"
done
cat >gpud.conf <<'END'
[client free]
key-file = free.key

[client other]
key-file = other.key

[client small]
key-file = small.key
max-gpu-memory = 64M
max-pinned-memory = 64M

[client narrow]
key-file = narrow.key
gpus = 3
END

tools=$("$TEST_TOP/scripts/nvidia-tools") || exit
GPUD_CONFIG=gpud.conf TNR_SIM_GPUS=0,3 TNR_SIM_VERSION=$(<"$tools/version") sim_start || exit

# with KEY COMMAND...
with() {
	TNR_KEY_FILE=$1.key "$TNR_BIN/tnr-vgpu" run -- "${@:2}"
}

with free "$TNR_BIN/tests/client-separation" || not_ok "the cases above"
check "a worker logs only so many refusals" same 1000 "$(grep -c 0x20807777 "$SIM_LOG")"

gpus_of() {
	LD_LIBRARY_PATH=$tools/lib with "$1" "$tools/bin/nvidia-smi" \
		--query-gpu=pci.bus --format=csv,noheader | xargs
}

check "nvidia-smi lists both GPUs" same "0x40 0x41" "$(gpus_of free)"
check "nvidia-smi lists only the allowed GPU" same 0x41 "$(gpus_of narrow)"

# Prints the status of the worker that serves a process of this key.
worker_status() {
	# shellcheck disable=SC2016 # For the inner shell.
	with "$1" bash -c 'exec 3<>/dev/nvidiactl && unset LD_PRELOAD &&
		echo "$(<"/proc/$(pgrep -nP "$0")/status")"' "$SIM_PID"
}

user_in() {
	awk '$1 == "Uid:" { print $3 }' <<<"$1"
}

first=$(worker_status free) second=$(worker_status other)
check "a worker has a system call filter" matches '^Seccomp:.2' "$first"
check "a worker has no capability" matches '^CapPrm:.0+$' "$first"
if grep -q 'cannot have users of their own' "$SIM_LOG"; then
	ok "each key has a user of its own # SKIP: needs root"
else
	check "each key has a user of its own" same 3 \
		"$(printf '%s\n' 0 "$(user_in "$first")" "$(user_in "$second")" | sort -u | grep -c .)"
fi
check "the sandbox refused a worker nothing" same '' "$(grep 'the sandbox' "$SIM_LOG")"
