#!/bin/sh
# SPDX-License-Identifier: MIT
# Long runs of pages, which have no twins while the GPU is idle.
exec "$TNR_BIN/tests/client-bulk" "$@"
