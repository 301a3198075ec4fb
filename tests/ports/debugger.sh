#!/bin/sh
# SPDX-License-Identifier: MIT
# A debugger's reads and writes, which can be larger than a frame.
exec "$TNR_BIN/tests/client-debugger" "$@"
