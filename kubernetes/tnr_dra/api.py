# SPDX-License-Identifier: MIT
"""The API server, in plain JSON: the library's models lack newer releases' fields."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
from kubernetes import client

from . import Failure

Object = dict[str, Any]

TIMEOUT = 20
WATCH_SECONDS = 300
GROUPS = {
    "daemonsets": "apis/apps/v1",
    "deviceclasses": "apis/resource.k8s.io/v1",
    "events": "api/v1",
    "jobs": "apis/batch/v1",
    "namespaces": "api/v1",
    "nodes": "api/v1",
    "pods": "api/v1",
    "resourceclaims": "apis/resource.k8s.io/v1",
    "resourceslices": "apis/resource.k8s.io/v1",
}


class Missing(Failure):
    """There is no such object."""


def path(kind: str, name: str = "", namespace: str = "") -> str:
    parts = (GROUPS[kind], namespace and f"namespaces/{namespace}", kind, name)
    return "/" + "/".join(part for part in parts if part)


def path_of(kind: str, item: Object) -> str:
    return path(kind, item["metadata"]["name"], item["metadata"].get("namespace", ""))


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        try:
            reason = json.loads(error.body)["message"]
        except (TypeError, ValueError, KeyError):
            reason = error.reason
        kind = Missing if error.status == 404 else Failure
        raise kind(f"{action}: {reason}") from error
    except urllib3.exceptions.HTTPError as error:
        raise Failure(f"{action}: the API server does not answer: {error}") from error


class Api:
    def __init__(self) -> None:
        self._client = client.ApiClient()

    def _open(self, method: str, at: str, body: Object | None, query: Object, wait: int) -> Any:
        return self._client.call_api(
            at,
            method,
            query_params=list(query.items()),
            body=body,
            auth_settings=["BearerToken"],
            _return_http_data_only=True,
            _preload_content=False,
            _request_timeout=(TIMEOUT, wait),
        )

    def call(self, method: str, at: str, body: Object | None = None, **query: str) -> Object:
        with _explained(f"{method} {at}"):
            answer: Object = json.loads(self._open(method, at, body, query, TIMEOUT).data)
        return answer

    def get(self, kind: str, name: str, namespace: str = "") -> Object:
        return self.call("GET", path(kind, name, namespace))

    def items(self, kind: str, **query: str) -> list[Object]:
        """All that exist now, and never those of an older cache."""
        return list(self.call("GET", path(kind), None, **query)["items"] or [])

    def changes(self, kind: str) -> Iterator[bytes]:
        """Yields whenever an object changes, for some minutes."""
        query = {"watch": "true", "timeoutSeconds": WATCH_SECONDS}
        with _explained(f"watching {kind}"):
            yield from self._open("GET", path(kind), None, query, WATCH_SECONDS + TIMEOUT).stream()
