# SPDX-License-Identifier: MIT
"""Layouts and constants, as the C compiler sees them.

Debugging information keeps the names of typedefs, which is the only way to
tell NVIDIA's pointers and handles from plain integers.
"""

import math
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

ENTRY = re.compile(r" <(\d+)><([0-9a-f]+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)")
ATTRIBUTE = re.compile(r" +<[0-9a-f]+> +DW_AT_(\w+) *: (?:.*\): )?(.*)")
AGGREGATES = ("structure_type", "union_type")


@dataclass
class Entry:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")

    def number(self, key: str, default: int = 0) -> int:
        text = self.attributes.get(key)
        return default if text is None else int(text.strip("<>"), 0)


@dataclass(frozen=True)
class Member:
    """A scalar inside a struct. In an array, it stands for every element."""

    path: str
    at: int
    size: int
    typedefs: tuple[str, ...]
    is_pointer: bool
    in_array: bool

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


class Unit:
    """One compiled C file."""

    def __init__(self, compiler: list[str], source: str) -> None:
        self.entries: dict[int, Entry] = {}
        self.types: dict[str, Entry] = {}
        self.enumerators: dict[str, int] = {}
        with tempfile.NamedTemporaryFile(suffix=".o") as output:
            options = ["-g", "-fno-eliminate-unused-debug-types", "-c", "-xc", "-"]
            command = [*compiler, *options, "-o", output.name]
            subprocess.run(command, input=source, text=True, check=True)
            dump = ["env", "LC_ALL=C", "readelf", "--debug-dump=info", output.name]
            self._parse(subprocess.check_output(dump, text=True))
        for entry in self.entries.values():
            if entry.tag == "enumerator":
                self.enumerators[entry.name] = entry.number("const_value")
            elif entry.tag in ("typedef", *AGGREGATES) and entry.name:
                self.types[entry.name] = entry

    def _parse(self, dump: str) -> None:
        stack: list[Entry] = []
        for line in dump.splitlines():
            if match := ATTRIBUTE.match(line):
                stack[-1].attributes[match[1]] = match[2].strip()
            elif match := ENTRY.match(line):
                entry = self.entries[int(match[2], 16)] = Entry(match[3])
                del stack[int(match[1]) :]
                if stack:
                    stack[-1].children.append(entry)
                stack.append(entry)

    def _target(self, entry: Entry) -> Entry:
        return self.entries[entry.number("type")]

    def _size(self, entry: Entry) -> int:
        if "byte_size" in entry.attributes:
            return entry.number("byte_size")
        if entry.tag == "pointer_type":
            return 8
        lengths = (
            bound.number("count", bound.number("upper_bound", -1) + 1)
            for bound in entry.children
        )
        return math.prod(lengths) * self._size(self._target(entry))

    def _walk(self, entry: Entry, path: str, at: int, array: bool) -> Iterator[Member]:
        typedefs = []
        while entry.tag in ("typedef", "const_type", "volatile_type", "array_type"):
            if entry.tag == "typedef":
                typedefs.append(entry.name)
            array |= entry.tag == "array_type"
            entry = self._target(entry)
        if entry.tag not in AGGREGATES:
            pointer = entry.tag == "pointer_type" or "NvP64" in typedefs
            yield Member(path, at, self._size(entry), tuple(typedefs), pointer, array)
            return
        for child in entry.children:
            if child.tag == "member":
                name = f"{path}.{child.name}".strip(".")
                start = at + child.number("data_member_location")
                yield from self._walk(self._target(child), name, start, array)

    def size(self, type_name: str) -> int:
        return self._size(self.types[type_name])

    def members(self, type_name: str) -> list[Member]:
        return list(self._walk(self.types[type_name], "", 0, False))


def macros(compiler: list[str], source: str) -> dict[str, str]:
    """The macros without arguments that the source defines, with their text."""
    command = [*compiler, "-dM", "-E", "-xc", "-"]
    text = subprocess.check_output(command, input=source, text=True)
    return dict(re.findall(r"^#define (\w+) +(\S.*)", text, re.MULTILINE))


def evaluate(
    compiler: list[str], source: str, expressions: Iterable[str]
) -> dict[str, int]:
    """The values of constant expressions that follow the source."""
    names = {text: f"evaluated_{i}" for i, text in enumerate(expressions)}
    lines = (f"enum {{ {name} = {text} }};\n" for text, name in names.items())
    values = Unit(compiler, source + "".join(lines)).enumerators
    return {text: values[name] for text, name in names.items()}
