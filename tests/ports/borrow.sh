#!/bin/sh
# SPDX-License-Identifier: MIT
# Registered private memory stays private memory, while the GPU has it and after.
exec "$TNR_BIN/tests/client-borrow" "$@"
