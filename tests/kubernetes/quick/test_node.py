# SPDX-License-Identifier: MIT
"""The plugin and the controller, with the real client and two simulated hosts.

tests/host/kubernetes.sh starts those, and leaves the keys in the current folder.
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

import fake
import grpc
from tnr_dra import Failure, kubelet, plugin
from tnr_dra.api import Object
from tnr_dra.controller import Controller
from tnr_dra.node import Node
from tnr_dra.pool import Pool

FIRST, SECOND = os.environ["SERVERS"].split(",")
A, B, C = (FIRST, fake.uuid(1, 0)), (FIRST, fake.uuid(1, 1)), (SECOND, fake.uuid(2, 0))
POOL = Pool(Path(os.environ["TNR_BIN"], "tnr-vgpu"), Path("alice").resolve())


def field(number: int, *parts: bytes | str) -> bytes:
    """Protobuf's encoding of a text or a message, apart from the library's."""
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = len(content)
    length = [size] if size < 128 else [size & 127 | 128, size >> 7]
    return bytes([number << 3 | 2, *length]) + content


class Claims(unittest.TestCase):
    def setUp(self) -> None:
        self.api = fake.FakeApi()
        self.folder = Path(tempfile.mkdtemp())
        self.specs = self.folder / "cdi"
        self.specs.mkdir()
        self.node = self.start_plugin()
        self.controller = Controller(self.api, POOL, [FIRST, SECOND], {}, 0)
        self.controller.round()

    def tearDown(self) -> None:
        for server in (FIRST, SECOND):
            for name in POOL.leases(server):
                POOL.end_lease(server, name)
        shutil.rmtree(self.folder)

    def start_plugin(self, name: str = "node", pool: Pool = POOL) -> Node:
        return Node(self.api, pool, name, self.folder / name, self.specs)

    def add(self, *gpus: tuple[str, str], name: str = "claim", private: bool = True) -> Object:
        claim = self.api.add("resourceclaims", fake.claim(name, *gpus, request="gpu/second-choice"))
        self.api.add("pods", fake.pod(name, claim, private=private))
        return claim

    def prepare(self, claim: Object, node: Node | None = None) -> str:
        (node or self.node).prepare("team", claim["metadata"]["name"], claim["metadata"]["uid"])
        return claim["metadata"]["uid"]

    def leased(self) -> list[str]:
        return sorted(gpu for gpus in POOL.leases(FIRST).values() for gpu in gpus)

    def listing(self, uid: str) -> list[str]:
        """What nvidia-smi finds by the spec, with each mount's source in place of its target."""
        spec = json.loads((self.specs / f"tnr-vgpu-{uid}.json").read_text())
        edits = spec["devices"][0]["containerEdits"]
        sources = {mount["containerPath"]: mount["hostPath"] for mount in edits["mounts"]}
        variables = dict(entry.split("=") for entry in edits["env"])
        folder, name = os.path.split(variables["TNR_KEY_FILE"])
        variables["TNR_KEY_FILE"] = f"{sources[folder]}/{name}"
        variables["LD_PRELOAD"] = sources[variables["LD_PRELOAD"]]
        library = sources["/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1"]
        variables["LD_LIBRARY_PATH"] = os.path.dirname(library)
        self.assertEqual(os.stat(variables["TNR_KEY_FILE"]).st_mode & 0o777, 0o644)
        command = [sources["/usr/bin/nvidia-smi"], "--query-gpu=uuid", "--format=csv,noheader"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        return [] if done.returncode else done.stdout.split()

    def test_a_spec_opens_the_GPUs_of_its_claim_alone(self) -> None:
        first, second = self.prepare(self.add(A)), self.prepare(self.add(B, name="other"))
        self.assertEqual([self.listing(first), self.listing(second)], [[A[1]], [B[1]]])
        self.assertEqual((self.folder / "node/claims").stat().st_mode & 0o777, 0o700)
        self.node.unprepare(first)
        self.node.unprepare(first)
        self.assertEqual((self.leased(), self.node.claim_uids()), ([B[1]], [second]))
        self.assertEqual(os.listdir(self.specs), [f"tnr-vgpu-{second}.json"])

    def test_a_spec_that_a_reboot_took_is_written_again(self) -> None:
        claim = self.add(A, B)
        (self.specs / f"tnr-vgpu-{self.prepare(claim)}.json").unlink()
        self.assertEqual(self.listing(self.prepare(claim, self.start_plugin())), [A[1], B[1]])

    def test_a_lease_that_the_host_lost_is_taken_again(self) -> None:
        uid = self.prepare(self.add(A))
        POOL.end_lease(FIRST, fake.PREFIX + uid)
        self.assertEqual(self.listing(uid), [])
        self.node.renew()
        self.assertEqual(self.listing(uid), [A[1]])

    def test_a_claim_on_two_nodes_keeps_its_lease_until_it_lets_go(self) -> None:
        claim = self.add(A, private=False)
        self.api.add("pods", fake.pod("far", claim, node="far", private=False))
        uid = self.prepare(claim)
        self.prepare(claim, self.start_plugin("far"))
        self.node.unprepare(uid)
        self.controller.round()
        self.assertEqual(self.leased(), [A[1]])
        claim["status"] = {}
        self.controller.round()
        self.assertEqual(self.leased(), [])

    def test_the_last_claim_gives_way_without_the_controller(self) -> None:
        old = self.add(A)
        self.prepare(old, self.start_plugin("dead"))
        self.api.remove("resourceclaims", old)
        self.assertEqual(self.listing(self.prepare(self.add(A, name="new"))), [A[1]])

    def test_a_claim_that_is_allocated_anew_gets_its_new_GPU(self) -> None:
        claim = self.add(A, private=False)
        self.node.unprepare(self.prepare(claim))
        claim["status"]["allocation"] = fake.claim("", B)["status"]["allocation"]
        self.assertEqual(self.listing(self.prepare(claim)), [B[1]])

    def test_the_lease_of_another_cluster_is_respected(self) -> None:
        POOL.create_lease(FIRST, "k8s-07e407e4-1", [A[1]], self.folder / "key")
        self.controller.round()
        self.assertEqual(self.api.offered(FIRST), [B[1]])
        with self.assertRaisesRegex(Failure, f"{FIRST}: .*leased to"):
            self.prepare(self.add(A))
        self.assertEqual(self.leased(), [A[1]])

    def test_a_key_that_may_not_delegate_offers_nothing(self) -> None:
        Controller(self.api, replace(POOL, key_file=Path("bob")), [FIRST], {}, 0).round()
        self.assertEqual(self.api.offered(FIRST), [])

    def test_no_lease_ends_while_claims_cannot_be_read(self) -> None:
        uid = self.prepare(self.add(A))
        self.api.answers = False
        self.assertRaises(Failure, self.controller.round)
        self.node.renew()
        self.assertEqual(self.listing(uid), [A[1]])

    def test_a_claim_ends_without_the_API_server_and_the_host(self) -> None:
        uid = self.prepare(self.add(A))
        node = self.start_plugin(pool=replace(POOL, key_file=Path("missing")))
        self.api.answers = False
        node.unprepare(uid)
        self.assertEqual((node.claim_uids(), os.listdir(self.specs)), ([], []))

    def test_a_claim_that_has_gone_unannounced_is_forgotten(self) -> None:
        claim = self.add(A)
        self.prepare(claim)
        self.api.remove("resourceclaims", claim)
        self.node.renew()
        self.assertEqual((self.node.claim_uids(), os.listdir(self.specs)), ([], []))

    def test_what_no_lease_can_serve_is_refused_in_words(self) -> None:
        admin = self.add(A, name="admin")
        admin["status"]["allocation"]["devices"]["results"][0]["adminAccess"] = True
        halves = self.add(A, B, name="halves")
        halves["status"]["allocation"]["devices"]["results"][0]["request"] = "left"
        container = self.api.store["/api/v1/namespaces/team/pods/halves"]["spec"]["containers"][0]
        container["resources"]["claims"][0]["request"] = "left"
        two = [self.api.add("resourceclaims", fake.claim(n, g)) for n, g in (("x", A), ("y", C))]
        self.api.add("pods", fake.pod("two", *two))
        mixed = self.add(A, name="mixed")
        self.api.store["/api/v1/namespaces/team/pods/mixed"]["status"] = {
            "extendedResourceClaimStatus": {
                "resourceClaimName": "y",
                "requestMappings": [{"containerName": "main", "requestName": "gpu"}],
            }
        }

        for claim, words in (
            (self.add(A, C), "on several hosts .*matchAttribute: tnr-vgpu/host"),
            (self.add(("gone", A[1]), name="gone"), "no longer among the chart's servers"),
            (admin, "adminAccess is not offered"),
            (halves, "container main takes only some GPUs of the claim halves"),
            (two[0], "container main has GPUs from the claims x and y"),
            (mixed, "container main has GPUs from the claims mixed and y"),
        ):
            self.assertRaisesRegex(Failure, words, self.prepare, claim)
        self.assertEqual(self.leased(), [])

    def test_the_messages_are_those_of_the_kubelet(self) -> None:
        claim = self.add(A)
        uid, socket = claim["metadata"]["uid"], self.folder / "socket"
        server = kubelet.serve(self.node, socket, self.folder / "ready")
        self.addCleanup(server.stop, 0)
        channel = self.enterContext(grpc.insecure_channel(f"unix:{socket}"))

        def call(method: str, request: bytes) -> bytes:
            return channel.unary_unary(method)(request, timeout=60)

        self.assertEqual(
            call("/pluginregistration.Registration/GetInfo", b""),
            field(1, "DRAPlugin") + field(2, "tnr-vgpu") + field(4, "v1.DRAPlugin"),
        )
        call("/pluginregistration.Registration/NotifyRegistrationStatus", b"\x08\x01")
        self.assertTrue((self.folder / "ready").exists())

        service = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/Node"
        known = field(1, field(1, "team"), field(2, uid), field(3, "claim"))
        older = field(1, field(1, "team"), field(2, "old"), field(3, "claim"))
        pool = claim["status"]["allocation"]["devices"]["results"][0]["pool"]
        texts = ("gpu", pool, A[1].lower(), f"tnr-vgpu/claim={uid}")
        device = field(1, *(field(number, text) for number, text in enumerate(texts, 1)))
        error = field(2, "the claim has been replaced by another of that name")
        self.assertEqual(
            call(service + "PrepareResources", known + older),
            field(1, field(1, uid), field(2, device)) + field(1, field(1, "old"), field(2, error)),
        )
        self.assertEqual(
            call(service + "UnprepareResources", known), field(1, field(1, uid), field(2))
        )


class Successor(unittest.TestCase):
    def test_the_plugin_knows_whether_another_follows(self) -> None:
        api = fake.FakeApi()
        node = api.add("nodes", {"metadata": {"name": "node", "labels": {"a": "1", "b": "2"}}})
        about: Object = {"name": "plugin", "namespace": "tnr"}

        def is_followed() -> bool:
            return plugin.has_successor(api, "node", "tnr", "plugin")

        self.assertFalse(is_followed())
        template = {"spec": {"nodeSelector": {"a": "1"}}}
        api.add("daemonsets", {"metadata": about, "spec": {"template": template}})
        self.assertTrue(is_followed())
        node["metadata"]["labels"]["a"] = "0"
        self.assertFalse(is_followed())
        node["metadata"]["labels"]["a"] = "1"
        about["deletionTimestamp"] = "now"
        self.assertFalse(is_followed())
