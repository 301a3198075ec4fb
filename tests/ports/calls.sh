#!/bin/sh
# SPDX-License-Identifier: MIT
# Calls as such: their sizes, pointers and descriptors, and what is refused.
exec "$TNR_BIN/tests/client-calls" "$@"
