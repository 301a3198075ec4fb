#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 2: merging is exact to the byte, tears no word, and settles.
exec "$TNR_BIN/tests/client-merge" "$@"
