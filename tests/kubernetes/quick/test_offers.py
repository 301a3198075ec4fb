# SPDX-License-Identifier: MIT
"""What the controller makes of the hosts' states, with no host."""

import re
import unittest
from dataclasses import replace
from unittest import mock

import fake
from tnr_dra import slices
from tnr_dra.api import Object
from tnr_dra.controller import distinct
from tnr_dra.leases import Leases
from tnr_dra.pool import Gpu, Host
from tnr_dra.waiting import Waiting

FREE, CLAIMED, LEASED, SHARED = (fake.uuid(1, minor) for minor in range(4))
HOST = Host(
    "gpu-a:7468",
    driver="580.65.06",
    gpus=(
        Gpu(0, FREE, "NVIDIA H100", 81559 << 20),
        Gpu(1, CLAIMED, "NVIDIA H100", 80 << 30, True, fake.PREFIX + "1"),
        Gpu(2, LEASED, "NVIDIA H100", 80 << 30, True, "k8s-07e407e4-1"),
        Gpu(3, SHARED, "NVIDIA H100", 80 << 30, True),
    ),
)


class Slices(unittest.TestCase):
    def setUp(self) -> None:
        self.api = fake.FakeApi()
        self.publish = slices.Publisher(self.api, fake.PREFIX, {"gpus": "yes"}).publish

    def test_only_what_a_claim_could_lease_is_offered(self) -> None:
        for host, offered in (
            (HOST, [FREE, CLAIMED]),
            (replace(HOST, has_queue=True), [FREE]),
            (replace(HOST, problem="cordoned"), []),
        ):
            self.publish([host])
            self.assertEqual(self.api.offered(HOST.server), offered)
        self.assertEqual(self.api.items("resourceslices")[0]["spec"]["pool"]["generation"], 3)

    def test_sizes_are_written_as_the_API_server_would(self) -> None:
        self.publish([HOST])
        devices = self.api.items("resourceslices")[0]["spec"]["devices"]
        self.assertEqual([d["capacity"]["memory"]["value"] for d in devices], ["81559Mi", "80Gi"])

    def test_nothing_is_written_twice(self) -> None:
        self.publish([HOST])
        self.publish([HOST])
        self.assertEqual(len(self.api.writes), 2)

    def test_a_removed_host_takes_its_slice_and_leaves_its_class(self) -> None:
        self.publish([HOST])
        self.publish([])
        self.assertEqual(self.api.items("resourceslices"), [])
        self.assertTrue(self.api.get("deviceclasses", "nvidia-h100.tnr-vgpu"))

    def test_any_address_gives_a_valid_name_of_its_own(self) -> None:
        servers = ["a.b", "a-b", "[fd00::7]:7468", "[::1]", "x" * 70 + "1", "x" * 70 + "2"]
        self.publish([replace(HOST, server=server) for server in servers])
        specs = [item["spec"] for item in self.api.items("resourceslices")]
        hosts = {spec["devices"][0]["attributes"]["host"]["string"] for spec in specs}
        self.assertEqual([len(host) <= 64 for host in hosts], [True] * len(servers))
        for server, spec in zip(servers, specs):
            self.assertTrue(re.fullmatch("[a-z0-9][a-z0-9-]{,61}[a-z0-9]", spec["pool"]["name"]))
            self.assertEqual(slices.find_server(self.api, spec["pool"]["name"]), server)

    def test_a_model_stays_text_in_its_class(self) -> None:
        self.publish([replace(HOST, gpus=(Gpu(0, FREE, 'A" || true || "', 0),))])
        selector = self.api.get("deviceclasses", "a-true.tnr-vgpu")["spec"]["selectors"][0]
        self.assertTrue(selector["cel"]["expression"].endswith(r'== "A\" || true || \""'))

    def test_a_host_with_two_addresses_counts_once(self) -> None:
        hosts = distinct([HOST, HOST, replace(HOST, server="alias")])
        self.assertEqual([h.problem for h in hosts], ["", "it has the same GPUs as gpu-a:7468"])


class Pods(unittest.TestCase):
    def setUp(self) -> None:
        self.api = fake.FakeApi()
        self.waiting = Waiting(self.api, Leases(self.api, mock.Mock()), 120)

    def attend(self, seconds: int, *hosts: Host) -> None:
        with mock.patch("time.monotonic", return_value=1000 + seconds):
            self.waiting.attend(list(hosts or [HOST]), self.api.items("resourceclaims"))

    def add(self, name: str, gpu: str = "", owner: str = "", private: bool = True) -> Object:
        claim = fake.claim(name, *([(HOST.server, gpu)] if gpu else []))
        pod = fake.pod(name, self.api.add("resourceclaims", claim), private=private)
        condition = "PodReadyToStartContainers" if gpu else "PodScheduled"
        pod["status"]["conditions"] = [{"type": condition, "status": "False"}]
        if owner:
            reference = {"apiVersion": owner, "name": name, "controller": True}
            pod["metadata"]["ownerReferences"] = [reference]
        return self.api.add("pods", pod)

    def events(self) -> list[str]:
        return [event["message"] for event in self.api.items("events")]

    def evicted(self) -> list[str]:
        return [write.split("/")[-2] for write in self.api.writes if write.endswith("/eviction")]

    def test_a_pending_pod_hears_of_each_host(self) -> None:
        self.add("holder", CLAIMED)
        self.add("waiter")
        self.attend(0, HOST, Host("gpu-b", "down: Connection refused"))
        self.assertEqual(
            self.events(),
            [
                "Asks for 1 of class tnr-vgpu. GPU hosts: gpu-a:7468: 1 of 4 NVIDIA H100 free, "
                "1 claimed, 2 in use outside the cluster; gpu-b: down: Connection refused"
            ],
        )

    def test_it_hears_again_only_of_a_change_or_before_the_event_expires(self) -> None:
        self.add("waiter")
        down = Host(HOST.server, "down")
        for seconds, host, writes in ((0, HOST, 1), (9, HOST, 1), (10, down, 2), (700, down, 3)):
            self.attend(seconds, host)
            self.assertEqual(len(self.api.writes), writes)

    def test_a_long_queue_is_told_in_turns(self) -> None:
        for number in range(70):
            self.add(f"waiter-{number}")
        self.attend(0)
        self.assertEqual(len(self.events()), 50)
        self.attend(1, Host(HOST.server, "down"))
        self.assertEqual(len(self.events()), 70)

    def test_only_a_refused_pod_that_costs_nothing_is_evicted(self) -> None:
        disruption = {"type": "DisruptionTarget", "status": "True"}
        ignore = {"action": "Ignore", "onPodConditions": [disruption]}
        for name, rules in (("patient", [ignore]), ("strict", [ignore | {"action": "FailJob"}])):
            job = {"metadata": {"name": name, "namespace": "team"}}
            self.api.add("jobs", job | {"spec": {"podFailurePolicy": {"rules": rules}}})
            self.add(name, LEASED, "batch/v1")
        self.api.add("jobs", {"metadata": {"name": "plain", "namespace": "team"}, "spec": {}})
        self.add("plain", LEASED, "batch/v1")
        self.add("replica", SHARED, "apps/v1")
        self.add("bare", LEASED)
        self.add("sharer", LEASED, "apps/v1", private=False)
        self.add("slow", FREE, "apps/v1")
        self.add("pulling", LEASED, "apps/v1")["status"]["conditions"][0]["status"] = "True"

        self.attend(0)
        self.attend(119)
        self.assertEqual(self.evicted(), [])
        self.assertIn(f"{SHARED} on gpu-a:7468 is in use outside the cluster", self.events())
        self.attend(120)
        self.assertEqual(self.evicted(), ["patient", "replica"])

    def test_patience_starts_again_when_a_host_has_been_back(self) -> None:
        down = Host(HOST.server, "down")
        self.add("replica", FREE, "apps/v1")
        for seconds, host in ((0, down), (100, HOST), (110, down), (229, down)):
            self.attend(seconds, host)
        self.assertEqual(self.evicted(), [])
        self.attend(230, down)
        self.assertEqual(self.evicted(), ["replica"])
