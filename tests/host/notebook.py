#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Usage: notebook.py cell CODE | paste

cell runs CODE in the kernel that "tnr-vgpu kernel" has installed, and prints its
output. paste types standard input into "tnr-vgpu login" on a terminal, and fails
if that shows it. This is Debian's Python, which has Debian's Jupyter.
"""

import os
import pty
import sys


def run_cell(code: str) -> bool:
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="tnr-vgpu", startup_timeout=120)
    try:
        return client.execute_interactive(code, timeout=120)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def paste(line: bytes) -> bool:
    child, terminal = pty.fork()
    if not child:
        os.execvp("tnr-vgpu", ["tnr-vgpu", "login"])
    shown = b""
    while b": " not in shown:
        shown += os.read(terminal, 4096)
    os.write(terminal, line)
    status = os.waitpid(child, 0)[1]
    try:
        while more := os.read(terminal, 4096):
            shown += more
    except OSError:  # This is how a terminal ends.
        pass
    sys.stdout.buffer.write(shown)
    return status == 0 and line.strip() not in shown


if __name__ == "__main__":
    if sys.argv[1] == "cell":
        sys.exit(not run_cell(sys.argv[2]))
    sys.exit(not paste(sys.stdin.buffer.read()))
