# SPDX-License-Identifier: MIT
"""What is measured. Names are those that the clients take as an argument."""

from dataclasses import dataclass

from .trials import (
    BlockedCpu,
    EightClients,
    FreshProcess,
    IdleCpu,
    ManyClients,
    Memory,
    Model,
    Steady,
    Trial,
)


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    unit: str
    trial: type[Trial] = Trial
    most_repeats: int | None = None
    # Samples in each repeat: more where small differences hide in the noise.
    weight: int = 1
    # How far, relatively, an answer may lie from the native run's.
    tolerance: float = 0

    @property
    def feels_delay(self) -> bool:
        return self.group != "resources"

    @property
    def takes_shifts(self) -> bool:
        return self.group in ("micro", "models") and self.trial is not FreshProcess

    def samples(self, repeats: int) -> int:
        return min(repeats, self.most_repeats or repeats) * self.weight


# Fast training kernels add in no fixed order, so native differs from itself.
TRAINING = 0.01

WORKLOADS = (
    Workload("tcp_round_trip", "tcp", "us"),
    Workload("tcp_stream", "tcp", "GB/s"),
    Workload("tcp_streams", "tcp", "GB/s"),
    Workload("context", "micro", "ms", FreshProcess, most_repeats=3),
    Workload("launch", "micro", "us"),
    Workload("launch_sync", "micro", "us", weight=5),
    Workload("launch_read", "micro", "us", weight=5),
    Workload("malloc_free", "micro", "us"),
    Workload("pageable_up", "micro", "GB/s"),
    Workload("pageable_down", "micro", "GB/s"),
    Workload("pinned_up", "micro", "GB/s"),
    Workload("pinned_down", "micro", "GB/s"),
    Workload("launch_sync_pinned", "resources", "us"),
    Workload("launch_sync_registered", "resources", "us"),
    Workload("launch_sync_faults", "resources", "page faults", Steady),
    Workload("idle", "resources", "% of a core", IdleCpu, most_repeats=2),
    Workload("blocked", "resources", "% of a core", BlockedCpu, most_repeats=2),
    Workload("eight_clients", "resources", "steps/s", EightClients, most_repeats=3),
    Workload("many_clients", "resources", "cores", ManyClients, most_repeats=2),
    Workload("memory", "resources", "MiB", Memory, most_repeats=1),
    Workload("model_load", "models", "ms", Model, most_repeats=3),
    Workload("model_save", "models", "ms", Model, most_repeats=3),
    Workload("resnet", "models", "ms", Model, tolerance=TRAINING),
    Workload("resnet_loader", "models", "ms", Model, weight=6, tolerance=TRAINING),
    Workload("gpt2_train", "models", "ms", Model, tolerance=TRAINING),
    Workload("gpt2_generate", "models", "ms", Model, weight=10),
)
