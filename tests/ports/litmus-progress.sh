#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 4: nothing starves.
exec "$TNR_BIN/tests/client-progress" "$@"
