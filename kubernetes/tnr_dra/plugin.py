# SPDX-License-Identifier: MIT
"""The kubelet plugin's life: one for each node.

The kubelet cannot finish a pod with a claim unless the plugin answers. So when the
plugin is told to stop and none will follow it, it stays until those pods have ended.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path

from . import DRIVER, Failure, kubelet
from .api import Api
from .node import Node

RENEW_SECONDS = 60
LINGER_SECONDS = 2
# For calls that are under way.
GRACE_SECONDS = 10


def has_successor(api: Api, node: str, namespace: str, daemon_set: str) -> bool:
    try:
        owner = api.get("daemonsets", daemon_set, namespace)
        labels = api.get("nodes", node)["metadata"].get("labels", {})
    except Failure:
        # An uninstall also takes our right to ask.
        return False
    wanted = owner["spec"]["template"]["spec"].get("nodeSelector", {})
    return "deletionTimestamp" not in owner["metadata"] and wanted.items() <= labels.items()


def _renew(node: Node, stopping: threading.Event) -> None:
    while not stopping.is_set():
        node.renew()
        stopping.wait(RENEW_SECONDS)


def run(
    node: Node,
    registry: Path,
    ready: Path,
    stopping: threading.Event,
    is_followed: Callable[[], bool],
) -> None:
    # A server removes its socket as it ends, so no two may have one name. Removing
    # the others tells a plugin that has stayed since an uninstall that it may go.
    for old in registry.glob(f"{DRIVER}-*.sock"):
        old.unlink(missing_ok=True)
    socket = registry / f"{DRIVER}-{secrets.token_hex(4)}.sock"
    server = kubelet.serve(node, socket, ready)
    threading.Thread(target=_renew, args=(node, stopping), daemon=True).start()
    stopping.wait()

    said = 0
    while socket.exists() and (count := len(node.claim_uids())) and not is_followed():
        if count != said:
            logging.info("no plugin follows, so this one stays for %d claims", count)
        said = count
        time.sleep(LINGER_SECONDS)
    server.stop(GRACE_SECONDS).wait()
