#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 5: memory is known by what it is, never by its address.
exec "$TNR_BIN/tests/client-identity" "$@"
