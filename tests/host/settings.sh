#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# Settings as people type them, and limits that they have set.
. "$(dirname "$0")/gpud/lib.sh"

CLI=$TNR_BIN/tnr-vgpu
UUID=GPU-51515151-5151-5151-5151-5151515151
export TNR_SIM_GPUS=1,2,5

nodes_of() {
	as "$1" sh -c 'echo /dev/nvidia[0-9]*'
}

takes_key_of_mode() {
	install -m "$1" range.key mounted.key && is_served mounted
}

make_keys range uuid all absent
restart_with "$(client range 'gpus = 1-2')" "$(client uuid "gpus = ${UUID}05")" \
	"$(client all 'gpus = all')" "$(client absent "gpus = 7, ${UUID}09")"

check "gpus takes a range" same '/dev/nvidia1 /dev/nvidia2' "$(nodes_of range)"
check "and a UUID" same /dev/nvidia5 "$(nodes_of uuid)"
check "and all" same '/dev/nvidia1 /dev/nvidia2 /dev/nvidia5' "$(nodes_of all)"
check "GPUs that do not exist grant no others" same '/dev/nvidia[0-9]*' "$(nodes_of absent)"
for gpu in /dev/nvidia7 "${UUID}09"; do
	check "gpud's check names $gpu" prints "client absent.*has no $gpu" \
		"$TNR_BIN/tnr-gpud-sim" --check-config "$GPUD_CONFIG"
	check "doctor names $gpu" fails_with "^FAIL +GPUs .*$gpu" \
		"$CLI" doctor --server "$TNR_SERVER" --key-file absent.key
done

check "a key of mode 0440 is accepted" takes_key_of_mode 440
check "and one of 0640" takes_key_of_mode 640
chmod 660 mounted.key
check "but not one that its group can change" fails_with 'chmod 600' as mounted true
# shellcheck disable=SC2088 # The program is to expand it.
check "~ is the home folder" env HOME="$TEST_TMP" "$CLI" run --key-file='~/range.key' true
check "a message keeps a path's letters" fails_with 'données/clé.key' as données/clé true

for program in "tnr-vgpu status --server" "tnr-forwarder --server" "tnr-gpud-sim --listen"; do
	read -ra words <<<"$TNR_BIN/$program"
	check "$program is not given twice" complains 2 "twice, as '127.0.0.1:0' and as '.::1.:0'" \
		"${words[@]}" 127.0.0.1:0 "${words[-1]}" '[::1]:0'
done

check "a low ulimit -f is named" fails_with "exceed 4096 bytes: raise 'ulimit -f'" \
	as all prlimit --fsize=4096 "$TNR_BIN/tests/client-submit"
for limit in 8 12; do
	check "ulimit -n $limit is named" fails_with "only $limit files open: raise 'ulimit -n'" \
		as all prlimit --nofile="$limit" "$TNR_BIN/tests/client-submit"
done
