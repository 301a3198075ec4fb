# SPDX-License-Identifier: MIT
"""Usage: backend.py STAGE FOLDER

Packs what "make install-cli" has put in STAGE as a manylinux wheel. It is also the
build backend (PEP 517) with which pip compiles a checkout, and so needs no package.

The wheel holds no Python. Its files go to bin/ and lib/ of the environment.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
VERSION = re.findall(r'TNR_VERSION "(.*)"', (TOP / "lib/base/version.h").read_text())[0]
NAME = f"tnr_vgpu-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: tnr-vgpu
Version: {VERSION}
Summary: Use the NVIDIA GPUs of another host over TCP
License: MIT
Description-Content-Type: text/markdown

{(TOP / "README.md").read_text(encoding="utf-8")}"""
ADVICE = """tnr-vgpu did not compile. The wheel needs no compiler. On Debian and Ubuntu, this needs:
  gcc make libjansson-dev libmicrohttpd-dev libseccomp-dev libssl-dev liburing-dev libxxhash-dev"""


def pack(stage: Path, folder: Path, platform: str) -> str:
    tag, info = f"py3-none-{platform}", f"{NAME}.dist-info"
    files: dict[str, bytes] = {}
    for path in sorted(filter(Path.is_file, stage.rglob("*"))):
        place = path.relative_to(stage)
        name = f"scripts/{path.name}" if place.parts[0] == "bin" else f"data/{place}"
        files[f"{NAME}.data/{name}"] = path.read_bytes()
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: tnr-vgpu\nRoot-Is-Purelib: false\nTag: {tag}\n"
    ).encode()

    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        record += f"{name},sha256={digest.decode()},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = folder / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as work:
        # A compiler that we have never seen may have new warnings.
        flags = os.environ.get("CFLAGS", "-O2") + " -Wno-error"
        jobs = len(os.sched_getaffinity(0))
        command = ["make", f"-sj{jobs}", "install-cli", f"BUILD={work}/build"]
        command += [f"DESTDIR={work}/stage", "PREFIX=", f"CFLAGS={flags}"]
        try:
            subprocess.run(command, cwd=TOP, check=True)
        except (FileNotFoundError, subprocess.CalledProcessError):
            sys.exit(ADVICE)
        return pack(Path(work, "stage"), Path(wheel_directory), "linux_x86_64")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the last commit."""
    sdist = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    with tempfile.TemporaryDirectory() as work:
        info = Path(work, "PKG-INFO")
        info.write_text(METADATA, encoding="utf-8")
        command = ["git", "archive", f"--prefix={NAME}/", f"--add-file={info}"]
        subprocess.run([*command, f"--output={sdist}", "HEAD"], cwd=TOP, check=True)
    return sdist.name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]), "manylinux_2_28_x86_64")
