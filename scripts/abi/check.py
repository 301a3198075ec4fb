# SPDX-License-Identifier: MIT
"""Checks our ABI tables against a source tree of NVIDIA's open kernel modules.

The tree's version picks the profile. Errors give exit status 1; notes do not.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from header import check_header
from layout import check_layout
from report import Report
from rows import Checker, parse_row
from tree import Tree

TOP = Path(__file__).resolve().parents[2]


def check(source: Path, dump: Path, header: Path) -> int:
    if not dump.exists():
        raise ValueError(f"{dump} is missing: run make test-programs")
    tree = Tree(source)
    output = subprocess.check_output([dump, tree.version], text=True)
    *lines, layout = output.splitlines()
    rows = [parse_row(line) for line in lines]

    report = Report()
    Checker(tree, rows, report).run()
    check_layout(tree, json.loads(layout), report)
    check_header(tree, header, report)
    count = sum(not row.removed for row in rows)
    print(f"{tree.version}: {count} rows, {report.errors} errors")
    return 1 if report.errors else 0


def main() -> int:
    build = Path(os.environ.get("TNR_BIN", TOP / "build"))
    parser = argparse.ArgumentParser(prog="check-abi", description=__doc__)
    parser.add_argument("tree", type=Path, help="the folder that holds version.mk")
    parser.add_argument(
        "--dump",
        type=Path,
        default=build / "tnr-abi-dump",
        help="the program that prints the rows (default: in $TNR_BIN, or else build/)",
    )
    parser.add_argument(
        "--header",
        type=Path,
        default=TOP / "lib/abi/nvidia.h",
        help="our structs and constants (default: lib/abi/nvidia.h)",
    )
    args = parser.parse_args()
    try:
        return check(args.tree, args.dump.resolve(), args.header)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"check-abi: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
