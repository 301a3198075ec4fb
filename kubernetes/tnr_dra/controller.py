# SPDX-License-Identifier: MIT
"""The controller: one for the cluster. It keeps no state, and nothing running needs it."""

import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from . import Failure
from .api import Api
from .leases import Leases
from .pool import Host, Pool
from .slices import Publisher
from .waiting import Waiting

UUID = re.compile(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Claims change in bursts.
MIN_PAUSE = 1


def distinct(hosts: list[Host]) -> list[Host]:
    """A host that is listed under two addresses must not offer its GPUs twice."""
    seen: dict[str, str] = {}
    result = []
    for host in {host.server: host for host in hosts}.values():
        gpus = tuple(gpu for gpu in host.gpus if UUID.fullmatch(gpu.uuid))
        others = {seen.setdefault(gpu.uuid, host.server) for gpu in gpus} - {host.server}
        problem = f"it has the same GPUs as {min(others)}" if others else host.problem
        result.append(replace(host, gpus=gpus, problem=problem))
    return result


class Controller:
    def __init__(
        self, api: Api, pool: Pool, servers: list[str], nodes: dict[str, str], patience: float
    ) -> None:
        self._api = api
        self._pool = pool
        self._servers = servers
        self._leases = Leases(api, pool)
        self._publisher = Publisher(api, self._leases.prefix, nodes)
        self._waiting = Waiting(api, self._leases, patience)
        self._problems: dict[str, str] = {}

    def _ask(self, host: Host) -> tuple[Host, dict[str, frozenset[str]]]:
        """A host that will not list leases, as for a key without "delegate", grants none."""
        try:
            return host, self._leases.ours(host.server) if host.answers else {}
        except Failure as failure:
            return replace(host, problem=host.problem or str(failure)), {}

    def round(self) -> None:
        with ThreadPoolExecutor(16) as threads:
            asked = list(threads.map(self._ask, distinct(self._pool.hosts(self._servers))))
        hosts = [host for host, _ in asked]
        for host in hosts:
            if host.problem != self._problems.get(host.server, ""):
                logging.warning("%s: %s", host.server, host.problem or "up again")
            self._problems[host.server] = host.problem

        claims = self._api.items("resourceclaims")
        for host, held in asked:
            try:
                self._leases.end_stale(host.server, held, claims)
            except Failure as failure:
                logging.warning("%s: %s", host.server, failure)
        self._publisher.publish(hosts)
        self._waiting.attend(hosts, claims)

    def _watch(self, changed: threading.Event, interval: float) -> None:
        while True:
            try:
                for _ in self._api.changes("resourceclaims"):
                    changed.set()
            except Failure as failure:
                logging.warning("%s", failure)
            time.sleep(interval)

    def run(self, interval: float, ready: Path) -> None:
        changed = threading.Event()
        threading.Thread(target=self._watch, args=(changed, interval), daemon=True).start()
        while True:
            changed.clear()
            try:
                self.round()
                ready.touch()
            except Failure as failure:
                logging.error("%s", failure)
            time.sleep(MIN_PAUSE)
            changed.wait(interval - MIN_PAUSE)
