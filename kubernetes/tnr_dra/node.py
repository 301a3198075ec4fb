# SPDX-License-Identifier: MIT
"""The claims that this node has prepared.

    STATE/client/             the client, where the container runtime can reach it
    STATE/tnr-vgpu/driver/    NVIDIA's libraries, of each release that a claim has used
    STATE/claims/UID/         exists from the kubelet's first word of a claim to its last
        record.json           what ending or renewing the claim takes
        mounted/key           its credential
    CDI/tnr-vgpu-UID.json     which a reboot removes

Preparing never trusts what it finds: it always takes the lease and writes the files.
"""

import json
import logging
import os
import shutil
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from . import DRIVER, Failure, cdi, claims
from .api import Api, Missing, Object
from .leases import Leases
from .pool import Pool
from .slices import find_server, pool_name


@dataclass(frozen=True)
class Record:
    namespace: str
    name: str
    server: str
    lease: str
    # No other pod, and so no other node, uses the lease.
    private: bool


def write_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """A reader sees all of the old file or all of the new, also after a power cut."""
    if path.exists() and path.read_bytes() == content:
        return
    new = path.with_name(path.name + ".new")
    with new.open("wb") as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    new.replace(path)


class Node:
    def __init__(self, api: Api, pool: Pool, name: str, state: Path, specs: Path) -> None:
        self._api = api
        self._pool = pool
        self._name = name
        self._state = state
        self._specs = specs
        self._leases = Leases(api, pool)
        # Each claim has a lock for its files and its lease, so that a slow host holds up
        # no other's claims. The outer lock guards only the table.
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._table_lock = threading.Lock()

        (state / "client").mkdir(parents=True, exist_ok=True)
        for file in cdi.CLIENT_FILES:
            write_file(state / "client" / file, pool.program.with_name(file).read_bytes(), 0o755)
        # Keys are open to all users of their containers, and this closes them to the node's.
        (state / "claims").mkdir(mode=0o700, exist_ok=True)

    def _lock(self, uid: str) -> threading.Lock:
        with self._table_lock:
            return self._locks.setdefault(uid, threading.Lock())

    def _folder(self, uid: str) -> Path:
        return self._state / "claims" / uid

    def _spec(self, uid: str) -> Path:
        return self._specs / f"{DRIVER}-{uid}.json"

    def _record(self, uid: str) -> Record | None:
        file = self._folder(uid) / "record.json"
        return Record(**json.loads(file.read_bytes())) if file.exists() else None

    def claim_uids(self) -> list[str]:
        return os.listdir(self._state / "claims")

    def prepare(self, namespace: str, name: str, uid: str) -> list[claims.Device]:
        with self._lock(uid):
            self._folder(uid).mkdir(exist_ok=True)
            claim = self._api.get("resourceclaims", name, namespace)
            if claim["metadata"]["uid"] != uid:
                raise Failure("the claim has been replaced by another of that name")
            pool = claims.sole_pool(claim)
            self._check_pods(claim)
            self._provide(claim, find_server(self._api, pool))
        logging.info("prepared %s/%s: %s", namespace, name, ", ".join(sorted(claims.uuids(claim))))
        return claims.devices(claim)

    def _check_pods(self, claim: Object) -> None:
        """The kubelet does not say which pod it asks for, so one that can run is enough."""
        namespace = claim["metadata"]["namespace"]
        failures = []
        for user in claims.users(claim):
            try:
                pod = self._api.get("pods", user["name"], namespace)
            except Missing:
                continue
            if pod["spec"].get("nodeName") != self._name:
                continue
            names = claims.names_in(pod).values()
            own = {name: self._api.get("resourceclaims", name, namespace) for name in names}
            try:
                return claims.check_containers(pod, own)
            except Failure as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def _provide(self, claim: Object, server: str) -> None:
        about = claim["metadata"]
        uid, lease = about["uid"], self._leases.name(claim)
        record = Record(about["namespace"], about["name"], server, lease, claims.is_private(claim))
        write_file(self._folder(uid) / "record.json", json.dumps(asdict(record)).encode())

        mounted = self._folder(uid) / "mounted"
        (mounted / cdi.guard_name(uid)).mkdir(parents=True, exist_ok=True)
        write_file(mounted / "key", self._take_lease(claim, record))
        driver = self._pool.fetch_libraries(server, mounted / "key", self._state)
        spec = cdi.spec(uid, server, mounted, self._state / "client", driver)
        write_file(self._spec(uid), json.dumps(spec, indent=1).encode())

    def _take_lease(self, claim: Object, record: Record) -> bytes:
        key = self._folder(claim["metadata"]["uid"]) / "fresh.key"
        key.unlink(missing_ok=True)
        try:
            self._pool.create_lease(record.server, record.lease, claims.uuids(claim), key)
        except Failure:
            # The GPU's last claim may have ended a moment ago, or while the controller is down.
            self._leases.sweep(record.server)
            self._pool.create_lease(record.server, record.lease, claims.uuids(claim), key)
        credential = key.read_bytes()
        key.unlink()
        return credential

    def unprepare(self, uid: str) -> None:
        """Needs neither the API server nor the host, so that a pod can always end."""
        with self._lock(uid):
            record = self._record(uid)
            if record and record.private:
                try:
                    self._pool.end_lease(record.server, record.lease)
                except Failure as failure:
                    logging.warning("the controller must end %s: %s", record.lease, failure)
            self._remove(uid)
        if record:
            logging.info("unprepared %s/%s", record.namespace, record.name)

    def _remove(self, uid: str) -> None:
        self._spec(uid).unlink(missing_ok=True)
        if self._folder(uid).exists():
            shutil.rmtree(self._folder(uid))

    def renew(self) -> None:
        """The kubelet asks only once, but a host may lose its leases or change its driver."""
        for uid in self.claim_uids():
            try:
                with self._lock(uid):
                    self._renew(uid)
            except (Failure, OSError) as failure:
                logging.warning("cannot renew the claim %s: %s", uid, failure)

    def _renew(self, uid: str) -> None:
        record = self._record(uid)
        if not record:
            return
        try:
            claim = self._api.get("resourceclaims", record.name, record.namespace)
        except Missing:
            return self._remove(uid)
        if claim["metadata"]["uid"] != uid or not claims.devices(claim):
            return self._remove(uid)
        if claims.sole_pool(claim) == pool_name(record.server):
            self._provide(claim, record.server)
