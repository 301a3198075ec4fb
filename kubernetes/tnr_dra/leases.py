# SPDX-License-Identifier: MIT
"""A claim's lease: its name, and its end.

A lease lasts as long as the claim's allocation, and not as long as one node's use
of it: pods on several nodes may share a claim, and a node may never come back.
"""

import logging

from . import claims
from .api import Api, Object
from .pool import Pool


class Leases:
    def __init__(self, api: Api, pool: Pool) -> None:
        self._api = api
        self._pool = pool
        # Clusters that share a key must not end each other's leases.
        cluster = api.get("namespaces", "kube-system")["metadata"]["uid"]
        self.prefix = f"k8s-{cluster[:8]}-"

    def name(self, claim: Object) -> str:
        return f"{self.prefix}{claim['metadata']['uid']}"

    def ours(self, server: str) -> dict[str, frozenset[str]]:
        listed = self._pool.leases(server)
        return {name: gpus for name, gpus in listed.items() if name.startswith(self.prefix)}

    def end_stale(self, server: str, held: dict[str, frozenset[str]], now: list[Object]) -> bool:
        """Ends the leases that no claim has. Returns whether there was one.

        List `held` before the claims in `now`: a lease is made after its claim's
        allocation, so a new one then cannot be taken for an old one.
        """
        wanted = {self.name(claim): claims.uuids(claim) for claim in now}
        stale = [name for name, gpus in held.items() if wanted.get(name) != gpus]
        for name in stale:
            self._pool.end_lease(server, name)
            logging.info("ended the lease %s on %s, whose claim has let go", name, server)
        return bool(stale)

    def sweep(self, server: str) -> bool:
        held = self.ours(server)
        return bool(held) and self.end_stale(server, held, self._api.items("resourceclaims"))
