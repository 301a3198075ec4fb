# SPDX-License-Identifier: MIT
"""Where NCCL takes the GPU to be, by its own dump. It needs no framework loaded."""

import ctypes
import os
import tempfile
from xml.etree import ElementTree

# These are of the machine that the program runs on.
CLIENTS_OWN = {"host_hash", "affinity"}


def show(node: ElementTree.Element) -> None:
    if node.tag == "gpu" or node.find(".//gpu") is not None:
        names = sorted(node.attrib.keys() - CLIENTS_OWN)
        print("result", node.tag, *(f"{name}={node.get(name)}" for name in names))
    for child in node:
        show(child)


nccl = ctypes.CDLL("libnccl.so.2")
with tempfile.NamedTemporaryFile() as dump:
    os.environ.update(
        NCCL_IB_DISABLE="1",
        NCCL_RAS_ENABLE="0",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_TOPO_DUMP_FILE=dump.name,
    )
    communicator = ctypes.c_void_p()
    assert nccl.ncclCommInitAll(ctypes.byref(communicator), 1, None) == 0
    system = ElementTree.parse(dump.name).getroot()
assert system.find(".//gpu") is not None
show(system)
assert nccl.ncclCommDestroy(communicator) == 0
