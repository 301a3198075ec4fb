# SPDX-License-Identifier: MIT
"""An API server's store, and objects to put in it. "make test-kubernetes" has a real one."""

import copy
from uuid import uuid4

from tnr_dra import Failure
from tnr_dra.api import Api, Missing, Object, path, path_of
from tnr_dra.slices import pool_name

PREFIX = "k8s-c1c1c1c1-"


class FakeApi(Api):
    def __init__(self) -> None:
        self.store: dict[str, Object] = {}
        self.writes: list[str] = []
        self.answers = True
        self.add("namespaces", {"metadata": {"name": "kube-system", "uid": "c1c1c1c1-0000"}})
        self.add("deviceclasses", {"metadata": {"name": "tnr-vgpu", "uid": "class"}})

    def add(self, kind: str, item: Object) -> Object:
        self.store[path_of(kind, item)] = item
        return item

    def remove(self, kind: str, item: Object) -> None:
        del self.store[path_of(kind, item)]

    def items(self, kind: str, **query: str) -> list[Object]:
        return [self.call("GET", at) for at in self.store if at.split("/")[-2] == kind]

    def call(self, method: str, at: str, body: Object | None = None, **query: str) -> Object:
        if not self.answers:
            raise Failure("the API server does not answer")
        if method == "GET":
            if at not in self.store:
                raise Missing(f"{at} not found")
            return copy.deepcopy(self.store[at])
        self.writes.append(f"{method} {at}")
        if body is None:
            return self.store.pop(at)
        if method == "POST":
            at += "/" + body["metadata"]["name"]
        self.store[at] = copy.deepcopy(body)
        self.store[at]["metadata"]["resourceVersion"] = "1"
        return body

    def offered(self, server: str) -> list[str]:
        spec = self.store[path("resourceslices", f"tnr-vgpu-{pool_name(server)}")]["spec"]
        return [device["attributes"]["uuid"]["string"] for device in spec["devices"]]


def uuid(host: int, minor: int) -> str:
    return f"GPU-51515151-5151-5151-5151-51515151{host:02x}{minor:02x}"


def claim(name: str, *gpus: tuple[str, str], request: str = "gpu") -> Object:
    """Each of the GPUs that it has been given is a server and a UUID."""
    wish = {"name": "gpu", "exactly": {"deviceClassName": "tnr-vgpu", "count": len(gpus) or 1}}
    results = [
        {"driver": "tnr-vgpu", "request": request, "pool": pool_name(at), "device": gpu.lower()}
        for at, gpu in gpus
    ]
    return {
        "metadata": {"name": name, "namespace": "team", "uid": str(uuid4())},
        "spec": {"devices": {"requests": [wish]}},
        "status": {"allocation": {"devices": {"results": results}}} if gpus else {},
    }


def pod(name: str, *claims: Object, node: str = "node", private: bool = True) -> Object:
    """Its one container takes all of the claims, which are now reserved for it."""
    uid = str(uuid4())
    names = [item["metadata"]["name"] for item in claims]
    for item in claims:
        user = {"resource": "pods", "name": name, "uid": uid}
        item["status"].setdefault("reservedFor", []).append(user)
        if private:
            item["metadata"]["ownerReferences"] = [{"uid": uid}]
    return {
        "metadata": {"name": name, "namespace": "team", "uid": uid},
        "spec": {
            "nodeName": node,
            "resourceClaims": [{"name": each, "resourceClaimName": each} for each in names],
            "containers": [{"name": "main", "resources": {"claims": [{"name": n} for n in names]}}],
        },
        "status": {},
    }
