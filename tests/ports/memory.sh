#!/bin/sh
# SPDX-License-Identifier: MIT
# Each kind of host memory, used by one side at a time.
exec "$TNR_BIN/tests/client-memory" "$@"
