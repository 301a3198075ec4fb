#!/bin/bash
# SPDX-License-Identifier: MIT
# gpud and the unit tests, under ASan and UBSan.
JOBS=1 exec "$(dirname "$0")/../sanitizers/run" address none
