#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 3: cost follows what is touched, not what is pinned.
exec "$TNR_BIN/tests/client-cost" "$@"
