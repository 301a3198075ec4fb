#!/bin/sh
# SPDX-License-Identifier: MIT
# Copies through libcuda's own two buffers, and buffers that only look like them.
exec "$TNR_BIN/tests/client-staging" "$@"
