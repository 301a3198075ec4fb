#!/bin/sh
# SPDX-License-Identifier: MIT
# Invariant 1: nobody sees a write before the writes that happened before it.
exec "$TNR_BIN/tests/client-order" "$@"
