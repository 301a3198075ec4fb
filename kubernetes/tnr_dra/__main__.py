# SPDX-License-Identifier: MIT
"""The command line, which only the chart uses."""

import argparse
import json
import logging
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from kubernetes import config

from . import Failure, plugin
from .api import Api
from .controller import Controller
from .node import Node
from .pool import Pool


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tnr_dra")
    parser.add_argument("--program", type=Path, default="/opt/tnr-vgpu/tnr-vgpu")
    parser.add_argument("--key-file", type=Path, required=True)
    parser.add_argument("--ready", type=Path, required=True, help="made once it works")
    roles = parser.add_subparsers(dest="role", required=True)

    role = roles.add_parser("controller")
    role.add_argument("--server", action="append", required=True)
    role.add_argument("--node-labels", type=json.loads, required=True, help="a JSON object")
    role.add_argument("--interval", type=float, required=True, help="seconds between looks")
    role.add_argument("--patience", type=float, required=True, help="seconds before an eviction")

    role = roles.add_parser("plugin")
    role.add_argument("--node", required=True)
    role.add_argument("--namespace", required=True)
    role.add_argument("--daemon-set", required=True)
    for folder in ("--state", "--specs", "--registry"):
        role.add_argument(folder, type=Path, required=True)
    return parser.parse_args()


def main() -> None:
    given = parse()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    # The containers' users must reach their files, whatever the runtime's own mask is.
    os.umask(0o022)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    config.load_incluster_config()
    api, pool = Api(), Pool(given.program, given.key_file)

    if given.role == "controller":
        controller = Controller(api, pool, given.server, given.node_labels, given.patience)
        controller.run(given.interval, given.ready)
    else:
        node = Node(api, pool, given.node, given.state, given.specs)
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        followed = partial(plugin.has_successor, api, given.node, given.namespace, given.daemon_set)
        plugin.run(node, given.registry, given.ready, stopping, followed)
        # Python would wait for a call that is fetching libraries.
        os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
