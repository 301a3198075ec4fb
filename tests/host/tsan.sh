#!/bin/bash
# SPDX-License-Identifier: MIT
# gpud and the unit tests under TSan, with the tests that use gpud's threads most.
JOBS=1 exec "$(dirname "$0")/../sanitizers/run" thread none \
	unit ports/{calls,memory,submit,litmus-progress}
