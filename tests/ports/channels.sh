#!/bin/sh
# SPDX-License-Identifier: MIT
# Unusual channels, and the GPU's clock.
exec "$TNR_BIN/tests/client-channels" "$@"
