#!/bin/sh
# SPDX-License-Identifier: MIT
# I/O that pins GPU-shared memory, and so uses it with no fault.
exec "$TNR_BIN/tests/client-io" "$@"
