#!/bin/sh
# SPDX-License-Identifier: MIT
# Memory under several handles, and channels as graphics makes them.
exec "$TNR_BIN/tests/client-aliases" "$@"
