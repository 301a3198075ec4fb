# SPDX-License-Identifier: MIT
"""The ways to take a workload's samples from one subject."""

import os
import time
from collections import Counter

from . import usage
from .client import Client, ClientFailed, parse_counts
from .subjects import Subject

# Values by host, or the one VALUE.
Readings = dict[str, float]
VALUE = "value"


class Trial:
    """One process lives through all the repeats, and reports each value."""

    processes = 1

    def __init__(
        self, subject: Subject, command: list[str], patience: float, shifts: int = 1
    ) -> None:
        """Each shift has its own processes, and they take samples in rotation."""
        self.subject, self.patience = subject, patience
        self.shifts, self.next_shift = shifts, 0
        self.command = subject.prefix + command
        self.answers: list[float] = []
        self.counts: Counter[str] = Counter()
        self.forwarder_log = None
        if subject.forwarder_pid:
            self.forwarder_log = open(os.environ["TNR_FORWARDER_LOG"])
            self.forwarder_log.read()
        self.unlogged = 0
        self.clients = [self.start_client() for _ in range(self.processes * shifts)]

    def start_client(self) -> Client:
        self.unlogged += 1
        return Client(self.command, self.patience)

    def await_start(self) -> None:
        pass

    def warm_up(self) -> None:
        for _ in range(self.shifts):
            Trial.measure(self)

    def measure(self) -> Readings:
        clients = self.clients[self.next_shift :: self.shifts]
        self.next_shift = (self.next_shift + 1) % self.shifts
        for client in clients:
            client.ask()
        samples = [client.collect() for client in clients]
        self.answers += [s.answer for s in samples if s.answer is not None]
        return {VALUE: sum(sample.value for sample in samples)}

    def finish(self) -> None:
        for client in self.clients:
            client.dismiss()
        for client in self.clients:
            self.counts += client.finish()
        self._add_logged_counts()

    def _add_logged_counts(self) -> None:
        """
        A child of the forwarder serves each session, and logs its counts as it
        ends. libcuda makes two sessions, since it closes its first files.
        """
        forwarder = self.subject.forwarder_pid
        deadline = time.monotonic() + self.patience
        while forwarder and self.forwarder_log:
            serving = usage.members([forwarder]) - {forwarder}
            for line in self.forwarder_log.readlines():
                if counts := parse_counts([line]):
                    self.counts += counts
                    self.unlogged = max(self.unlogged - 1, 0)
            if not serving and not self.unlogged:
                return
            if time.monotonic() > deadline:
                raise ClientFailed("the forwarder's counts did not come")
            time.sleep(0.05)

    def kill(self) -> None:
        for client in self.clients:
            client.kill()

    def hosts(self) -> dict[str, set[int]]:
        """The processes on each side of the link."""
        subject = self.subject
        near = [self.clients[0].process.pid]
        near += [subject.forwarder_pid] if subject.forwarder_pid else []
        hosts = {"client": usage.members(near)}
        if subject.server_pid:
            hosts["server"] = usage.members([subject.server_pid])
        return hosts


class Model(Trial):
    def await_start(self) -> None:
        for client in self.clients:
            client.collect()


class EightClients(Trial):
    processes = 8


class FreshProcess(Trial):
    processes = 0

    def warm_up(self) -> None:
        pass

    def measure(self) -> Readings:
        self.clients = [self.start_client()]
        readings = super().measure()
        self.counts += self.clients[0].finish()
        self.clients = []
        # A server frees the context afterwards, which would slow the next one.
        time.sleep(0.2)
        return readings


class Steady(Trial):
    """Its counts leave out those of another process, which only warms up."""

    def warm_up(self) -> None:
        super().warm_up()
        super().finish()
        self.start_up, self.counts = self.counts, Counter()
        self.clients = [self.start_client()]
        super().warm_up()

    def finish(self) -> None:
        super().finish()
        self.counts.subtract(self.start_up)


class IdleCpu(Trial):
    def percent_of_a_core(self) -> Readings:
        # Spinning briefly after activity is allowed.
        time.sleep(0.25)
        hosts = self.hosts()
        start = time.monotonic()
        before = {host: usage.cpu_seconds(pids) for host, pids in hosts.items()}
        time.sleep(0.6)
        after = {host: usage.cpu_seconds(pids) for host, pids in hosts.items()}
        elapsed = time.monotonic() - start
        return {host: (after[host] - before[host]) / elapsed * 100 for host in hosts}

    def measure(self) -> Readings:
        self.clients[0].sample()
        return self.percent_of_a_core()


class BlockedCpu(IdleCpu):
    def measure(self) -> Readings:
        self.clients[0].ask()
        readings = self.percent_of_a_core()
        self.clients[0].collect()
        return readings


class ManyClients(Trial):
    """The GPU host's CPU time, while each of them syncs every 20 ms."""

    processes = 64

    def __init__(
        self, subject: Subject, command: list[str], patience: float, shifts: int = 1
    ) -> None:
        super().__init__(subject, command, patience, shifts)
        assert subject.server_pid
        self.server = subject.server_pid

    def measure(self) -> Readings:
        for client in self.clients:
            client.ask()
        time.sleep(0.25)
        pids = usage.members([self.server])
        start, before = time.monotonic(), usage.cpu_seconds(pids)
        time.sleep(1)
        cores = (usage.cpu_seconds(pids) - before) / (time.monotonic() - start)
        for client in self.clients:
            client.collect()
        return {VALUE: cores}


class Memory(Trial):
    """The growth beyond one copy of the pinned buffer on each host."""

    def in_use(self) -> Readings:
        hosts = {h: usage.mapped_mebibytes(pids) for h, pids in self.hosts().items()}
        return {**hosts, "machine": usage.machine_mebibytes()}

    def measure(self) -> Readings:
        before = self.in_use()
        self.clients[0].sample()
        time.sleep(1)
        after = self.in_use()
        pinned = int(os.environ["BENCH_PINNED_MIB"])
        copies = {"machine": len(after) - 1}
        return {h: after[h] - before[h] - pinned * copies.get(h, 1) for h in after}
