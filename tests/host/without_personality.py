#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Becomes the simulator, with these arguments, where personality() fails."""

import ctypes
import errno
import os
import sys

ALLOW, FAIL, PERSONALITY = 0x7FFF0000, 0x50000 | errno.EPERM, 135

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
if seccomp.seccomp_rule_add(rules, FAIL, PERSONALITY, 0) or seccomp.seccomp_load(rules):
    sys.exit("cannot install the filter")
os.execv(os.environ["TNR_BIN"] + "/tnr-gpud-sim", sys.argv)
