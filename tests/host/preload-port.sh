#!/bin/bash
# SPDX-License-Identifier: MIT
# The preload port by itself, with each way of taking faults.
. "$(dirname "$0")/../lib.sh"

# cases PROGRAM [FAULTS]: a name then ends with the way.
cases() {
	TNR_SERVER=puppet TNR_FAULTS=${2-} LD_PRELOAD=$TNR_BIN/tests/libtnr-puppet.so \
		"$TNR_BIN/tests/preload-$1" | sed -E "/^(not )?ok /s/\$/${2:+ ($2)}/"
	((PIPESTATUS[0] == 0)) || failed=1
}

failed=0
cases files
for faults in default user signal; do
	for program in memory loan instant io; do
		cases "$program" "$faults"
	done
done
exit "$failed"
