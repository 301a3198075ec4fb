# SPDX-License-Identifier: MIT
"""The GPU hosts, through the tnr-vgpu command."""

import json
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import Failure

# Well within the 45 s for which the kubelet waits.
TIMEOUT = 30
# The first claim of a driver's release fetches some hundred megabytes.
FETCH_TIMEOUT = 900


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    model: str
    memory: int
    # Whether anybody has it or computes on it, and the name of the lease if there is one.
    busy: bool = False
    lease: str = ""


@dataclass(frozen=True)
class Host:
    server: str
    # Why it grants no lease now.
    problem: str = ""
    driver: str = ""
    gpus: tuple[Gpu, ...] = ()
    has_queue: bool = False
    answers: bool = True


def parse_hosts(text: str) -> list[Host]:
    return [
        Host(
            server=host["server"],
            problem=""
            if host["state"] == "up"
            else ": ".join(filter(None, (host["state"], host.get("reason")))),
            driver=host.get("driver") or "",
            gpus=tuple(
                Gpu(
                    index=gpu["index"],
                    uuid=gpu["uuid"],
                    model=gpu["name"],
                    memory=gpu["memory_bytes"] or 0,
                    busy=bool(gpu["holder"] or gpu["shared"]),
                    lease=(gpu["holder"] or {}).get("lease") or "",
                )
                for gpu in host.get("gpus") or ()
            ),
            has_queue=bool(host.get("queue")),
            answers=host["state"] != "down",
        )
        for host in json.loads(text)["hosts"]
    ]


@dataclass(frozen=True)
class Pool:
    program: Path
    key_file: Path

    def _run(self, *words: str, timeout: int = TIMEOUT, **variables: str) -> str:
        settings = {"TNR_CONFIG": os.devnull, "TNR_KEY_FILE": str(self.key_file)}
        try:
            done = subprocess.run(
                [self.program, *words],
                env={"PATH": os.defpath, **settings, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise Failure(f"'tnr-vgpu {' '.join(words)}' took more than {timeout} s") from error
        if done.returncode:
            said = [line.removeprefix("tnr-vgpu: ") for line in done.stderr.splitlines()]
            raise Failure("; ".join(said) or f"tnr-vgpu ended with status {done.returncode}")
        return done.stdout

    def hosts(self, servers: Iterable[str]) -> list[Host]:
        return parse_hosts(self._run("pool", "--json", "--server", ",".join(servers)))

    def leases(self, server: str) -> dict[str, frozenset[str]]:
        listing = json.loads(self._run("lease", "list", "--json", "--server", server))
        return {lease["name"]: frozenset(lease["gpus"]) for lease in listing["leases"]}

    def create_lease(self, server: str, name: str, gpus: Iterable[str], key_file: Path) -> None:
        wanted = ",".join(sorted(gpus))
        self._run(
            "lease", "create", name, "--server", server, "--gpu", wanted, "--out", str(key_file)
        )

    def end_lease(self, server: str, name: str) -> None:
        self._run("lease", "end", name, "--server", server)

    def fetch_libraries(self, server: str, key_file: Path, cache: Path) -> Path:
        """Returns the folder with lib/ and bin/ of the host's driver, which "run" keeps.

        It takes a claim's key, and so also shows that a container could use that.
        """
        folder = self._run(
            *("run", "--server", server, "--", "printenv", "TNR_LIBRARY_PATH"),
            timeout=FETCH_TIMEOUT,
            TNR_KEY_FILE=str(key_file),
            TNR_KEY_READERS="all",
            XDG_CACHE_HOME=str(cache),
        ).rstrip("\n")
        if not folder:
            raise Failure(
                f"{server} finds none of NVIDIA's libraries to serve: "
                "name their folder in tnr-gpud's LD_LIBRARY_PATH"
            )
        return Path(folder).parent
