# SPDX-License-Identifier: MIT
"""Pods that wait for a GPU: each is told why, and one that waits in vain is replaced.

The scheduler says only that it "cannot allocate all claims". And it never takes an
allocation back, though the GPU may have gone between its choice and the lease.
"""

import logging
import time
from collections import Counter
from datetime import datetime, timezone

from . import DRIVER, Failure, claims
from .api import Api, Object, path, path_of
from .leases import Leases
from .pool import Host
from .slices import is_offered, pool_name

# The API server drops an event after an hour.
REPEAT_SECONDS = 600
MAX_MESSAGE = 1024
# So that a long queue does not hold up the slices.
EVENTS_PER_ROUND = 50


def describe_hosts(hosts: list[Host], claimed: set[str], prefix: str) -> str:
    return "; ".join(f"{host.server}: {_describe(host, claimed, prefix)}" for host in hosts)


def _describe(host: Host, claimed: set[str], prefix: str) -> str:
    if host.problem or not host.gpus:
        return host.problem or "no GPU for the cluster's key"
    states = Counter(
        "claimed"
        if gpu.uuid in claimed
        else "free"
        if is_offered(host, gpu, prefix)
        else "in use outside the cluster"
        for gpu in host.gpus
    )
    models = " and ".join(sorted({gpu.model for gpu in host.gpus}))
    free = f"{states.pop('free', 0)} of {len(host.gpus)} {models} free"
    return ", ".join([free, *(f"{count} {state}" for state, count in sorted(states.items()))])


def find_obstacle(claim: Object, lease: str, hosts: list[Host], prefix: str) -> str:
    """Why the claim cannot have the GPUs that it was given, if so."""
    by_pool = {pool_name(host.server): host for host in hosts}
    for device in claims.devices(claim):
        host = by_pool.get(device.pool)
        if not host:
            return f"the host {device.pool} is no longer among the chart's servers"
        gpu = next((gpu for gpu in host.gpus if gpu.uuid == device.uuid), None)
        if gpu and gpu.lease == lease:
            continue
        if host.problem:
            return f"{host.server}: {host.problem}"
        if not gpu:
            return f"{host.server} no longer has {device.uuid}"
        if gpu.busy and not gpu.lease.startswith(prefix):
            return f"{device.uuid} on {host.server} is in use outside the cluster"
    return ""


def _condition(pod: Object, kind: str) -> str:
    conditions = pod.get("status", {}).get("conditions", [])
    return next((item["status"] for item in conditions if item["type"] == kind), "")


class Waiting:
    def __init__(self, api: Api, leases: Leases, patience: float) -> None:
        self._api = api
        self._leases = leases
        self._patience = patience
        # By a pod's UID: when it was last told and what, and since when it is refused.
        self._told: dict[str, tuple[float, str]] = {}
        self._refused: dict[str, float] = {}

    def attend(self, hosts: list[Host], all_claims: list[Object]) -> None:
        prefix = self._leases.prefix
        ours = {
            (claim["metadata"]["namespace"], claim["metadata"]["name"]): claim
            for claim in all_claims
            if claims.wishes(claim) or claims.devices(claim)
        }
        claimed = {uuid for claim in all_claims for uuid in claims.uuids(claim)}
        state = describe_hosts(hosts, claimed, prefix)
        pods = self._api.items("pods", fieldSelector="status.phase=Pending") if ours else []
        news: list[tuple[Object, str, str]] = []
        refused: dict[str, float] = {}

        for pod in pods:
            uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
            keys = [(namespace, name) for name in claims.names_in(pod).values()]
            own = [ours[key] for key in keys if key in ours]
            if "deletionTimestamp" in pod["metadata"]:
                continue
            if _condition(pod, "PodScheduled") == "False":
                wishes = [wish for c in own if not claims.devices(c) for wish in claims.wishes(c)]
                if wishes:
                    asked = " and ".join(wishes)
                    news.append((pod, "WaitingForGPU", f"Asks for {asked}. GPU hosts: {state}"))
            elif _condition(pod, "PodReadyToStartContainers") == "False":
                for claim in own:
                    obstacle = find_obstacle(claim, self._leases.name(claim), hosts, prefix)
                    if obstacle:
                        refused[uid] = self._refused.get(uid, time.monotonic())
                        news.append((pod, "GPUUnavailable", obstacle))
                        self._consider_replacing(pod, claim, refused[uid])
                        break
        self._refused = refused
        self._tell_all(news)

    def _tell_all(self, news: list[tuple[Object, str, str]]) -> None:
        now = time.monotonic()
        uids = [pod["metadata"]["uid"] for pod, _, _ in news]
        self._told = {uid: self._told.get(uid, (0.0, "")) for uid in uids}
        due = [
            (when, uid, item)
            for item, (uid, (when, said)) in zip(news, self._told.items())
            if said != item[2] or now - when > REPEAT_SECONDS
        ]
        for _, uid, (pod, reason, message) in sorted(due)[:EVENTS_PER_ROUND]:
            self._told[uid] = (now, message)
            try:
                self._tell(pod, reason, message)
            except Failure as failure:
                logging.warning("%s", failure)
                self._told[uid] = (now, "")

    def _tell(self, pod: Object, reason: str, message: str) -> None:
        """A pod has one event of each kind, which says what holds now."""
        about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        name = f"{DRIVER}.{reason.lower()}.{about['uid']}"
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"name": name, "namespace": about["namespace"]},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "type": "Warning",
            "reason": reason,
            "message": message if len(message) <= MAX_MESSAGE else message[:MAX_MESSAGE] + "...",
            "source": {"component": DRIVER},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        self._api.call("PUT", path("events", name, about["namespace"]), event)

    def _consider_replacing(self, pod: Object, claim: Object, since: float) -> None:
        if not 0 < self._patience <= time.monotonic() - since or not claims.is_private(claim):
            return
        about = {key: pod["metadata"][key] for key in ("name", "namespace")}
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": about,
            "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}},
        }
        try:
            if self._is_replaced_freely(pod):
                self._api.call("POST", path_of("pods", pod) + "/eviction", eviction)
                logging.info("evicted %(namespace)s/%(name)s, whose GPU is unavailable", about)
        except Failure as failure:
            logging.warning("%s", failure)

    def _is_replaced_freely(self, pod: Object) -> bool:
        """Whether its owner makes another, and counts no failure."""
        owners = pod["metadata"].get("ownerReferences", [])
        owner: Object = next((owner for owner in owners if owner.get("controller")), {})
        if owner.get("apiVersion") != "batch/v1":
            return owner.get("apiVersion") == "apps/v1"
        job = self._api.get("jobs", owner["name"], pod["metadata"]["namespace"])
        # The first rule that matches decides. One for exit codes cannot, since nothing has run.
        for rule in job["spec"].get("podFailurePolicy", {}).get("rules", []):
            if {"type": "DisruptionTarget", "status": "True"} in rule.get("onPodConditions", []):
                return bool(rule["action"] == "Ignore")
        return False
