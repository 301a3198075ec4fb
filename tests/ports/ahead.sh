#!/bin/bash
# SPDX-License-Identifier: MIT
# Calls that are made ahead, and programs that part from their script.
. "$(dirname "$0")/../lib.sh"

undoes_all() {
	local count=0

	((!TNR_HINTS)) || count='[1-9][0-9]{2}'
	TNR_AUDIT=calls TNR_STATS=1 complains 0 "foreseen=0 retracted=$count" \
		"$TNR_BIN/tests/client-ahead" start-up
}

refuses_no_guess() {
	on_new_sim "$TNR_BIN/tests/client-ahead" other-client >/dev/null && same '' "$(grep refused "$SIM_LOG")"
}

"$TNR_BIN/tests/client-ahead" || exit
[[ $TNR_PORT == module ]] || check "every call of a start can be undone" undoes_all
check "a wrong guess is not logged as a refusal" refuses_no_guess
