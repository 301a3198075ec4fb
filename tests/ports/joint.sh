#!/bin/sh
# SPDX-License-Identifier: MIT
# Host memory that several processes have, as NCCL's ranks share it.
exec "$TNR_BIN/tests/client-joint" "$@"
