# SPDX-License-Identifier: MIT
"""What the scheduler sees: a ResourceSlice for each host, a DeviceClass for each model."""

import hashlib
import json
import logging
import re

from . import DRIVER, Failure
from .api import Api, Missing, Object, path, path_of
from .pool import Gpu, Host

API_VERSION = "resource.k8s.io/v1"
SERVER_ANNOTATION = f"{DRIVER}/server"
# Kubernetes' limit on an attribute's text.
MAX_TEXT = 64


def _label(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "unknown"


def _fitted(text: str) -> str:
    return text.encode()[:MAX_TEXT].decode(errors="ignore")


def pool_name(server: str) -> str:
    return f"{_label(server, 47)}-{hashlib.sha256(server.encode()).hexdigest()[:6]}"


def class_name(model: str) -> str:
    return f"{_label(model, 63)}.{DRIVER}"


def find_server(api: Api, pool: str) -> str:
    try:
        found = api.get("resourceslices", f"{DRIVER}-{pool}")
    except Missing as error:
        raise Failure(f"the host {pool} is no longer among the chart's servers") from error
    return str(found["metadata"]["annotations"][SERVER_ANNOTATION])


def is_offered(host: Host, gpu: Gpu, prefix: str) -> bool:
    """Whether a claim would get its lease. The scheduler knows of the claims' own."""
    if host.problem:
        return False
    # When such a claim ends, the host may give its GPU to one that has waited.
    return not host.has_queue if gpu.lease.startswith(prefix) else not gpu.busy


def _device(host: Host, gpu: Gpu) -> Object:
    # Claims match on it, so two long addresses must not be cut to the same text.
    address = host.server if _fitted(host.server) == host.server else pool_name(host.server)
    return {
        "name": gpu.uuid.lower(),
        "attributes": {
            "host": {"string": address},
            "model": {"string": _fitted(gpu.model)},
            "uuid": {"string": gpu.uuid},
            "index": {"int": gpu.index},
            "driverVersion": {"string": host.driver},
            "driverBranch": {"int": int(host.driver.partition(".")[0])},
        },
        "capacity": {"memory": {"value": _quantity(gpu.memory)}},
    }


def _quantity(size: int) -> str:
    """In whole MiB, as the API server writes it, so that an equal slice compares equal."""
    size >>= 20
    for unit in ("Mi", "Gi", "Ti"):
        if size % 1024:
            return f"{size}{unit}"
        size >>= 10
    return f"{size}Pi" if size else "0"


class Publisher:
    def __init__(self, api: Api, prefix: str, node_labels: dict[str, str]) -> None:
        self._api = api
        self._prefix = prefix
        # Only the nodes that have the plugin can start a pod with a claim.
        wanted = [
            {"key": key, "operator": "In", "values": [value]} for key, value in node_labels.items()
        ]
        self._nodes = {"nodeSelectorTerms": [{"matchExpressions": wanted}]}

    def publish(self, hosts: list[Host]) -> None:
        classes = {item["metadata"]["name"]: item for item in self._api.items("deviceclasses")}
        if DRIVER not in classes:
            raise Failure(f"the chart's DeviceClass {DRIVER} is missing")
        # All that is made here goes with the chart's class, when it is uninstalled.
        owner = {"apiVersion": API_VERSION, "kind": "DeviceClass", "name": DRIVER}
        metadata = {"ownerReferences": [owner | {"uid": classes[DRIVER]["metadata"]["uid"]}]}

        listed = self._api.items("resourceslices", fieldSelector=f"spec.driver={DRIVER}")
        old = {item["spec"]["pool"]["name"]: item for item in listed}
        for host in hosts:
            self._write_slice(host, old.pop(pool_name(host.server), None), metadata)
        for item in old.values():
            self._api.call("DELETE", path_of("resourceslices", item))

        # A class stays when its last GPU has gone, since claims may wait for it.
        models = {class_name(gpu.model): gpu.model for host in hosts for gpu in host.gpus}
        for name in models.keys() - classes.keys():
            self._create_class(models[name], metadata)

    def _write_slice(self, host: Host, old: Object | None, metadata: Object) -> None:
        name = pool_name(host.server)
        offered = [_device(host, gpu) for gpu in host.gpus if is_offered(host, gpu, self._prefix)]
        annotations = {SERVER_ANNOTATION: host.server}
        if old and (old["spec"].get("devices") or [], old["spec"].get("nodeSelector")) == (
            offered,
            self._nodes,
        ):
            return

        generation = old["spec"]["pool"]["generation"] + 1 if old else 1
        new: Object = {
            "apiVersion": API_VERSION,
            "kind": "ResourceSlice",
            "metadata": metadata | {"name": f"{DRIVER}-{name}", "annotations": annotations},
            "spec": {
                "driver": DRIVER,
                "pool": {"name": name, "generation": generation, "resourceSliceCount": 1},
                "nodeSelector": self._nodes,
                "devices": offered,
            },
        }
        if old:
            new["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]
            self._api.call("PUT", path_of("resourceslices", new), new)
        else:
            self._api.call("POST", path("resourceslices"), new)
        logging.info("%s offers %d of its %d GPUs", host.server, len(offered), len(host.gpus))

    def _create_class(self, model: str, metadata: Object) -> None:
        text = json.dumps(_fitted(model), ensure_ascii=False)
        test = f'device.driver == "{DRIVER}" && device.attributes["{DRIVER}"].model == {text}'
        new = {
            "apiVersion": API_VERSION,
            "kind": "DeviceClass",
            "metadata": metadata | {"name": class_name(model)},
            "spec": {"selectors": [{"cel": {"expression": test}}]},
        }
        self._api.call("POST", path("deviceclasses"), new)
        logging.info("made the class %s", class_name(model))
