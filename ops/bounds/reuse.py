"""Following which of a reference's results it goes on to use.

A kernel that computes in float32 may still store a 16-bit output, and go on from the stored value, as a fused residual
sum and norm do. Calls are numbered as they are made, so a second run can round the results that the first one reused.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from ops.dtypes import Format
from ops.scoped import Scoped


@dataclass
class Calls:
    stored_as: Mapping[int, Format]
    """The calls whose results are to be rounded, by number."""
    count: int = 0
    used: set[int] = field(default_factory=set)


current: ContextVar[Calls | None] = ContextVar("calls", default=None)


def numbering(calls: Calls | None) -> Scoped[Calls | None]:
    return Scoped(current, calls)
