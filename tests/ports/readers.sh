#!/bin/sh
# SPDX-License-Identifier: MIT
# Reads that pin GPU-shared memory with no sign of it in a call to libc.
exec "$TNR_BIN/tests/client-readers" "$@"
