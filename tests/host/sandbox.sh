#!/bin/bash
# SPDX-License-Identifier: MIT
# What a process can still do inside the workers' sandbox.
. "$(dirname "$0")/../lib.sh"

# Files stand in for the device nodes: see sandbox/probes.c.
cd "$TEST_TMP" || exit
chmod 755 .
touch node0 node1 node2 bystander
chmod 666 node0 node1 bystander
chmod 660 node2
((EUID)) || chgrp 4242 node2

"$TNR_BIN/tests/sandbox-probes" 2>log || not_ok "the cases above"
check "a forbidden call is logged by number" \
	matches 'the sandbox refused system call 41$' "$(<log)"
