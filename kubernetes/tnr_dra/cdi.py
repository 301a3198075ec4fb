# SPDX-License-Identifier: MIT
"""The CDI spec that puts a claim's credential and the client into a container.

As in cli/cdi.c, each library is mounted under all of its names, in folders that a
loader searches anyway. Files are mounted one by one, so that a running container
keeps those that it started with when the plugin replaces them.
"""

from pathlib import Path

from . import DRIVER
from .api import Object

KIND = f"{DRIVER}/claim"
CLIENT_FILES = ("libtnr-preload.so", "tnr-vgpu", "tnr-ldconfig")

# These are paths in the container.
CLIENT = "/opt/tnr-vgpu"
CLAIM = f"{CLIENT}/claim"
CUDA_FOLDER = "/usr/local/nvidia/lib64"
LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", CUDA_FOLDER)


def device_id(uid: str) -> str:
    return f"{KIND}={uid}"


def guard_name(uid: str) -> str:
    """An empty folder beside the key, which is mounted on itself.

    The kubelet does not ask again for claims that other pods have prepared, so a
    container could get two, and would see only the last one's GPUs. With this, the
    first one's mount point is missing in the last one's read-only folder, and the
    runtime refuses the container with this name in its error.
    """
    return f"a-container-can-use-only-one-claim-{uid}"


def _mount(source: Path, target: str) -> Object:
    return {
        "hostPath": str(source.resolve()),
        "containerPath": target,
        "options": ["ro", "nosuid", "nodev", "bind"],
    }


def spec(uid: str, server: str, claim: Path, client: Path, driver: Path) -> Object:
    mounts = [
        _mount(claim, CLAIM),
        _mount(claim / guard_name(uid), f"{CLAIM}/{guard_name(uid)}"),
        *(_mount(client / name, f"{CLIENT}/{name}") for name in CLIENT_FILES),
        *(_mount(file, f"/usr/bin/{file.name}") for file in sorted(driver.glob("bin/*"))),
        *(
            _mount(file, f"{folder}/{file.name}")
            for file in sorted(driver.glob("lib/*"))
            for folder in LIBRARY_FOLDERS
        ),
    ]
    variables = {
        "LD_PRELOAD": f"{CLIENT}/libtnr-preload.so",
        "TNR_SERVER": server,
        "TNR_KEY_FILE": f"{CLAIM}/key",
        "TNR_KEY_READERS": "all",
        # Ahead of any libcuda that the image brings, for all that the command starts.
        "TNR_LIBRARY_PATH": CUDA_FOLDER,
        "TRITON_LIBCUDA_PATH": CUDA_FOLDER,
        # NVIDIA's own runtime, if the node has it, then adds no local GPU.
        "NVIDIA_VISIBLE_DEVICES": "void",
    }
    hook = {"hookName": "startContainer", "path": f"{CLIENT}/tnr-ldconfig", "args": ["ldconfig"]}
    edits = {
        "env": [f"{name}={value}" for name, value in variables.items()],
        "mounts": mounts,
        "hooks": [hook],
    }
    # The first version that lets a device's name start with a digit.
    return {
        "cdiVersion": "0.5.0",
        "kind": KIND,
        "devices": [{"name": uid, "containerEdits": edits}],
    }
