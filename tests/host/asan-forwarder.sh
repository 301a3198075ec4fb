#!/bin/bash
# SPDX-License-Identifier: MIT
# The forwarder under ASan and UBSan, in a guest.
JOBS=1 exec "$(dirname "$0")/../sanitizers/run" address 6.12 ports/submit
