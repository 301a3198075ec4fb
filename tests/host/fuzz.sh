#!/bin/bash
# SPDX-License-Identifier: MIT
# Each fuzzer, briefly and with a fixed seed. "make fuzz" runs them for long.
exec "$(dirname "$0")/../fuzz/run" --runs 5000
