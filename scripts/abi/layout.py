# SPDX-License-Identifier: MIT
"""Holds a profile's enum tnr_layout against a source tree."""

from report import Report
from tree import Tree

SAMPLE = "NV2080_CTRL_PERF_GPUMON_PERFMON_UTIL_SAMPLE"
ENGINE = "NV2080_CTRL_PERF_GPUMON_ENGINE_UTIL_SAMPLE"

ORIGINS = {
    "userd_memory_at": "offsetof(NV_CHANNEL_ALLOC_PARAMS, hUserdMemory)",
    "userd_offset_at": "offsetof(NV_CHANNEL_ALLOC_PARAMS, userdOffset)",
    "sample_size": f"sizeof({SAMPLE})",
    "sample_engines": f"(sizeof({SAMPLE}) - offsetof({SAMPLE}, fb)) / sizeof({ENGINE})",
    "sample_engine_size": f"sizeof({ENGINE})",
    # A new flag is an error, since it may have taken an old one's meaning.
    "uvm_no_pageable": "UVM_INIT_FLAGS_MASK & ~UVM_INIT_FLAGS_MULTI_PROCESS_SHARING_MODE",
}


def check_layout(tree: Tree, layout: dict[str, int], report: Report) -> None:
    theirs = tree.values(ORIGINS.values())
    for name, value in layout.items():
        report.compare(name, "value", value, theirs[ORIGINS[name]])
