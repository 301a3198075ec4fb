#!/bin/sh
# SPDX-License-Identifier: MIT
# Work on channels: copies, rings that wrap, waits, events and errors.
exec "$TNR_BIN/tests/client-submit" "$@"
