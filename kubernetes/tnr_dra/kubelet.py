# SPDX-License-Identifier: MIT
"""The kubelet's two gRPC services for a plugin, on one socket.

The messages have the fields that we use of k8s.io/kubelet's pluginregistration/v1
and dra/v1. Only numbers and types travel, so the names are our own.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import]

from . import DRIVER, Failure, cdi
from .node import Node

REGISTRATION = "pluginregistration.Registration"
DRA = "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"
THREADS = 64

# Fields count from 1, and a type in a list is repeated. A map travels as a list of
# entries, each with a key and a value.
FIELDS: dict[str, dict[str, str | list[str]]] = {
    "Empty": {},
    "Info": {"type": "string", "name": "string", "endpoint": "string", "versions": ["string"]},
    "Status": {"registered": "bool", "error": "string"},
    "Claim": {"namespace": "string", "uid": "string", "name": "string"},
    "Request": {"claims": ["Claim"]},
    "Device": {"requests": ["string"], "pool": "string", "name": "string", "cdi": ["string"]},
    "Prepared": {"devices": ["Device"], "error": "string"},
    "PreparedEntry": {"uid": "string", "result": "Prepared"},
    "PrepareResponse": {"claims": ["PreparedEntry"]},
    "Unprepared": {"error": "string"},
    "UnpreparedEntry": {"uid": "string", "result": "Unprepared"},
    "UnprepareResponse": {"claims": ["UnpreparedEntry"]},
}


def _define_messages() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="tnr.proto", package="tnr", syntax="proto3")
    for name, fields in FIELDS.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
            kind = kind[0] if isinstance(kind, list) else kind
            if kind in FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".tnr.{kind}"
            else:
                field.type = field.TYPE_BOOL if kind == "bool" else field.TYPE_STRING
    classes = message_factory.GetMessages([file])
    return {name: classes[f"tnr.{name}"] for name in FIELDS}


MESSAGES = _define_messages()


def _method(answer: Callable[[Any], dict[str, Any]], request: str, response: str) -> Any:
    return grpc.unary_unary_rpc_method_handler(
        lambda message, _: MESSAGES[response](**answer(message)).SerializeToString(),
        request_deserializer=MESSAGES[request].FromString,
    )


def _for_each_claim(action: Callable[[Any], dict[str, Any]], response: str) -> Any:
    """The kubelet shows a claim's error in an event of the pod, and tries again."""

    def attempt(claim: Any) -> dict[str, Any]:
        try:
            result = action(claim)
        except (Failure, OSError) as failure:
            logging.warning("%s/%s: %s", claim.namespace, claim.name, failure)
            result = {"error": str(failure)}
        return {"uid": claim.uid, "result": result}

    def answer(request: Any) -> dict[str, Any]:
        # Side by side, or the waits for two hosts that are down would add up.
        with ThreadPoolExecutor(THREADS) as threads:
            return {"claims": list(threads.map(attempt, request.claims))}

    return _method(answer, "Request", response)


def serve(node: Node, socket: Path, ready: Path) -> Any:
    """Returns the running server. The kubelet finds it by watching the socket's folder."""

    def describe(_: Any) -> dict[str, Any]:
        return {"type": "DRAPlugin", "name": DRIVER, "versions": ["v1.DRAPlugin"]}

    def hear(status: Any) -> dict[str, Any]:
        if status.registered:
            logging.info("the kubelet has registered the plugin")
            ready.touch()
        else:
            logging.error("the kubelet refuses the plugin: %s", status.error)
        return {}

    def prepare(claim: Any) -> dict[str, Any]:
        ids = [cdi.device_id(claim.uid)]
        return {
            "devices": [
                {"requests": [device.request], "pool": device.pool, "name": device.name, "cdi": ids}
                for device in node.prepare(claim.namespace, claim.name, claim.uid)
            ]
        }

    def unprepare(claim: Any) -> dict[str, Any]:
        node.unprepare(claim.uid)
        return {}

    services = {
        REGISTRATION: {
            "GetInfo": _method(describe, "Empty", "Info"),
            "NotifyRegistrationStatus": _method(hear, "Status", "Empty"),
        },
        DRA: {
            "NodePrepareResources": _for_each_claim(prepare, "PrepareResponse"),
            "NodeUnprepareResources": _for_each_claim(unprepare, "UnprepareResponse"),
        },
    }
    handlers = [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    server = grpc.server(ThreadPoolExecutor(THREADS), handlers)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server
