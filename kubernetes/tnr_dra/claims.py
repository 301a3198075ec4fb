# SPDX-License-Identifier: MIT
"""What a ResourceClaim asks for, what it has been given, and who uses it."""

from dataclasses import dataclass

from . import DRIVER, Failure
from .api import Object

# In a pod, for the claim that the scheduler makes of a limit such as nvidia.com/gpu.
BY_LIMIT = "(limits)"


@dataclass(frozen=True)
class Device:
    request: str
    pool: str
    name: str

    @property
    def uuid(self) -> str:
        return "GPU" + self.name.removeprefix("gpu")


def _results(claim: Object) -> list[Object]:
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [result for result in results if result["driver"] == DRIVER]


def devices(claim: Object) -> list[Device]:
    """The GPUs that the scheduler has given to this claim alone."""
    return [
        # A container names a request, and never one of its alternatives.
        Device(result["request"].partition("/")[0], result["pool"], result["device"])
        for result in _results(claim)
        if not result.get("adminAccess")
    ]


def uuids(claim: Object) -> frozenset[str]:
    return frozenset(device.uuid for device in devices(claim))


def sole_pool(claim: Object) -> str:
    """The pool of the claim's host. Fails if no lease could serve the claim."""
    pools = sorted({device.pool for device in devices(claim)})
    if any(result.get("adminAccess") for result in _results(claim)):
        raise Failure("adminAccess is not offered, since a leased GPU has one holder")
    if not pools:
        raise Failure(f"the claim has no GPU of {DRIVER}")
    if len(pools) > 1:
        raise Failure(
            f"the claim's GPUs are on several hosts ({', '.join(pools)}), and a process can "
            f"use only one: give the claim the constraint 'matchAttribute: {DRIVER}/host'"
        )
    return pools[0]


def wishes(claim: Object) -> list[str]:
    """In words, each request that names one of our classes."""
    found = []
    for request in claim["spec"]["devices"].get("requests", []):
        choices = request.get("firstAvailable") or [request["exactly"]]
        words = [
            f"{choice.get('count', 'all')} of class {choice['deviceClassName']}"
            + (" with selectors" if choice.get("selectors") else "")
            for choice in choices
            if choice["deviceClassName"].rpartition(".")[2] == DRIVER
        ]
        if words:
            found.append(" or ".join(words))
    return found


def users(claim: Object) -> list[Object]:
    """References to the pods for which the claim is reserved."""
    reserved = claim.get("status", {}).get("reservedFor", [])
    return [user for user in reserved if user["resource"] == "pods"]


def is_private(claim: Object) -> bool:
    """Whether it was made from a template for one pod, and so ends with that pod."""
    owners = [owner["uid"] for owner in claim["metadata"].get("ownerReferences", [])]
    return len(owners) == 1 and owners == [user["uid"] for user in users(claim)]


def names_in(pod: Object) -> dict[str, str]:
    """The name of each of the pod's claims, by the name that its containers use."""
    status = pod.get("status", {})
    entries = [
        *pod["spec"].get("resourceClaims", []),
        *status.get("resourceClaimStatuses", []),
        {"name": BY_LIMIT, **status.get("extendedResourceClaimStatus", {})},
    ]
    return {e["name"]: e["resourceClaimName"] for e in entries if e.get("resourceClaimName")}


def _uses(pod: Object, container: Object) -> list[Object]:
    made = pod.get("status", {}).get("extendedResourceClaimStatus", {}).get("requestMappings", [])
    return [
        *container.get("resources", {}).get("claims", []),
        *(
            {"name": BY_LIMIT, "request": entry["requestName"]}
            for entry in made
            if entry["containerName"] == container["name"]
        ),
    ]


def check_containers(pod: Object, claims: dict[str, Object]) -> None:
    """Fails unless each container takes all of one claim's GPUs, or none.

    A container gets one credential, and that opens all the GPUs of its claim.
    """
    names = names_in(pod)
    for container in (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]):
        taken: dict[str, set[Device]] = {}
        for use in _uses(pod, container):
            name = names.get(use["name"], "")
            for device in devices(claims.get(name, {})):
                if use.get("request") in (None, "", device.request):
                    taken.setdefault(name, set()).add(device)
        if len(taken) > 1:
            raise Failure(
                f"container {container['name']} has GPUs from the claims "
                f"{' and '.join(sorted(taken))}, and a process can use only one claim on one "
                "host: ask for all of its GPUs in one claim"
            )
        for name, part in taken.items():
            if part != set(devices(claims[name])):
                raise Failure(
                    f"container {container['name']} takes only some GPUs of the claim {name}, "
                    "but would reach them all: give each container a claim of its own"
                )
