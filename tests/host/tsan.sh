#!/bin/bash
# SPDX-License-Identifier: MIT
# gpud and the unit tests under TSan, with work from many threads and processes.
JOBS=1 exec "$(dirname "$0")/../sanitizers/run" thread none unit ports/submit
