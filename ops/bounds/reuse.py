"""Following which of a reference's results it goes on to use.

A kernel that computes in float32 may still store a 16-bit output, and go on from the stored value, as a fused residual
sum and norm do. Calls are numbered as they are made, so a second run can round the results that the first one reused.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ops.dtypes import Format


@dataclass
class Calls:
    stored_as: Mapping[int, Format]
    """The calls whose results are to be rounded, by number."""
    count: int = 0
    used: set[int] = field(default_factory=set)


current: ContextVar[Calls | None] = ContextVar("calls", default=None)


@contextmanager
def numbering(calls: Calls | None) -> Iterator[None]:
    token = current.set(calls)
    try:
        yield
    finally:
        current.reset(token)
