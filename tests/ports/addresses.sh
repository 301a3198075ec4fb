#!/bin/sh
# SPDX-License-Identifier: MIT
# Without ASLR, as under gdb, mappings still keep clear of the worker's stack.
exec setarch -R "$TNR_BIN/tests/client-addresses" below-stacks
