# SPDX-License-Identifier: MIT
"""Two keys for --tls: one that the cases use, and a stranger's for keys.cu."""

import secrets
from dataclasses import dataclass
from pathlib import Path

# keys.cu knows these limits.
CONFIG = """\
[client first]
key-file = first.key
profiling = yes

[client other]
key-file = other.key
max-gpu-memory = 2G
max-pinned-memory = 512M
"""

NO_KEY = {"TNR_KEY_FILE": ""}


@dataclass(frozen=True)
class Keys:
    config: Path
    environment: dict[str, str]


def make_keys(folder: Path) -> Keys:
    for name in ("first.key", "other.key"):
        (folder / name).touch(0o600)
        (folder / name).write_text(secrets.token_hex(32) + "\n")
    (folder / "gpud.conf").write_text(CONFIG)
    return Keys(
        folder / "gpud.conf",
        {
            "TNR_KEY_FILE": str(folder / "first.key"),
            "TNR_OTHER_KEY_FILE": str(folder / "other.key"),
        },
    )
