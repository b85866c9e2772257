"""The two ways in which a launch fails."""

import re
from collections.abc import Sequence
from typing import Literal

Kind = Literal[
    "out_of_bounds", "misaligned", "race", "uninitialised", "barrier", "assertion", "trap", "launch", "endless"
]
Access = Literal["read", "write"]
Site = tuple[str | None, int]
"""A file, which is None for the source itself, and a line."""
SITE_BITS = 14
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What PTX of an unforeseen form raises on its way through."""


class UnsupportedError(Exception):
    """The virtual GPU lacks something. That says nothing about the kernel."""


class Fault(Exception):
    """The kernel's own fault. Until it is `placed`, its lines are the numbers of sites."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        line: int | None = None,
        other_line: int | None = None,
        address: int | None = None,
        access: Access | None = None,
        space: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.line = line or None
        self.other_line = other_line or None
        self.address = address
        self.access = access
        self.space = space
        self.file: str | None = None

    def placed(self, sites: Sequence[Site]) -> None:
        """`other_line` stays only if it is in the same file. The message names both."""

        def named(found: re.Match[str]) -> str:
            file, line = sites[int(found[1])]
            return f"line {line} of {file}" if file else f"line {line}"

        (self.file, line), (other_file, other) = sites[self.line or 0], sites[self.other_line or 0]
        self.line, self.other_line = line or None, other if other and other_file == self.file else None
        self.args = (re.sub(r"\x00(\d+)\x00", named, str(self)),)


def on_line(line: int) -> str:
    return f" on \0{line}\0" if line else ""
