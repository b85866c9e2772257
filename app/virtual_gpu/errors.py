"""The two ways in which a launch fails."""

from typing import Literal

Kind = Literal["out_of_bounds", "misaligned", "race", "uninitialised", "barrier", "assertion", "trap", "launch"]
Access = Literal["read", "write"]
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What PTX of an unforeseen form raises on its way through."""


class UnsupportedError(Exception):
    """The virtual GPU lacks something. That says nothing about the kernel."""


class Fault(Exception):
    """The kernel's own fault. Lines count in the user's source file."""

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


def on_line(line: int) -> str:
    return f" on line {line}" if line else ""
