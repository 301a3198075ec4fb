#!/bin/bash
# SPDX-License-Identifier: MIT
# Borrowed memory, and transfers to pinned pages, with the puppet in place of the core.
. "$(dirname "$0")/../lib.sh"

TNR_BIN=$TNR_BIN/tests/puppet TNR_SERVER=puppet forwarder-ctl restart || exit
for name in borrow transfer; do
	"$TNR_BIN/tests/module-$name" || not_ok "all of module-$name"
done
