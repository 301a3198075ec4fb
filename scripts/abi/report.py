# SPDX-License-Identifier: MIT
"""What the checks find."""


class Report:
    def __init__(self) -> None:
        self.errors = 0

    def error(self, subject: str, text: str) -> None:
        self.errors += 1
        print(f"error: {subject}: {text}")

    def note(self, subject: str, text: str) -> None:
        """A difference that does no harm."""
        print(f"note: {subject}: {text}")

    def compare(self, subject: str, what: str, ours: int, theirs: int) -> None:
        if ours != theirs:
            self.error(
                subject, f"{what} is {ours} ({ours:#x}), not {theirs} ({theirs:#x})"
            )
