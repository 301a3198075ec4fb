#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: soak.sh preload|module plain|tls
#
# 64 processes at a time and 1,000 in all, through one port, against the
# simulator. Nothing may go wrong, and nothing may grow.
. "$(dirname "$0")/../lib.sh"

SECONDS_ALLOWED=3000
export TNR_TEST_CASE_TIMEOUT=$SECONDS_ALLOWED

usage() {
	echo "Usage: soak.sh preload|module plain|tls" >&2
	exit 2
}

case ${2-} in
plain) unset TNR_KEY_FILE ;;
tls)
	export TNR_KEY_FILE=$TEST_TMP/client.key
	"$TNR_BIN/tnr-vgpu" keygen "$TNR_KEY_FILE" || exit
	gpud_expect_key soak "$TNR_KEY_FILE" "$TEST_TMP/gpud.conf"
	;;
*) usage ;;
esac

case $1 in
preload)
	sim_start && TNR_GPUD_PID=$SIM_PID \
		"$TNR_BIN/tnr-vgpu" run --server "$TNR_SERVER" -- "$TNR_BIN/tests/soak"
	;;
module)
	"$TEST_TOP/scripts/in-guest" --timeout $SECONDS_ALLOWED -- "$TNR_BIN/tests/soak"
	;;
*) usage ;;
esac
