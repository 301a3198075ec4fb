#!/bin/sh
# SPDX-License-Identifier: MIT
# Several processes: fork, shared objects and files, and the process list.
exec "$TNR_BIN/tests/client-processes" "$@"
