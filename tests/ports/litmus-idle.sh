#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 6: an idle process costs no CPU, and still misses nothing.
exec "$TNR_BIN/tests/client-idle" "$@"
