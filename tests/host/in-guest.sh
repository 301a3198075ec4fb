#!/bin/bash
# SPDX-License-Identifier: MIT
# The guest tests are worth only as much as in-guest's verdicts.
# shellcheck disable=SC2016 # The guest's shell expands the quoted text.
. "$(dirname "$0")/../lib.sh"

GUEST_FAILED=125

boot() {
	"$TEST_TOP/scripts/in-guest" --no-attach --cpus 1 "$@" \
		>"$TEST_TMP/out" 2>"$TEST_TMP/err"
	status=$? out=$(<"$TEST_TMP/out") err=$(<"$TEST_TMP/err")
}

guest_failed() {
	same "$GUEST_FAILED" "$status" && matches "$1" "$err"
}

cd "$TEST_TMP" || exit
echo from-host >file
arguments=('a  b' '' "it's" '"$HOME" `x` \ *' $'two\nlines' é)

TNR_PASSED='x "y"' NOT_PASSED=1 boot -- sh -c '
	printf "<%s>" "$@" >/dev/stderr
	echo "cwd $PWD $(cat file)"
	echo "env $TNR_PASSED ${NOT_PASSED-unset}"
	echo from-guest >file
	dd if=/dev/zero of="$TNR_SCRATCH/direct" bs=4k count=1 oflag=direct \
		status=none && echo direct
	rmmod tnr_vgpu && modprobe tnr_vgpu && echo reloaded
	sleep 1000 &
	exit 42' sh "${arguments[@]}"
check "returns the exit status" same 42 "$status"
check "keeps arguments, and stderr apart" same "$(printf '<%s>' "${arguments[@]}")" "$err"
check "runs in the same folder, even under /tmp" matches "^cwd $(pwd -P) from-host\$" "$out"
check "passes only the listed variables" matches '^env x "y" unset$' "$out"
check "leaves the host's files alone" same from-host "$(<file)"
check "has a disk for O_DIRECT" matches '^direct$' "$out"
check "reloads the module by name" matches '^reloaded$' "$out"

boot --timeout 2 -- sleep 1000
check "a time-out fails" guest_failed 'timed out after 2 s'

boot -- sh -c 'echo "<4>WARNING: made by a test" >/dev/kmsg'
check "a kernel warning fails, and is shown" guest_failed 'WARNING: made by a test'

boot -- sh -c 'echo o >/proc/sysrq-trigger; sleep 1000'
check "a guest that just stops fails" guest_failed 'without a verdict'

boot -- sh -c 'echo c >/proc/sysrq-trigger'
check "a panic after the boot fails" guest_failed 'Kernel panic'
check "a panic after the boot gets no second try" same 0 \
	"$(grep -c '^--- failed-boots' <<<"$err")"

TNR_KERNEL_ARGS=rdinit=/bin/missing boot -- true
check "a guest that never boots fails" guest_failed 'Kernel panic'
check "a failed boot is tried three times" same 3 \
	"$(sed -n '/^--- failed-boots/,/^--- /p' <<<"$err" | grep -c 'Kernel panic')"

boot --kernel 2.6 -- true
check "an unknown kernel is refused" guest_failed 'must be 5.10, 6.1 or 6.12'
